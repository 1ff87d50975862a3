import pytest

from scrimmage.services.env.environments.catalog import Catalog
from tests.services.env.environments.adapters.playing import PLUGINS


@pytest.fixture(scope="session")
def catalog():
    """One catalog for all tests, so that they reuse its idle children."""
    catalog = Catalog(PLUGINS)
    yield catalog
    catalog.close()
