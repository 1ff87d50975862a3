"""The language models that a command declares, and what their workers need to know."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from scrimmage.shared.contracts.errors import ScrimmageError

if TYPE_CHECKING:
    from scrimmage.shared.contracts.policies.language_models import ModelServer

_VARIABLES = ("SCRIMMAGE_KEY_", "SCRIMMAGE_MODEL_", "OPENAI_")


def declared_models(declarations: Sequence[str]) -> dict[str, "ModelServer"]:
    """By name. Raises if they cannot be served."""
    if not declarations:
        return {}
    from scrimmage.shared.contracts.policies.language_models import model_servers

    if isinstance(declarations, str):
        raise ScrimmageError("bad_option", "models is a list, each NAME=MODEL@BASE_URL.")
    servers = model_servers(declarations)
    if not find_spec("openai"):
        message = "Language models need the openai package: pip install 'scrimmage[llm]'"
        raise ScrimmageError("missing_dependency", message)
    return servers


def model_variables() -> dict[str, str]:
    """This process's keys and settings, for a worker that a running stack starts on its behalf."""
    return {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
