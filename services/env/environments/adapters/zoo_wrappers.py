"""The observations of sb3-contrib's and rl-baselines3-zoo's wrappers, without those packages."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

_KEY = "observation"


class _VectorWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Replaces a vector: the observation, or the part `observation` of a Dict."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        space = env.observation_space
        self._parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {}
        vector = self._parts.get(_KEY, space)
        if not isinstance(vector, spaces.Box) or len(vector.shape) != 1:
            raise ValueError(f"it needs a vector, or a Dict with one as {_KEY!r}, not {space}")
        self._vector = vector

    def _set_bounds(self, low: NDArray[Any], high: NDArray[Any]) -> None:
        dtype: Any = self._vector.dtype
        box = spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)
        parts = list((self._parts | {_KEY: box}).items())
        self.observation_space = spaces.Dict(parts) if self._parts else box

    def _extended(self, seen: Any) -> Any:
        if self._parts:
            return {**seen, _KEY: self._extend(seen[_KEY])}
        return self._extend(seen)

    def _extend(self, vector: NDArray[Any]) -> NDArray[Any]:
        raise NotImplementedError


class TimeFeature(_VectorWrapper):
    """Appends the share of the time that remains. With `test_mode`, that is always 1."""

    def __init__(
        self, env: gymnasium.Env[Any, Any], max_steps: int = 1000, test_mode: bool = False
    ) -> None:
        """`max_steps` serves only where the environment was registered without a limit."""
        super().__init__(env)
        self._set_bounds(np.append(self._vector.low, 0), np.append(self._vector.high, 1))
        self._limit = getattr(env.spec, "max_episode_steps", None) or max_steps
        if self._limit < 1:
            raise ValueError("max_steps is at least 1")
        self._steps = 0
        self._stride = 0 if test_mode else 1

    def time_left(self, steps: Any) -> Any:
        """The feature after this many steps, or after each of an array of counts."""
        return 1 - steps * self._stride / self._limit

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        seen, info = self.env.reset(seed=seed)
        return self._extended(seen), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._steps += 1
        seen, reward, terminated, truncated, info = self.env.step(action)
        return self._extended(seen), reward, terminated, truncated, info

    def _extend(self, vector: NDArray[Any]) -> NDArray[Any]:
        extended = np.empty(len(vector) + 1, self._vector.dtype)
        extended[:-1] = vector
        extended[-1] = self.time_left(self._steps)
        return extended


class ObservationHistory(_VectorWrapper):
    """The last `horizon` observations and then actions, oldest first, with zeros before those."""

    def __init__(self, env: gymnasium.Env[Any, Any], horizon: int = 2) -> None:
        super().__init__(env)
        actions = env.action_space
        if not isinstance(actions, spaces.Box) or len(actions.shape) != 1 or horizon < 1:
            raise ValueError("it needs a vector of continuous actions, and a horizon of 1 or more")
        both = (self._vector, actions)
        self._seen, self._done = (np.zeros((horizon, *s.shape), s.dtype) for s in both)
        self._set_bounds(
            np.concatenate([np.tile(space.low, horizon) for space in both]),
            np.concatenate([np.tile(space.high, horizon) for space in both]),
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self._seen[:] = self._done[:] = 0
        seen, info = self.env.reset(seed=seed)
        return self._extended(seen), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        seen, reward, terminated, truncated, info = self.env.step(action)
        self._done[:-1] = self._done[1:]
        self._done[-1] = action
        return self._extended(seen), reward, terminated, truncated, info

    def _extend(self, vector: NDArray[Any]) -> NDArray[Any]:
        self._seen[:-1] = self._seen[1:]
        self._seen[-1] = vector
        return np.concatenate([self._seen, self._done], axis=None)
