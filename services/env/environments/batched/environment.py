"""A batched task behind the `Environment` contract, with the wrappers that it can take over."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.zoo_wrappers import TimeFeature
from scrimmage.services.env.environments.batched.task import Rows, Task, Unsupported
from scrimmage.services.env.environments.contract import (
    TERMINATED,
    TRUNCATED,
    Environment,
    Indices,
)
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.time_limits import time_limit


@dataclass
class Wrappers:
    """What the wrappers around an environment do."""

    time_limit: float = math.inf
    time_feature: TimeFeature | None = None
    clips_actions: bool = False

    @staticmethod
    def around(env: gymnasium.Env[Any, Any]) -> "Wrappers":
        """Raises Unsupported for a wrapper that has no batched version."""
        found = Wrappers()
        while isinstance(env, gymnasium.Wrapper):
            if type(env) is gymnasium.wrappers.TimeLimit:
                found.time_limit = min(found.time_limit, time_limit(env))
            elif type(env) is TimeFeature and found.time_feature is None:
                found.time_feature = env
            elif type(env) is gymnasium.wrappers.ClipAction:
                found.clips_actions = True
            else:
                raise Unsupported(f"the wrapper {type(env).__name__} has no batched version")
            env = env.env
        return found


class BatchedGym(Environment):
    """Plays the same episodes as `GymBatch`, with one call of a `Task` for all slots."""

    sets_all_rewards = True

    def __init__(self, spec: EnvSpec, slots: int, task: Task, wrappers: Wrappers) -> None:
        super().__init__(spec, slots)
        self._task = task
        self._wrappers = wrappers
        space = spec.sides[0].action_space
        self._action_bounds = [bound.astype(space.dtype) for bound in space.bounds]
        self._rewards = self.frame.reward[:, 0]
        self._observations = self.frame.observation[:, 0]
        self._time_left = self._observations[:, -1]
        if wrappers.time_feature:
            self._observations = self._observations[:, :-1]
        self._last_slots = b""
        self._rows: Rows = slice(0)

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        order = slots.argsort()
        slots = slots[order]
        self._observations[slots] = self._task.reset(slots, seeds[order])
        self.frame.acting[slots] = True
        if self._wrappers.time_feature:
            self._time_left[slots] = 1

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        frame = self.frame
        wrappers = self._wrappers
        rows = self._rows_of(slots)
        moves = actions[rows, 0]
        if wrappers.clips_actions:
            moves = moves.clip(*self._action_bounds)
        observations, rewards, terminated = self._task.step(rows, moves)
        self._observations[rows] = observations
        self._rewards[rows] = rewards
        turns = frame.turn[rows] + 1
        frame.turn[rows] = turns
        if wrappers.time_feature:
            self._time_left[rows] = wrappers.time_feature.time_left(turns)

        ended = turns >= wrappers.time_limit
        if terminated is not None:
            ended |= terminated
        if np.count_nonzero(ended):
            over = np.sort(slots)[ended]
            has_terminated = terminated is not None and terminated[ended]
            frame.status[over] = np.where(has_terminated, TERMINATED, TRUNCATED)
            frame.acting[over] = False

    def info(self, slot: int) -> dict[str, Any]:
        columns = self._task.infos(np.array([slot]))
        keys = columns if self.frame.turn[slot] else self._task.reset_keys
        return {key: columns[key][0] for key in keys}

    def info_columns(self, slots: Indices) -> dict[str, NDArray[Any]]:
        return self._task.infos(slots)

    def _rows_of(self, slots: Indices) -> Rows:
        """The slots as a task takes them. They seldom change from one step to the next."""
        key = slots.tobytes()
        if key != self._last_slots:
            self._last_slots = key
            rising = np.sort(slots)
            first = int(rising[0])
            stop = int(rising[-1]) + 1
            self._rows = slice(first, stop) if stop - first == len(slots) else rising
        return self._rows
