"""A `TimeLimit` wrapper's limit is the step at which it really truncates."""

import gymnasium
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.wrappers import TimeLimit

from scrimmage.shared.time_limits import time_limit


def changed_after_its_spec_was_read():
    env = gymnasium.make("Pendulum-v1")
    assert env.spec.max_episode_steps == 200
    env._max_episode_steps = 9  # As many training scripts do.
    return env


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.make("Pendulum-v1"),
        lambda: TimeLimit(PendulumEnv(), 7),
        changed_after_its_spec_was_read,
    ],
)
def test_the_limit_is_the_step_that_truncates(make):
    env = make()
    env.reset(seed=0)
    truncated = [env.step([0.0])[3] for _ in range(time_limit(env))]
    assert truncated[-1] and not any(truncated[:-1])
