import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from scrimmage.shared.contracts.environments.gym_spaces import to_gymnasium
from scrimmage.shared.contracts.environments.specs import DEFAULT_MAX_STEPS, EnvChoice
from tests.services.env.environments.adapters.playing import choose, play

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi-"))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("CartPole-v1", {}),
        ("FrozenLake-v1", {"map_name": "8x8"}),
        ("Blackjack-v1", {"natural": True}),
        (TAXI, {"max_episode_steps": 40}),
        ("Pendulum-v1", {"g": 3.0, "max_episode_steps": 30}),
    ],
)
def test_recorded_actions_replay_in_gymnasium(catalog, name, args):
    env = gymnasium.make(name, **args)
    (side,) = catalog.describe(choose(name, **args)).sides
    assert to_gymnasium(side.observation_space) == env.observation_space
    for episode in play(catalog, choose(name, **args), range(8)):
        seen, info = env.reset(seed=episode.seed)
        total, terminated, truncated = 0.0, False, False
        for step in range(episode.length):
            assert not (terminated or truncated)
            np.testing.assert_array_equal(episode.observations[step][0], seen)
            assert episode.masks[step][0] == list(info.get("action_mask", []))
            seen, reward, terminated, truncated, info = env.step(episode.actions[step][0])
            total += float(reward)
        assert terminated or truncated
        assert (episode.returns, episode.truncated) == ([total], not terminated)
        np.testing.assert_array_equal(episode.last[0], np.ravel(seen))


@pytest.mark.parametrize("slots", [1, 4, 32])
def test_three_steps_are_three_steps_however_slots_are_reused(catalog, slots):
    for episode in play(catalog, "three-steps", range(20), slots=slots):
        assert (episode.length, episode.returns, episode.truncated) == (3, [3], False)
        assert [seen[0][0] for seen in episode.observations] == [0, 1, 2]
        assert episode.info["far"] == "inf"


def test_nested_spaces_cross_both_ways_and_an_endless_episode_is_truncated(catalog):
    assert catalog.describe(choose("Echo-v0")).max_steps == DEFAULT_MAX_STEPS
    for episode in play(catalog, "Echo-v0", range(4), max_steps=5):
        assert (episode.returns, episode.truncated, episode.reason) == ([2.5], True, "max_steps")
        assert data_equivalence(episode.observations[1:], episode.actions[:-1], exact=True)


@pytest.mark.parametrize("where", ["wrapper", "info", "observation"])
def test_masks_are_found(catalog, where):
    spec = catalog.describe(choose("masked", where=where))
    assert spec.masked and spec.max_steps == 9
    assert all(e.returns == [3] for e in play(catalog, choose("masked", where=where), range(6)))
    assert (spec.sides[0].observation_space.kind == "Dict") == (where == "observation")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["BreakoutNoFrameskip-v4", "ALE/MsPacman-v5"])
def test_the_atari_wrap_gives_sb3s_frames_for_whole_unclipped_games(catalog, name):
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    gymnasium.register_envs(pytest.importorskip("ale_py"))
    env = AtariWrapper(gymnasium.make(name), terminal_on_life_loss=False, clip_reward=False)
    for episode in play(catalog, EnvChoice(id=name, wrap="atari"), [1, 2], slots=1):
        seen, total = env.reset(seed=episode.seed)[0], 0
        for observations, actions in zip(episode.observations, episode.actions, strict=True):
            np.testing.assert_array_equal(observations[0], seen, strict=True)
            seen, reward, terminated, _, info = env.step(actions[0])
            total += reward
        assert terminated and info["lives"] == episode.info["lives"] == 0
        assert episode.returns == [total]


def test_ale_pys_vector_env_shows_other_frames_than_sb3s_wrapper():
    """It turns screens grey before it pools them. If this fails, it could replace `AtariFrames`."""
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    gymnasium.register_envs(ale_py := pytest.importorskip("ale_py"))
    wrapped = AtariWrapper(gymnasium.make("PongNoFrameskip-v4"), noop_max=0)
    vector = ale_py.AtariVectorEnv("pong", 1, stack_num=1, noop_max=0, use_fire_reset=False)
    wrapped.reset(seed=0), vector.reset(seed=0)
    for action in (1, 2):
        vector.step(np.array([action]))
    differences = []
    for action in np.random.default_rng(0).integers(6, size=100):
        seen, reward, *_ = wrapped.step(action)
        frames, rewards, *_ = vector.step(np.array([action]))
        assert rewards[0] == reward
        differences.append(np.abs(seen[..., 0] - frames[0, 0].astype(int)).max())
    assert np.count_nonzero(differences) > 50 and max(differences) < 32
