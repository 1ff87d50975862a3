import pytest

import scrimmage
from tests.agents.scripted_server import KEY, ScriptedServer, first_legal


@pytest.fixture(scope="package")
def listening():
    with ScriptedServer() as server:
        yield server


@pytest.fixture
def server(listening):
    listening.follow(first_legal)
    return listening


@pytest.fixture(scope="package")
def models(listening, client, stack_data):
    """A second user of the shared stack, who brings models and their keys."""
    declared = [listening.declared(), listening.declared("locked"), listening.declared("odd", "x")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCRIMMAGE_KEY_M", KEY)
        patch.setenv("SCRIMMAGE_KEY_ODD", KEY)
        patch.setenv("SCRIMMAGE_KEY_LOCKED", "sk-wrong-0123456789")
        connected = scrimmage.connect(data=stack_data, models=declared)
    with connected:
        yield connected
