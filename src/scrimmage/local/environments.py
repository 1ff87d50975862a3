"""Turns what a user gives as `env` into an id that a request can name."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from scrimmage.local.inputs import Inputs
from scrimmage.services.env.environments.adapters.mujoco_log import leaving_no_file
from scrimmage.services.env.environments.plugins.registry import ENVIRONMENTS
from scrimmage.shared.contracts.environments.specs import Habits
from scrimmage.shared.contracts.errors import ScrimmageError

_CHANGED_RETURNS = (
    "{} is played with its {} wrapper, so these returns are not the game's own scores."
)
_RETURN_CHANGERS = ("ClipRewardEnv", "EpisodicLifeEnv", "NormalizeReward")


class GivenEnv(NamedTuple):
    id: str
    is_prepared: bool = False
    """Whether the user built it, so that no policy's training wrappers are added to it."""
    normalizes: bool = False
    """Whether it normalises observations itself, so that no policy may do so again."""
    stacks: bool = False
    """Likewise, whether it stacks frames."""
    warnings: tuple[str, ...] = ()


def is_environment(value: Any) -> bool:
    """Whether `value` is an environment object. Libraries' wrappers may forward any attribute."""
    kind = type(value)
    return hasattr(kind, "step") and hasattr(kind, "reset")


def add_environment(inputs: Inputs, env: Any, args: Mapping[str, Any]) -> GivenEnv:
    """Make `env` known to one job. `args` are the request's `env_args`."""
    if isinstance(env, str):
        return GivenEnv(env)
    if not is_environment(env):
        with leaving_no_file():
            return _add_factory(inputs, env, args)
    if args:
        message = (
            "An environment object is played as it is, so it takes no env_args. Pass its class or "
            "id instead: scrimmage.evaluate(MyEnv, policy, env_args={...})."
        )
        raise ScrimmageError("bad_env_args", message, option="env_args")
    return _add_object(inputs, env)


def _add_factory(inputs: Inputs, factory: Callable[..., Any], args: Mapping[str, Any]) -> GivenEnv:
    for name, registration in ENVIRONMENTS.items():
        if registration.factory is factory:  # Its @environment decorator states its facts.
            return GivenEnv(name)
    if not inspect.isclass(factory):
        # `lambda: env` gives one object every time, and a batch would mix up its episodes.
        first = factory(**args)
        if _is_vec_env(first):
            return _add_object(inputs, first)
        second = factory(**args)
        is_same = getattr(first, "unwrapped", first) is getattr(second, "unwrapped", second)
        if is_same and is_environment(first):
            return _add_object(inputs, first)
        for sample in filter(is_environment, (first, second)):
            sample.close()
    name = _name(factory.func if isinstance(factory, partial) else factory)
    return GivenEnv(inputs.add_environment(name, factory), is_prepared=True)


def _add_object(inputs: Inputs, env: Any) -> GivenEnv:
    import gymnasium

    from scrimmage.local.borrowed import BorrowedEnv, layers_of
    from scrimmage.services.env.environments.adapters.old_gym import is_gym

    if _is_vec_env(env):
        from scrimmage.local.vec_envs import VecEpisodes

        env = VecEpisodes(env)
    if not (isinstance(env, gymnasium.Env) or is_gym(env) or hasattr(env, "possible_agents")):
        message = (
            f"A {type(env).__name__} is no single Gymnasium or PettingZoo environment. Pass the "
            "class or function that makes one copy: scrimmage.evaluate(make_env, policy)."
        )
        raise ScrimmageError("unsupported_env", message)

    layers = list(layers_of(env))
    name = _name(type(layers[-1]), getattr(getattr(layers[-1], "spec", None), "id", None))
    borrowed = BorrowedEnv(env)
    inputs.in_process = True
    inputs.admitting = borrowed.admitting()
    inputs.random_play = borrowed.has_copy
    env_id = inputs.add_environment(name, borrowed, max_slots=1, habits=Habits())

    wrappers = {type(layer).__name__ for layer in layers}
    warnings = [_CHANGED_RETURNS.format(name, w) for w in _RETURN_CHANGERS if w in wrappers]
    vector = vars(env) if type(env).__name__ == "VecEpisodes" else {}
    return GivenEnv(
        env_id,
        is_prepared=True,
        normalizes=vector.get("normalizes", False),
        stacks=vector.get("stacks", False),
        warnings=tuple(warnings),
    )


def _is_vec_env(env: Any) -> bool:
    """Whether `env` is a `VecEnv`. This avoids importing Stable-Baselines3, which is slow."""
    module = sys.modules.get("stable_baselines3.common.vec_env")
    return module is not None and isinstance(env, module.VecEnv)


def _name(maker: Any, registered_id: str | None = None) -> str:
    """What results call the environment, in the letters that an id may have."""
    name = registered_id or getattr(maker, "__name__", "")
    return re.sub(r"[^\w./-]", "", name, flags=re.ASCII).replace("lambda", "")[:90] or "env"
