"""A Stable-Baselines3 vector environment as one Gymnasium environment."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from scrimmage.shared.contracts.errors import ScrimmageError

_WATCHERS = (vec_env.VecCheckNan, vec_env.VecMonitor, vec_env.VecVideoRecorder)
"""The wrappers that change no observation, action or reward."""


class VecEpisodes(gymnasium.Env[Any, Any]):
    """Plays one episode at a time in a copy of a `DummyVecEnv`, which the episode's seed chooses.

    The vector wrappers are never stepped. Their changes to observations are made here, so rewards
    stay raw and a `VecNormalize` keeps its statistics. `statistics` takes the place of that
    `VecNormalize`, as a model's own must during training.
    """

    def __init__(self, env: vec_env.VecEnv, statistics: vec_env.VecNormalize | None = None) -> None:
        wrappers: list[vec_env.VecEnvWrapper] = []
        while isinstance(env, vec_env.VecEnvWrapper):
            wrappers.insert(0, env)
            env = env.venv
        if not isinstance(env, vec_env.DummyVecEnv):
            message = (
                f"A {type(env).__name__} keeps its environments out of reach, so their episodes "
                "cannot be seeded one by one. Pass the function that makes one of them, which "
                "also uses every core: scrimmage.evaluate(make_env, policy). A DummyVecEnv works "
                "too."
            )
            raise ScrimmageError("unsupported_env", message)
        self.envs = env.envs
        self.env = env.envs[0]
        """The copy that is being played."""
        self.spec = self.env.unwrapped.spec
        self.render_mode = self.env.render_mode
        self.action_space = env.action_space
        self.observation_space = env.observation_space
        self.normalizes = False
        self.stacks = False
        self._changes: list[Callable[[Any, bool], Any]] = []
        """Each takes a batch of one observation, and whether it is an episode's first."""
        for wrapper in wrappers:
            self._add(wrapper, statistics)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env = self.envs[(seed or 0) % len(self.envs)]
        observation, info = self.env.reset(seed=seed)
        return self._changed(observation, True), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._changed(observation, False), *rest

    def get_wrapper_attr(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name)

    def _add(self, wrapper: Any, statistics: vec_env.VecNormalize | None) -> None:
        space = wrapper.observation_space
        kind = type(wrapper)
        if kind is vec_env.VecNormalize:
            self.normalizes = True
            self._changes.append(partial(_normalized, statistics or wrapper))
            space = _with_fractions(space, wrapper.norm_obs_keys) if wrapper.norm_obs else space
        elif kind is vec_env.VecFrameStack:
            self.stacks = True
            stack = _FrameStack(wrapper.stacked_obs, self.observation_space)
            self._changes.append(stack)
            space = stack.space
        elif kind is vec_env.VecTransposeImage:
            self._changes.append(partial(_transposed, wrapper))
        elif kind in _WATCHERS:
            return
        else:
            message = (
                f"The vector wrapper {kind.__name__} cannot be applied to one episode at a time. "
                "Do its work in a Gymnasium wrapper: scrimmage.evaluate(MyWrapper(env), policy)."
            )
            raise ScrimmageError("unsupported_env", message)
        self.observation_space = space

    def _changed(self, observation: Any, is_first: bool) -> Any:
        if not self._changes:
            return observation
        batch = _map(lambda part: np.asarray(part)[None], observation)
        for change in self._changes:
            batch = change(batch, is_first)
        return _map(lambda part: part[0].copy(), batch)


class _FrameStack:
    """A stack like `original`, for one environment."""

    def __init__(self, original: Any, frame_space: Any) -> None:
        parts = getattr(original, "sub_stacked_observations", None)
        order: Any = {key: _order(part) for key, part in parts.items()} if parts else None
        self._stack = StackedObservations(
            1, original.n_stack, frame_space, order or _order(original)
        )
        self.space = self._stack.stacked_observation_space

    def __call__(self, batch: Any, is_first: bool) -> Any:
        if is_first:
            return self._stack.reset(batch)
        return self._stack.update(batch, np.zeros(1, np.bool_), [{}])[0]


def _order(stack: Any) -> str:
    return "first" if stack.channels_first else "last"


def _normalized(statistics: vec_env.VecNormalize, batch: Any, is_first: bool) -> Any:
    return statistics.normalize_obs(batch)


def _transposed(wrapper: vec_env.VecTransposeImage, batch: Any, is_first: bool) -> Any:
    return wrapper.transpose_observations(batch)


def _with_fractions(space: Any, keys: list[str] | None) -> Any:
    """Normalised values are fractions, even where the raw ones are whole numbers."""
    if isinstance(space, spaces.Dict):
        parts = [
            (k, _with_fractions(s, None) if k in (keys or ()) else s) for k, s in space.items()
        ]
        return spaces.Dict(parts)
    if space.dtype.kind == "f":
        return space
    return spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))


def _map(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: change(part) for key, part in value.items()}
    return change(value)
