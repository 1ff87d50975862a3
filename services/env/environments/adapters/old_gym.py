"""Environments written for gym, or only half ported, behind Gymnasium's API."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium import spaces


def is_gym(env: Any) -> bool:
    """Whether it is from the package gym, which need not be installed for us to ask."""
    return any(kind.__module__ == "gym.core" for kind in type(env).__mro__)


def ported(env: Any) -> gymnasium.Env[Any, Any]:
    """`env` with Gymnasium's API. A Gymnasium wrapper or stock environment is returned as it is."""
    if is_gym(env):
        return Ported(_FromGym(env), env)
    known = isinstance(env, gymnasium.Wrapper) or not isinstance(env, gymnasium.Env)
    return env if known or type(env).__module__.startswith("gymnasium.") else Ported(env, env)


class Ported(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Supplies whichever is missing: a seed for reset, its info, or truncation in a step."""

    def __init__(self, env: gymnasium.Env[Any, Any], original: Any) -> None:
        super().__init__(env)
        self._original = original
        parameters = inspect.signature(original.unwrapped.reset).parameters.values()
        self._takes_seed = any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters)
        # gym 0.21's Env has a `seed` method, and its subclasses' `**kwargs` swallow a seed.
        named = any(p.name == "seed" for p in parameters)
        self._seeds_apart = not named and callable(getattr(original, "seed", None))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if not self._takes_seed:
            with suppress(AttributeError):
                self._original.unwrapped.np_random = gymnasium.utils.seeding.np_random(seed)[0]
        if self._seeds_apart:
            self._original.seed(seed)
        result = self._original.reset(seed=seed) if self._takes_seed else self._original.reset()
        if isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping):
            return result  # type: ignore[return-value]
        return result, {}

    def step(self, action: Any) -> Any:
        result = self._original.step(action)
        if type(result) is not tuple or len(result) != 4 or not isinstance(result[3], Mapping):
            return result
        seen, reward, done, info = result
        if info.get("TimeLimit.truncated"):
            return seen, reward, False, done, info
        return seen, reward, done, False, info


class _FromGym(gymnasium.Env[Any, Any]):
    """The spaces, masks and pictures of gym's environment. `Ported` resets and steps it."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.render_mode = getattr(env, "render_mode", None)
        self.metadata = env.metadata
        if hasattr(env, "action_masks"):
            self.action_masks = env.action_masks

    @property
    def observation_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        return _space(self._env.observation_space)

    @property
    def action_space(self) -> spaces.Space[Any]:  # type: ignore[override]
        return _space(self._env.action_space)

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()


def _space(old: Any) -> Any:
    kinds = {kind.__name__ for kind in type(old).__mro__ if kind.__module__.startswith("gym.")}
    if "Box" in kinds:
        return spaces.Box(old.low, old.high, old.shape, old.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(old.n, start=getattr(old, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(old.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(old.n)
    if "Tuple" in kinds:
        return spaces.Tuple(map(_space, old.spaces))
    if "Dict" in kinds:
        return spaces.Dict([(key, _space(part)) for key, part in old.spaces.items()])
    return old
