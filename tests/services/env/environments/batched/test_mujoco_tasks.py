"""The batched MuJoCo tasks against the installed Gymnasium."""

import inspect

import gymnasium
import numpy as np
import pytest

from scrimmage.services.env.environments.contract import TERMINATED, TRUNCATED
from tests.services.env.environments.batched.comparing import assert_same_episodes

pytest.importorskip("mujoco.batch")
pytestmark = pytest.mark.filterwarnings("ignore:.*out of date")

IDS = [
    name
    for name, found in gymnasium.registry.items()
    if str(found.entry_point).startswith("gymnasium.envs.mujoco") and name != "Pusher-v4"
]


def random_arguments(env_id, rng):
    """A random value for most arguments that the environment's constructor has."""
    creator = gymnasium.envs.registration.load_env_creator(gymnasium.spec(env_id).entry_point)
    args = {}
    for name, parameter in inspect.signature(creator).parameters.items():
        default = parameter.default
        if rng.random() < 0.25:
            continue
        if isinstance(default, bool):
            args[name] = bool(rng.integers(2))
        elif name in ("frame_skip", "main_body"):
            args[name] = int(rng.integers(1, 7))
        elif isinstance(default, int | float):
            args[name] = default * rng.uniform(0, 3) if rng.random() < 0.8 else round(default)
        elif isinstance(default, tuple):
            shrink = rng.uniform(0.02, 1) if "healthy_z" not in name else rng.uniform(0.8, 1.1)
            args[name] = [end * shrink for end in default]
    return args


def test_there_is_a_case_for_every_task():
    assert len(IDS) == 21


@pytest.mark.parametrize("env_id", IDS)
def test_short_episodes_with_random_arguments_equal_gymnasiums(env_id):
    for seed in range(2):
        rng = np.random.default_rng([seed, *env_id.encode()])
        args = random_arguments(env_id, rng) | {"max_episode_steps": int(rng.integers(20, 40))}
        wrap = [None, "TimeFeature"][seed]
        assert_same_episodes(env_id, args, wrap, seed=rng, episodes=4)


@pytest.mark.parametrize("env_id", ["Hopper-v4", "Walker2d-v5", "InvertedDoublePendulum-v5"])
def test_falls_equal_gymnasiums(env_id):
    assert {status for _, status in assert_same_episodes(env_id)} == {TERMINATED}


@pytest.mark.parametrize(
    "wrap",
    ["ClipAction", "TimeFeature(test_mode=True)", "TimeLimit(max_episode_steps=7),TimeFeature"],
)
def test_the_wrappers_that_are_batched_equal_gymnasiums(wrap):
    endings = assert_same_episodes("HalfCheetah-v5", {"max_episode_steps": 12}, wrap)
    assert set(endings) == {(7 if "TimeLimit" in wrap else 12, TRUNCATED)}


def test_a_simulation_that_mujoco_restarts_as_unstable_equals_gymnasiums():
    for env_id in ("HalfCheetah-v5", "Humanoid-v5"):
        args = {"reset_noise_scale": 1e11, "max_episode_steps": 5}
        assert_same_episodes(env_id, args)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("env_id", IDS)
def test_episodes_of_full_length_equal_gymnasiums(env_id, seed):
    rng = np.random.default_rng([seed, *env_id.encode()])
    args = random_arguments(env_id, rng) if seed else {}
    assert_same_episodes(env_id, args, seed=rng, episodes=3, slots=2)
