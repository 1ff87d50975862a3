"""Walks a built-in game of turns that has no chance. A state is the moves that led to it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import RUNNING, Environment, Indices
from scrimmage.services.env.environments.trees import ENDED, Nodes, Walker


class ReplayWalker(Walker):
    def __init__(self, env: Environment) -> None:
        """`env` has a slot for each state of a batch, and one seat for each side."""
        self._env = env
        self.spec = env.spec

    def root(self) -> NDArray[Any]:
        return np.zeros((1, 0), np.int64)

    def after(self, states: NDArray[Any], actions: Indices) -> NDArray[Any]:
        return np.column_stack([states, actions])

    def describe(self, states: NDArray[Any]) -> Nodes:
        env = self._env
        frame = self._env.frame
        slots = np.arange(len(states))
        actions = np.zeros((*frame.acting.shape, 1), np.int64)
        returns = np.zeros((len(states), len(self.spec.sides)))
        env.reset(slots, np.zeros(len(slots), np.uint32))
        for moves in states.T:
            actions[slots] = moves[:, None, None]
            env.step(slots, actions)
            returns += frame.reward[slots]
        running = frame.status[slots] == RUNNING
        mover = frame.acting[slots].argmax(axis=1)
        masks = frame.mask[slots, mover] & running[:, None]
        return Nodes(
            mover=np.where(running, mover, ENDED),
            counts=masks.sum(axis=1),
            actions=masks.nonzero()[1],
            chances=np.ones(masks.sum()),
            observations=frame.observation[slots, mover][running],
            information=[""] * running.sum(),
            returns=returns[~running],
        )
