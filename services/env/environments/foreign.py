"""Loads plug-ins and finds libraries' environments. In the services, only a child calls this."""

from dataclasses import dataclass
from functools import lru_cache

from scrimmage.services.env.environments import games, trees
from scrimmage.services.env.environments.adapters import library
from scrimmage.services.env.environments.adapters.batch import EnvFactory
from scrimmage.services.env.environments.contract import Environment
from scrimmage.services.env.environments.isolation.watched import explain
from scrimmage.services.env.environments.plugins.registry import BOTS, ENVIRONMENTS, Bot, install
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime import sources


@dataclass
class Manifest:
    """What the plug-ins registered."""

    environments: list[str]
    bots: list[Bot]


def load_plugins(plugins: list[str], digest: str) -> Manifest:
    if sources.digest(plugins) != digest:
        message = "A plug-in was edited after the worker started. Restart the worker."
        raise ScrimmageError("plugin_changed", message, 409)
    for source in plugins:
        try:
            install(source)
        except (Exception, SystemExit) as error:
            message = f"The plug-in {source} could not be loaded: {explain(error)}"
            raise ScrimmageError("bad_plugin", message) from None
    return Manifest(list(ENVIRONMENTS), list(BOTS))


def describe(choice_json: str) -> EnvSpec | None:
    found = _found(choice_json)
    return found.spec if found else None


def make(choice_json: str, slots: int, render: bool) -> Environment:
    """The environment may be a built-in game, in which a plug-in's bot is to play."""
    choice = EnvChoice.model_validate_json(choice_json)
    if choice.id in games.IDS:
        return games.make(choice, slots)
    found = _found(choice_json)
    if found is None:
        raise LookupError("the environment is no longer registered")
    return found.make(slots, render)


def walk(choice_json: str) -> trees.GameTree:
    found = _found(choice_json)
    assert found, "the environment has been described"
    if found.walker is None:
        raise trees.not_walkable(found.spec, "it can be played, but its states cannot be listed")
    return trees.walk(found.walker())


def find(choice: EnvChoice) -> EnvFactory | None:
    """As `library.find`, but any failure is a ScrimmageError that names its likely cure."""
    try:
        return library.find(choice)
    except ScrimmageError:
        raise
    except Exception as error:
        cause = explain(error)
        if isinstance(error, ImportError) or type(error).__name__ == "DependencyNotInstalled":
            if error.__cause__:  # An installed but broken package is often called missing.
                cause += f", because of {explain(error.__cause__)}"
            message = f"{choice.id} needs a package that the env workers lack. Install it: {cause}"
            raise ScrimmageError("missing_dependency", message) from None
        if choice.args:
            message = f"{choice.id} could not be made with the arguments {choice.args}: {cause}"
            raise ScrimmageError("bad_env_args", message) from None
        raise ScrimmageError("env_failed", f"{choice.id} could not be made: {cause}", 422) from None


@lru_cache(maxsize=64)
def _found(choice_json: str) -> EnvFactory | None:
    return find(EnvChoice.model_validate_json(choice_json))
