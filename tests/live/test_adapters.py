"""The Gymnasium and Stable-Baselines3 faces, against those libraries' own classes."""

import copy
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv

import scrimmage
from scrimmage import ScrimmageError
from tests.cluster import until

NESTED = {"env_args": {"nested": True}, "details": False}


class Seeded(gymnasium.Wrapper):
    """A local CartPole that begins each episode with the seed that the session's had."""

    def __init__(self, seeds, slot):
        super().__init__(gymnasium.make("CartPole-v1", max_episode_steps=14))
        self.seeds, self.slot = seeds, slot

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=int(self.seeds()[self.slot]) if seed is None else seed)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cartpole", {"render_mode": "rgb_array"}),
        ("connect4", {"opponent": "random", "side": "alternate", "render_mode": "ansi"}),
        ("tictactoe", {}),
        ("empire", {"on_illegal": "random"}),
        ("lanes", {"on_illegal": "random"}),
        ("FrozenLake-v1", {}),
        ("odd-notes", NESTED),
    ],
)
def test_gymnasium_accepts_it(client, name, options):
    with client.make(name, **options) as env:
        check_env(env)


def test_nested_actions_and_observations_keep_their_structure(client):
    with closing(client.make_vec("odd-notes", 3, autoreset="same_step", **NESTED)) as envs:
        assert envs.reset()[0] in envs.observation_space
        for _ in range(2):
            actions = envs.action_space.sample()
            assert data_equivalence(envs.step(actions)[0], actions, exact=True)
        last = envs.step(actions)[4]["final_obs"][1]
        assert last in envs.single_observation_space
        assert (last["b"] == actions["b"][1]).all()


def test_a_deep_copy_goes_its_own_way(client):
    with client.make("connect4") as env:
        env.reset(seed=5)
        env.step(0)
        with copy.deepcopy(env) as twin, copy.deepcopy(env) as other:
            assert (twin.action_masks() == env.action_masks()).all()
            different = other.step(6)
            expected = env.step(1)
            assert data_equivalence(twin.step(1), expected, exact=True)
            assert (different[0] != expected[0]).any()
        assert env.step(2)[4]["length"] == 6


def test_a_copy_that_is_dropped_is_closed(client, http):
    with client.make("connect4") as env:
        env.reset()
        kept, dropped = copy.deepcopy(env).session, copy.deepcopy(env).session.id
        until(lambda: http("GET", f"/v1/sessions/{dropped}").status == 404)
        assert kept.step(0)["length"] == env.step(0)[4]["length"] == 2


def test_only_a_masked_action_is_replaced_and_by_any_legal_one(client):
    with closing(client.make_vec("tictactoe", 1000, side=1, on_illegal="random")) as envs:
        free = envs.reset(seed=0)[1]["action_mask"][:, 4].astype(bool)
        with pytest.raises(ScrimmageError, match="illegal"):
            envs.step(np.full(1000, 9))
        played = envs.step(np.full(1000, 4))[0][..., 0].reshape(1000, 9).argmax(axis=1)
    assert set(played[free]) == {4}
    assert set(played[~free]) == {0, 1, 2, 3, 5, 6, 7, 8}


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_vector_equals_gymnasiums_in_each_autoreset_mode(client, mode):
    options = {"autoreset": mode.name.lower(), "max_steps": 14}
    with closing(client.make_vec("CartPole-v1", 4, **options)) as envs:
        makers = [lambda i=i: Seeded(lambda: info["seed"], i) for i in range(4)]
        local, rng = SyncVectorEnv(makers, autoreset_mode=mode), np.random.default_rng(0)
        observations, info = envs.reset(seed=9)
        assert data_equivalence(observations, local.reset(seed=9)[0], exact=True)
        ends = np.zeros(2, int)
        for _ in range(45):
            actions = (rng.random(4) < 0.7).astype(np.int64)
            *ours, info = envs.step(actions)
            *theirs, their_info = local.step(actions)
            theirs[3] &= ~theirs[2]  # An episode has one end, and Gymnasium may flag both.
            assert data_equivalence(ours, theirs, exact=True)
            ends += ours[2].sum(), ours[3].sum()
            if (done := ours[2] | ours[3]).any() and mode == AutoresetMode.SAME_STEP:
                for key in ("final_obs", "_final_obs"):
                    assert data_equivalence(info[key], their_info[key], exact=True)
            elif done.any() and mode == AutoresetMode.DISABLED:
                with pytest.raises(ScrimmageError, match="has ended"):
                    envs.step(actions)
                observations, info = envs.reset(options={"reset_mask": done})
                assert (observations == local.reset(options={"reset_mask": done})[0]).all()
        assert ends.all()


def test_the_vec_env_equals_a_dummy_vec_env(client):
    with closing(client.make_sb3("CartPole-v1", 3, max_steps=14)) as envs:
        seeds = lambda: envs.session.state()["seed"]  # noqa: E731
        local = DummyVecEnv([lambda i=i: Seeded(seeds, i) for i in range(3)])
        assert envs.seed(4) == local.seed(4)
        assert (envs.reset() == local.reset()).all()
        endings = []
        for actions in (np.random.default_rng(1).random((45, 3)) < 0.7).astype(np.int64):
            (*ours, infos), (*theirs, their_infos) = envs.step(actions), local.step(actions)
            assert data_equivalence(ours, theirs, exact=True)
            for slot in np.flatnonzero(ours[2]):
                info, expected = infos[slot], their_infos[slot]
                assert data_equivalence({key: info[key] for key in expected}, expected, exact=True)
                assert info["episode"]["r"] == info["episode"]["l"]
                endings.append(info["TimeLimit.truncated"])
        assert set(endings) == {False, True}


@pytest.mark.parametrize("name", ["connect4", "lanes"])
def test_maskable_ppo_trains_on_it(client, name):
    with closing(client.make_sb3(name, 8, side="alternate", max_steps=12)) as envs:
        model = MaskablePPO("MlpPolicy", envs, n_steps=16, n_epochs=1, seed=0).learn(128)
        assert envs.session.get().episodes_done == len(model.ep_info_buffer) > 0


def test_a_closing_client_waits_for_an_environment_that_was_just_dropped(client, http):
    with scrimmage.connect(client.url) as other:
        dropped = other.make("cartpole").session.id
    assert http("GET", f"/v1/sessions/{dropped}").status == 404
