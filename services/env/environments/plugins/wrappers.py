"""The wrappers that plug-ins have registered."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from scrimmage.shared.contracts.environments.wrappers import short_name
from scrimmage.shared.runtime.sources import version_of

Wrapper = TypeVar("Wrapper", bound=Callable[..., Any])


class PluginWrapper(NamedTuple):
    factory: Callable[..., Any]
    version: str


WRAPPERS: dict[str, PluginWrapper] = {}


def wrapper(name: str) -> Callable[[Wrapper], Wrapper]:
    """Register a Gymnasium wrapper, or `function(env, **args) -> env`, for `--wrap NAME(K=V)`.

    It also serves a class of this name in rl-baselines3-zoo's `env_wrapper`, from any module.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"give a wrapper a name such as 'MyWrapper', not {name!r}")

    def register(factory: Wrapper) -> Wrapper:
        if (key := short_name(name)) in WRAPPERS:
            raise ValueError(f"two wrappers are named {name!r}")
        WRAPPERS[key] = PluginWrapper(factory, version_of(factory))
        return factory

    return register
