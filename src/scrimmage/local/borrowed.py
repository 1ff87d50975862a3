"""A user's own environment object, which is played as it is and is left open."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

from scrimmage.services.env.environments.adapters import old_gym
from scrimmage.services.env.environments.adapters.global_random import GENERATORS


class BorrowedEnv:
    """A factory that gives the same object every time, behind a wrapper that never closes it.

    Admission resets an environment to describe it, and plays a few episodes at random. That must
    not advance the user's counters, statistics or logs, so during admission the factory gives a
    deep copy, where one can be made.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._copy = _deep_copy(env)
        self._admitting = False

    @property
    def has_copy(self) -> bool:
        return self._copy is not None

    def __call__(self) -> Any:
        return _left_open(self._copy if self._admitting and self.has_copy else self._env)

    @contextmanager
    def admitting(self) -> Iterator[None]:
        """The copy may draw from `np.random` and `random`, so their states are put back."""
        states = [(generator, generator.get()) for generator in GENERATORS.values()]
        self._admitting = True
        try:
            yield
        finally:
            self._admitting = False
            for generator, state in states:
                generator.set(state)


class _OpenGymEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        # The adapter replaces a stock environment's Discrete space, unless a wrapper has its own.
        if isinstance(getattr(env, "action_space", None), gymnasium.spaces.Discrete):
            self.action_space = copy.copy(env.action_space)

    def close(self) -> None:
        pass


def layers_of(env: Any) -> Iterator[Any]:
    """An environment and all that it wraps, outermost first."""
    yield env
    attributes = getattr(env, "__dict__", {})
    inner = [attributes[name] for name in ("env", "aec_env") if name in attributes]
    for each in attributes.get("envs", inner):
        yield from layers_of(each)


def _left_open(env: Any) -> Any:
    if not hasattr(env, "possible_agents"):
        return _OpenGymEnv(old_gym.ported(env))
    from pettingzoo import ParallelEnv
    from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

    wrapper = BaseParallelWrapper(env) if isinstance(env, ParallelEnv) else BaseWrapper(env)
    wrapper.close = lambda: None
    return wrapper


def _deep_copy(env: Any) -> Any:
    """A copy that can be played and dropped unnoticed, or None if there can be none."""
    layers = list(layers_of(env))
    # A copy's finalizer might close a simulator or a video that it shares with the original.
    if any(hasattr(type(layer), "__del__") for layer in layers):
        return None
    if getattr(env, "render_mode", None) == "human":
        return None
    # The copy of a Stable-Baselines3 Monitor gets no writer, so it leaves the log file alone.
    writers = [getattr(layer, "__dict__", {}).get("results_writer") for layer in layers]
    replaced: dict[int, Any] = {id(writer): None for writer in writers if writer is not None}
    state = np.random.get_state()  # MuJoCo and Box2D copy by calling their constructors.
    try:
        duplicate = copy.deepcopy(env, replaced)
    except Exception:  # The user's classes may refuse in any way, as sockets and locks do.
        return None
    finally:
        np.random.set_state(state)
    # Such a constructor may not be given the arguments that a subclass added.
    return duplicate if _spaces(duplicate) == _spaces(env) else None


def _spaces(env: Any) -> list[Any]:
    if hasattr(env, "possible_agents"):
        return [(env.observation_space(a), env.action_space(a)) for a in env.possible_agents]
    return [getattr(env, name, None) for name in ("observation_space", "action_space")]
