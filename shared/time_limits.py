"""Reading the limit of Gymnasium's `TimeLimit` wrapper."""

from __future__ import annotations

import copy
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec


def time_limit(wrapper: gymnasium.wrappers.TimeLimit[Any, Any]) -> int:
    """The number of steps after which `wrapper` truncates an episode.

    A wrapper tells this only in its `spec`, which is None if its environment has none, and is
    cached. So a copy of the wrapper is put around a blank environment that has a spec.
    """
    blank: gymnasium.Env[Any, Any] = gymnasium.Env()
    blank.spec = EnvSpec("Blank-v0")
    twin = copy.copy(wrapper)
    gymnasium.Wrapper.__init__(twin, blank)
    assert twin.spec and twin.spec.max_episode_steps
    return twin.spec.max_episode_steps
