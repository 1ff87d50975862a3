import pytest

from scrimmage.services.env.catalog import Catalog
from tests.adapters.playing import PLUGINS


@pytest.fixture(scope="session")
def catalog():
    """One catalog for all tests, so that they reuse its idle children."""
    catalog = Catalog(PLUGINS)
    yield catalog
    catalog.close()
