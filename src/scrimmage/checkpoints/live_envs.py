"""How a live Gymnasium or Stable-Baselines3 environment was made, so that workers can make it."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor

from scrimmage.shared.contracts.environments.wrappers import ATARI, WrapperCall
from scrimmage.shared.time_limits import time_limit

_ADDED_BY_MAKE = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_RECORDERS = (Monitor, wrappers.RecordEpisodeStatistics, wrappers.RecordVideo)
_UNDERSTOOD_VECTOR_WRAPPERS = (
    vec_env.VecCheckNan,
    vec_env.VecFrameStack,
    vec_env.VecMonitor,
    vec_env.VecNormalize,
    vec_env.VecTransposeImage,
    vec_env.VecVideoRecorder,
)
"""These change nothing, or are stored with the policy."""
_ATARI_MODULE = "stable_baselines3.common.atari_wrappers"
_RECIPE_ATTRIBUTE = "scrimmage_recipe"
_NO_TIME_LIMIT = -1


@dataclass(frozen=True)
class Recipe:
    id: str | None = None
    """None if it was not made by name."""
    args: dict[str, Any] = field(default_factory=dict)
    """The arguments of `gymnasium.make` that differ from the registered ones."""
    atari: str | None = None
    """Its `AtariWrapper`, as `wrap` spells it."""
    other_wrappers: tuple[str, ...] = ()
    """The names of those that workers would not apply, innermost first."""
    obstacle: str | None = None
    """Why its arguments cannot be given to workers."""


def recipe_of(env: gymnasium.Env[Any, Any] | vec_env.VecEnv) -> Recipe:
    if not isinstance(env, vec_env.VecEnv):
        return _read(env)
    outer: list[str] = []
    while isinstance(env, vec_env.VecEnvWrapper):
        if type(env) not in _UNDERSTOOD_VECTOR_WRAPPERS:
            outer.insert(0, type(env).__name__)
        env = env.venv
    first, *others = _read_copies(env)
    if any(other.args != first.args or other.id != first.id for other in others):
        first = replace(first, obstacle="its copies were made with different names or arguments")
    names = dict.fromkeys(name for copy in (first, *others) for name in copy.other_wrappers)
    return replace(first, other_wrappers=(*names, *outer))


class _RecipeReader:
    """Reads a copy's recipe in the process that holds the copy.

    A `SubprocVecEnv` loses its worker if it is asked for an attribute that cannot be pickled, such
    as a spec that holds a lambda. Its one call that runs the caller's code there is
    `env_is_wrapped`, which passes the outermost wrapper to `isinstance`.
    """

    def __instancecheck__(self, env: Any) -> bool:
        setattr(env, _RECIPE_ATTRIBUTE, _read(env))
        return True


def _read_copies(env: vec_env.VecEnv) -> list[Recipe]:
    if isinstance(env, vec_env.DummyVecEnv):
        return [_read(copy) for copy in env.envs]
    if not isinstance(env, vec_env.SubprocVecEnv):
        return [Recipe()]
    if env.closed:
        return [Recipe(obstacle="it is closed, so its wrappers cannot be read")]
    inspector: Any = _RecipeReader()
    wrapped = [index for index, found in enumerate(env.env_is_wrapped(inspector)) if found]
    return env.get_attr(_RECIPE_ATTRIBUTE, wrapped) or [Recipe()]


def _read(env: Any) -> Recipe:
    made = env.unwrapped.spec
    registered = gymnasium.registry.get(made.id) if made else None
    layers = _added_wrappers(env, registered)
    atari = _atari_wrap(layers)
    limits: list[int] = []
    others: list[str] = []
    keeps_time = True
    for layer in layers:
        # Outside another wrapper, a time limit may count other steps than the environment's.
        if type(layer) is wrappers.TimeLimit and keeps_time:
            limits.append(time_limit(layer))
            continue
        keeps_time = False
        if not (atari and type(layer).__module__ == _ATARI_MODULE):
            others.append(type(layer).__name__)
    if registered is None:
        return Recipe(atari=atari, other_wrappers=tuple(others))
    args = {
        key: value
        for key, value in made.kwargs.items()
        if key != "render_mode"
        and (key not in registered.kwargs or not _is_same(value, registered.kwargs[key]))
    }
    limit = min(limits, default=None)
    if limit != registered.max_episode_steps:
        args["max_episode_steps"] = limit or _NO_TIME_LIMIT
    recipe = Recipe(registered.id, {}, atari, tuple(others))
    try:
        return replace(recipe, args=json.loads(json.dumps(args, allow_nan=False, default=_plain)))
    except (TypeError, ValueError):
        return replace(recipe, obstacle=f"its arguments are not plain data: {args!r:.200}")


def _added_wrappers(env: Any, registered: Any) -> list[Any]:
    """The wrappers that change something and that its registration lacks, innermost first."""
    own = {each.name for each in registered.additional_wrappers} if registered else set()
    layers: list[Any] = []
    while isinstance(env, gymnasium.Wrapper):
        if registered and type(env) in _ADDED_BY_MAKE:
            break  # What lies further inside comes from the entry point.
        if type(env) not in (*_ADDED_BY_MAKE, *_RECORDERS) and type(env).__name__ not in own:
            layers.insert(0, env)
        env = env.env
    return layers


def _atari_wrap(layers: list[Any]) -> str | None:
    """`AtariWrapper` keeps none of its arguments, so they are read from the wrappers inside it."""
    parts = {type(each).__name__: each for each in layers if type(each).__module__ == _ATARI_MODULE}
    if "AtariWrapper" not in parts:
        return None
    sticky = "action_repeat_probability"
    found = {
        "noop_max": (getattr(parts.get("NoopResetEnv"), "noop_max", 0), 30),
        "frame_skip": (getattr(parts.get("MaxAndSkipEnv"), "_skip", 1), 4),
        "screen_size": (parts["WarpFrame"].width, 84),
        "terminal_on_life_loss": ("EpisodicLifeEnv" in parts, True),
        sticky: (getattr(parts.get("StickyActionEnv"), sticky, 0), 0),
    }
    return str(WrapperCall(ATARI, {k: own for k, (own, usual) in found.items() if own != usual}))


def _is_same(value: Any, registered: Any) -> bool:
    """`gymnasium.make` copies the registered arguments, and an array has no plain equality."""
    return repr(value) == repr(registered)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(type(value).__name__)
