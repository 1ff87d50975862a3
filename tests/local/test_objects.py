"""`evaluate`, `rank` and `duel` on users' own objects, against plain loops."""

import pickle
import threading
import traceback

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import scrimmage
from scrimmage import ScrimmageError
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("ignore")
CARTPOLE_ZIP = ROOT / "examples" / "cartpole_ppo.zip"


class Corridor(gym.Env):
    """A walk to the right, against a random wind."""

    observation_space = spaces.Box(-99, 99, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=5):
        self.length = length
        self.resets = 0
        self.closed = False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        self.place = 0.0
        return np.float32([self.place]), {}

    def step(self, action):
        self.place += 2 * action - 1 + self.np_random.normal()
        return np.float32([self.place]), self.reward(), abs(self.place) > self.length, False, {}

    def reward(self):
        return float(self.place)

    def close(self):
        self.closed = True


class Tiring(Corridor):
    """Its rewards depend on its history, and on numpy's global generator."""

    def reward(self):
        return self.resets + np.random.random()


def mirrored(env):
    return wrappers.TransformObservation(env, lambda seen: -seen, env.observation_space)


def right(observation):
    return int(observation[0] < 1)


def plain_loop(env, policy, rows):
    episodes = []
    for row in rows:
        observation, _ = env.reset(seed=row.seed)
        rewards = []
        ended = False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            rewards.append(float(reward))
            ended = terminated or truncated
        episodes.append((pytest.approx(sum(rewards), rel=1e-4), len(rewards)))
    return episodes


def episodes_of(result):
    return [(row.returns[0], row.length) for row in result.rows]


@pytest.mark.parametrize("given", ["object", "factory", "the same object each time"])
def test_a_custom_environment_with_a_lambda_wrapper_plays_as_in_a_plain_loop(given):
    def make():
        return mirrored(Corridor())

    env = make()
    env = {"object": env, "factory": make}.get(given, lambda own=env: own)
    run = scrimmage.evaluate(env, right, episodes=30)
    assert episodes_of(run) == plain_loop(make(), right, run.rows)
    assert len(set(episodes_of(run))) == 30
    assert run.players[0].policy == "right"
    assert run.players[0].return_floor is not None
    assert pickle.loads(pickle.dumps(run)).rows == run.rows


def test_an_object_sees_only_its_own_episodes_and_stays_open():
    env = Tiring()
    np.random.seed(1)
    run = scrimmage.evaluate(env, lambda observation: 1, episodes=6)
    assert (env.resets, env.closed) == (6, False)
    np.random.seed(1)
    assert episodes_of(run) == plain_loop(Tiring(), lambda observation: 1, run.rows)


def test_a_stock_object_keeps_its_action_space():
    env = gym.make("CartPole-v1")
    space = env.action_space
    run = scrimmage.evaluate(env, CARTPOLE_ZIP, episodes=2)
    assert run.rows == scrimmage.evaluate("CartPole-v1", CARTPOLE_ZIP, episodes=2).rows
    assert env.action_space is space


def test_an_object_that_cannot_be_copied_gets_no_random_play():
    env = Corridor()
    env.lock = threading.Lock()
    actions = []
    env = wrappers.TransformAction(env, lambda a: actions.append(a) or a, env.action_space)
    run = scrimmage.evaluate(env, lambda observation: 1, episodes=5)
    assert actions == [1] * run.steps
    assert any("bounds=" in warning for warning in run.warnings)


def test_a_copy_that_loses_a_subclasss_arguments_is_not_used():
    class Wide(Corridor, gym.utils.EzPickle):
        def __init__(self, actions=2):
            Corridor.__init__(self)
            gym.utils.EzPickle.__init__(self)
            self.action_space = spaces.Discrete(actions)

    run = scrimmage.evaluate(Wide(3), lambda observation: 2, episodes=3)
    assert episodes_of(run) == plain_loop(Wide(3), lambda observation: 2, run.rows)


def test_a_class_takes_env_args_and_an_agent_class_is_built_for_each_episode():
    class Zigzag:
        def __init__(self):
            self.steps = 0

        def act(self, observation):
            self.steps += 1
            return int(self.steps > 3)

    run = scrimmage.evaluate(Corridor, Zigzag, episodes=8, env_args={"length": 9})
    expected = [plain_loop(Corridor(9), Zigzag().act, [row])[0] for row in run.rows]
    assert episodes_of(run) == expected


def test_a_function_gets_the_mask_even_if_it_has_a_default():
    def first_legal(observation, mask=None):
        return int(mask.argmax())

    run = scrimmage.evaluate("tictactoe", first_legal, first_legal, episodes=2)
    assert [row.length for row in run.rows] == [7, 7]


def test_a_torch_module_needs_no_example():
    import torch

    class Net(torch.nn.Module):
        def forward(self, seen):
            return torch.cat([seen - 1, 1 - seen], 1)

    run = scrimmage.evaluate(mirrored(Corridor()), Net(), episodes=5)
    assert episodes_of(run) == plain_loop(mirrored(Corridor()), right, run.rows)


@pytest.mark.parametrize("api", ["env", "parallel_env"])
def test_a_pettingzoo_object_takes_a_policy_for_each_side(api, monkeypatch):
    from pettingzoo.classic import rps_v2

    env = getattr(rps_v2, api)(max_cycles=3)
    monkeypatch.setattr(env, "close", lambda: pytest.fail("closed"), raising=False)
    run = scrimmage.evaluate(env, lambda seen: 1, lambda seen: 0, episodes=4)  # Paper, and rock.
    assert [player.mean_return for player in run.players] == [3, -3]


def test_rank_takes_a_dict_or_a_folder_and_duel_takes_functions():
    policies = {"left": lambda seen: 0, "right": lambda seen: 1, "coin": "random"}
    ranking = scrimmage.rank(Corridor(), policies)
    assert [player.policy for player in ranking.players] == ["right", "coin", "left"]
    assert len(ranking.rows) >= 3
    assert scrimmage.duel(Corridor, policies["right"], policies["left"]).verdict == "accepted"
    folder = ROOT / "examples/runs/ppo/Acrobot-v1/seed0"
    ranking = scrimmage.rank("Acrobot-v1", folder, max_games=40, max_steps=20)
    assert len(ranking.players) == len(list(folder.glob("*.zip")))


@pytest.mark.parametrize("where", ["policy", "env"])
def test_the_users_exception_arrives_with_its_traceback_and_the_seed(where):
    seeds = []

    class Recorded(Corridor):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

        def reward(self):
            return faulty(None) if where == "env" and self is env else 0.0

    def faulty(observation):
        return 1 // (3 - env.resets) % 2

    env = Recorded()
    with pytest.raises(ZeroDivisionError) as caught:
        scrimmage.evaluate(env, faulty if where == "policy" else right)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "faulty"
    assert f"seed {seeds[-1]}" in " ".join(caught.value.__notes__)


def test_progress_may_be_a_function():
    done = []
    scrimmage.evaluate(Corridor, "random", progress=lambda run: done.append(run.episodes_done))
    assert done == sorted(done) and done[-1] == 100


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((right, Corridor()), r"swapped\? Call scrimmage.evaluate\(env, policy\)"),
        ((CARTPOLE_ZIP, "CartPole-v1"), "swapped"),
        (("model.zip", "CartPole-v1"), "swapped"),
        (("random", Corridor), "swapped"),
        (("CartPole-v1", Corridor()), "comes first"),
        ((Corridor(), right, 10), "Options are keywords"),
        ((Corridor(),), "No policy was given"),
        ((None, right), "is no environment"),
        ((Corridor(), CARTPOLE_ZIP), r"does not fit Corridor.*\(4,\).*Box\(\(1,\).*evaluate\("),
        ((Corridor(), lambda seen: [0, 1]), r"shape \(\), got \(2,\).*lambda observation: 0"),
        (("Pendulum-v1", lambda seen: 0.0), r"shape \(1,\).*lambda observation: \[0.0\]"),
        ((Corridor(), {"a": right}), r"scrimmage.rank\(env, policies\)"),
        ((Corridor(), Corridor), "no method act"),
        ((gym.make_vec("CartPole-v1", 2), right), r"evaluate\(make_env, policy\)"),
    ],
)
def test_a_mistake_names_its_cause_and_the_call_that_works(arguments, expected):
    with pytest.raises(ScrimmageError, match=expected):
        scrimmage.evaluate(*arguments)


def test_an_unknown_option_is_refused():
    with pytest.raises(ScrimmageError, match="Did you mean 'episodes'"):
        scrimmage.evaluate(Corridor, right, episode=3)
    with pytest.raises(ScrimmageError, match="without a keyword"):
        scrimmage.evaluate(env=Corridor, policy=right)
    with pytest.raises(ScrimmageError, match='actions="greedy"'):
        scrimmage.evaluate(Corridor, right, deterministic=True)


def test_options_may_be_numpy_numbers():
    run = scrimmage.evaluate(Corridor, right, episodes=np.int64(3), seed=np.uint32(7))
    assert (run.episodes_done, run.seed) == (3, 7)
