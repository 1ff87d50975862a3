import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrimmage.services.env.environments.contract import TERMINATED
from tests.services.env.environments.batched.comparing import assert_same_episodes

GOAL = {"goal_velocity": st.floats(0, 0.03)}
ARGUMENTS = {
    "Acrobot-v1": {},
    "CartPole-v0": {},
    "CartPole-v1": {"sutton_barto_reward": st.booleans()},
    "MountainCar-v0": GOAL,
    "MountainCarContinuous-v0": GOAL,
    "Pendulum-v1": {"g": st.floats(1, 30) | st.integers(1, 30)},
}
SWINGING = {
    "Acrobot-v1": lambda seen: 2 * (seen[5] > 0),
    "MountainCar-v0": lambda seen: 2 * (seen[1] > 0),
    "MountainCarContinuous-v0": lambda seen: np.copysign(0.7 + 20 * abs(seen[1]), seen[1]),
    "Pendulum-v1": lambda seen: np.copysign(1 + abs(seen[2]) / 4, seen[2]),
}
"""Pushing the way that it moves reaches the goals, walls and speed limits that chance does not."""


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("env_id", ARGUMENTS)
@settings(derandomize=True, deadline=None, max_examples=4)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_random_episodes_are_gymnasiums(env_id, data, seed):
    optional = ARGUMENTS[env_id] | {"max_episode_steps": st.integers(1, 300)}
    args = data.draw(st.fixed_dictionaries({}, optional=optional))
    assert_same_episodes(env_id, args, seed=seed, episodes=3, slots=2)


@pytest.mark.parametrize("env_id", SWINGING)
def test_episodes_that_reach_the_limits_are_gymnasiums(env_id):
    endings = assert_same_episodes(env_id, episodes=12, slots=10, policy=SWINGING[env_id])
    assert env_id == "Pendulum-v1" or TERMINATED in {status for _, status in endings}


def test_a_cart_that_runs_off_the_track_ends_as_in_gymnasium():
    def drift(seen):
        return seen[2] + 0.3 * seen[3] > 0.05

    endings = assert_same_episodes("CartPole-v1", episodes=3, policy=drift)
    assert all(length > 100 and status == TERMINATED for length, status in endings)
