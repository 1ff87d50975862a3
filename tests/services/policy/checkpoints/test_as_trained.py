"""Episodes through the services, against a plain loop around Stable-Baselines3's `predict`."""

import json
import os
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from scrimmage.services.env.environments.adapters import gym as adapter
from scrimmage.shared.contracts.environments.gym_spaces import from_gymnasium
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.policy.checkpoints.models import CHOICE, Noise, Served, build, read, saved

pytestmark = pytest.mark.filterwarnings("ignore")
SMALL = spaces.Box(-1, 1, (3,))
THREE = spaces.Discrete(3)


def minigrid(name, **args):
    return lambda env: getattr(import_module("minigrid.wrappers"), f"{name}Wrapper")(env, **args)


def stock(name, **args):
    return lambda env: getattr(wrappers, name)(env, **args)


def history(env, horizon=3):
    """The zoo's layout, made of Gymnasium's frame stack and a list of the actions."""
    stacked = wrappers.FrameStackObservation(env, horizon, padding_type="zero")
    done = []

    class Remembering(gym.Wrapper):
        def reset(self, **options):
            done[:] = [np.zeros(env.action_space.shape, np.float32)] * horizon
            return stacked.reset(**options)

        def step(self, action):
            done[:] = [*done[1:], action]
            return stacked.step(action)

    both = (env.observation_space, env.action_space)
    ends = [
        np.concatenate([np.tile(getattr(s, e), horizon) for s in both]) for e in ("low", "high")
    ]
    return wrappers.TransformObservation(
        Remembering(stacked),
        lambda seen: np.append(seen, done),
        spaces.Box(*ends, dtype=ends[0].dtype),
    )


def make(name, *wrapping, **args):
    for package in (
        "minigrid",
        "ale_py",
        *["highway_env"] * name.startswith(("highway", "parking")),
    ):
        import_module(package)
    env = gym.make(name, **args)
    for wrap in wrapping:
        env = wrap(env)
    return env


def constant(env, logits, algorithm=PPO):
    model = build(algorithm, "MlpPolicy", env)
    model.policy.action_net.weight.data.zero_()
    model.policy.action_net.bias.data = torch.tensor(logits)
    return model


GRID, PENDULUM = "MiniGrid-Dynamic-Obstacles-6x6-v0", "Pendulum-v1"
FLAT = stock("FlattenObservation")
CASES = {
    "": [("BipedalWalker-v3",), ("LunarLander-v3",), ("Hopper-v5",), ("highway-fast-v0",)],
    "TimeFeature": [("Swimmer-v5", TimeFeatureWrapper), ("parking-v0", TimeFeatureWrapper)],
    "TimeFeature(test_mode=true)": [(PENDULUM, lambda e: TimeFeatureWrapper(e, test_mode=True))],
    "History(horizon=3)": [("Reacher-v5", history)],
    "TimeLimit(max_episode_steps=7),TimeAwareObservation": [
        (PENDULUM, stock("TimeLimit", max_episode_steps=7), stock("TimeAwareObservation"))
    ],
    "FrameStackObservation(stack_size=2),FlattenObservation": [
        (PENDULUM, stock("FrameStackObservation", stack_size=2), FLAT)
    ],
    "RescaleAction(min_action=-1,max_action=1),RescaleObservation(min_obs=0,max_obs=1)": [
        (PENDULUM, stock("RescaleAction", min_action=-1, max_action=1),
         stock("RescaleObservation", min_obs=0, max_obs=1))
    ],
    "DelayObservation(delay=2),StickyAction(repeat_action_probability=0.5)": [
        (PENDULUM, stock("DelayObservation", delay=2),
         stock("StickyAction", repeat_action_probability=0.5))
    ],
    "MaxAndSkipObservation(skip=2),ReshapeObservation(shape=[3,1]),"
    "DtypeObservation(dtype=float64)": [
        (PENDULUM, stock("MaxAndSkipObservation", skip=2),
         stock("ReshapeObservation", shape=(3, 1)),
         stock("DtypeObservation", dtype="float64"))
    ],
    "DiscretizeObservation(bins=4),DiscretizeAction(bins=5),RepeatAction(num_repeats=2)": [
        (PENDULUM, stock("DiscretizeObservation", bins=4), stock("DiscretizeAction", bins=5),
         stock("RepeatAction", num_repeats=2))
    ],
    "AtariPreprocessing(screen_size=12),FlattenObservation": [
        ("PongNoFrameskip-v4", stock("AtariPreprocessing", screen_size=12), FLAT)
    ],
    # Stable-Baselines3 clips actions itself, and refuses the unbounded space of today's wrapper.
    "ClipAction": [(PENDULUM,)],
    "FlatObs": [(GRID, minigrid("FlatObs"))],
    'StochasticAction(prob=0.5),DictObservationSpace,FilterObservation(filter_keys=["mission"])': [
        (GRID, minigrid("StochasticAction", prob=0.5), minigrid("DictObservationSpace"),
         stock("FilterObservation", filter_keys=["mission"]))
    ],
    'DirectionObs(type=angle),FilterObservation(filter_keys=["goal_direction"]),'
    "FlattenObservation": [
        (GRID, minigrid("DirectionObs", type="angle"),
         stock("FilterObservation", filter_keys=["goal_direction"]), FLAT)
    ],
    "ViewSize(agent_view_size=5),ImgObs": [
        (GRID, minigrid("ViewSize", agent_view_size=5), minigrid("ImgObs"))
    ],
    "RGBImgPartialObs,ImgObs,ResizeObservation(shape=[14,14]),GrayscaleObservation": [
        (GRID, minigrid("RGBImgPartialObs"), minigrid("ImgObs"),
         stock("ResizeObservation", shape=(14, 14)), stock("GrayscaleObservation"))
    ],
    'FilterObservation(filter_keys=["direction"])': [
        (GRID, stock("FilterObservation", filter_keys=["direction"]))
    ],
    **{
        f"{name},ImgObs": [(GRID, minigrid(name), minigrid("ImgObs"))]
        for name in ("FullyObs", "OneHotPartialObs", "RGBImgObs", "SymbolicObs")
    },
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrap", "case"),
    [pytest.param(w, case, id=f"{case[0]} {w}") for w, cases in CASES.items() for case in cases],
)
def test_episodes_are_those_of_predict(client, wrap, case):
    """The loop plays our actions, so that rounding cannot drift, and each must be predict's."""
    env = make(*case)
    is_dict = isinstance(env.observation_space, spaces.Dict)
    model = build(PPO, "MultiInputPolicy" if is_dict else "MlpPolicy", env)
    steps = 6 if case[0].startswith(("highway", "parking")) else 60
    run = client.run(
        case[0], saved(model), episodes=3, wrap=wrap or None, max_steps=steps, record=True
    )
    assert not [warning for warning in run.warnings if "trained" in warning or "repeat" in warning]
    recorded, space = client.trajectories(run), from_gymnasium(env.action_space)
    for row in client.episodes(run):
        env, total = make(*case), 0
        seen, _ = env.reset(seed=row.seed)
        for action in recorded["actions"][recorded["episode"] == row.episode]:
            action = space.unpack(np.ravel(action))
            np.testing.assert_allclose(
                action, model.predict(seen, deterministic=True)[0], atol=1e-4
            )
            seen, reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
        assert terminated or truncated or row.length == steps
        assert row.returns[0] == pytest.approx(total, rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "algorithm", "args"),
    [
        ("BreakoutNoFrameskip-v4", PPO, {}),
        ("ALE/Breakout-v5", RecurrentPPO, {"frame_skip": 1, "noop_max": 0, "screen_size": 40}),
        ("BreakoutNoFrameskip-v4", PPO, {"action_repeat_probability": 0.25, "screen_size": 40}),
    ],
)
def test_atari_games_are_those_of_sb3s_wrappers_through_every_life(client, name, algorithm, args):
    def vector():
        return VecFrameStack(DummyVecEnv([lambda: make(name, Monitor, wrap)]), 4)

    def wrap(env):
        return AtariWrapper(env, **args)

    recurrent = {"lstm_hidden_size": 8} if algorithm is RecurrentPPO else {}
    small = {"features_extractor_kwargs": {"features_dim": 16}, **recurrent}
    model = build(algorithm, "CnnLstmPolicy" if recurrent else "CnnPolicy", vector(), **small)
    # Centred on the first frames, its logits then depend on what changes: the stack, and memory.
    first, _ = model.policy.obs_to_tensor(vector().reset())
    memory = ((torch.zeros(1, 1, 8),) * 2, torch.ones(1)) if recurrent else ()
    scores = model.policy.get_distribution(first, *memory)
    model.policy.action_net.bias.data -= (scores[0] if recurrent else scores).distribution.logits[0]
    model.policy.action_net.bias.data += torch.arange(4) * 1e-3
    run = client.run(name, model, episodes=1, max_steps=600, record=True)
    (row,), recorded = client.episodes(run), client.trajectories(run)
    env, state, done, lives = vector(), None, np.ones(1, bool), 0
    env.seed(row.seed)
    seen = env.reset()
    for frame, played in zip(recorded["observations"], recorded["actions"], strict=True):
        assert (frame.ravel() == seen[0, ..., -1].ravel()).all()
        action, state = model.predict(seen, state, done, deterministic=True)
        assert action == played
        seen, _, done, (info,) = env.step(action)
        lives += done[0]
    assert (lives, info["episode"]["r"]) == (5, row.returns[0])


@pytest.mark.slow
def test_an_atari_checkpoint_keeps_its_frame_skip_on_another_id(client, tmp_path):
    old = "PongNoFrameskip-v4"
    new = "ALE/Pong-v5"

    def frames_a_step(env, policy, **options):
        """As the emulator counts them, after 10 steps and after 20."""
        options |= {"episodes": 1, "seed": 0, "metrics": ["episode_frame_number"]}
        runs = [client.run(env, policy, max_steps=steps, **options) for steps in (10, 20)]
        first, last = (run.players[0].metrics["episode_frame_number"].mean for run in runs)
        return (last - first) / 10, any("It was trained on" in text for text in runs[0].warnings)

    def model_in(name):
        env = DummyVecEnv([lambda: make(name, AtariWrapper)])
        return build(PPO, "CnnPolicy", env, features_extractor_kwargs={"features_dim": 8})

    model_in(old).save(path := tmp_path / "model.zip")
    (tmp_path / "config.yml").write_text(f"env_wrapper: {AtariWrapper.__module__}.AtariWrapper")
    (tmp_path / "args.yml").write_text(f"env: {old}")
    assert frames_a_step(old, path) == (4, False)
    assert frames_a_step(new, path) == (4, True)
    assert frames_a_step(new, path, wrap="atari(frame_skip=1)") == (4, True)
    live = model_in(new)
    live.policy.action_net.bias.data += 0.1
    assert frames_a_step(new, live) == (16, False)
    assert frames_a_step(old, live) == (16, True)
    live.policy.action_net.bias.data += 0.1
    with pytest.raises(ScrimmageError, match=r"frame_skip=1.*frame_skip=4"):
        client.run(new, saved(live), wrap="atari")
    assert frames_a_step(new, saved(live), wrap="atari(frame_skip=4)") == (16, False)


def test_a_limit_beyond_the_environments_own_is_warned_of(client):
    run = client.run(PENDULUM, "random", episodes=2, max_steps=400)
    assert run.steps == 400 and "ends its episodes after 200 steps" in run.warnings[0]


@pytest.mark.slow
def test_the_first_releases_atari_plans_play_without_new_lives():
    name = "BreakoutNoFrameskip-v4"
    stored = EnvChoice.model_validate({"id": f"gym:{name}", "wrap": "atari"})
    batch, slot = adapter.find(name, stored).make(1, False), np.zeros(1, np.int64)
    env = make(name, lambda env: AtariWrapper(env, terminal_on_life_loss=False))
    env.reset(seed=3)
    batch.reset(slot, np.uint32([3]))
    for _ in range(60):
        batch.step(slot, np.full((1, 1, 1), 3))
        seen, *_, info = env.step(3)
        assert (batch.frame.observation[0, 0] == seen.ravel()).all()
    assert info["lives"] == 4


@pytest.mark.slow
@pytest.mark.skipif("SCRIMMAGE_ZOO" not in os.environ, reason="SCRIMMAGE_ZOO is not set")
def test_the_zoos_swimmer_needs_no_flags(client):
    path = Path(os.environ["SCRIMMAGE_ZOO"], "ppo/Swimmer-v3_1/Swimmer-v3.zip")
    run = client.run("Swimmer-v4", path, episodes=10)
    assert run.wrap == "TimeFeature"
    assert run.warnings == [f"{path}: It was trained on Swimmer-v3, and plays on Swimmer-v4."]
    assert run.players[0].mean_return == pytest.approx(269.8, abs=3 * 7.4 / 10**0.5)


def test_masks_hold_only_for_those_trained_with_them_or_where_they_must(client):
    def played(policy, **options):
        run = client.run("advised", policy, episodes=4, **options)
        warned = any("mask" in warning for warning in run.warnings)
        return run.players[0].mean_return, run.players[0].mask_overrides, warned

    plain, maskable = (
        saved(constant(Noise(SMALL, THREE), [2.0, 1, 0], a)) for a in (PPO, MaskablePPO)
    )
    unknown = saved({"0.weight": torch.zeros(3, 3), "0.bias": torch.tensor([2.0, 1, 0])})
    assert played(plain) == played(unknown, masks="off") == (-50, 0, False)
    assert played(plain, masks="on") == (5, 20, False)
    strict = {"env_args": {"strict": True}}
    assert played(plain, **strict) == played(unknown, **strict) == (5, 20, True)
    with pytest.raises(ScrimmageError, match=r'masks="on".*masks="off"'):
        played(unknown)
    assert played(maskable) == (5, 0, False)
    assert played(maskable, masks="off") == (-50, 0, True)


def test_a_board_game_counts_each_players_overrides(client, cli, tmp_path):
    board = spaces.Box(0, 1, (3, 3, 2), np.int8)
    constant(Noise(board, spaces.Discrete(9)), np.float32(-np.arange(9))).save(
        path := tmp_path / "m.zip"
    )
    run = client.run("tictactoe", [path, "random"], episodes=20, actions="greedy", record=True)
    recorded, rows = client.trajectories(run), client.episodes(run)
    own = recorded["seat"] == np.array([row.sides[0] for row in rows])[recorded["episode"]]
    expected = (recorded["actions"].ravel()[own] != 0).sum()
    assert [player.mask_overrides for player in run.players] == [expected, 0]
    assert f"({expected}): In this many steps the mask" in run.warnings[-1]
    ranking = client.rank("tictactoe", [path, "random"], max_games=20)
    assert "mask" in ranking.warnings[-1]
    assert [p.policy for p in ranking.players if p.mask_overrides] == [str(path)]
    with pytest.raises(ScrimmageError, match="illegal action"):
        client.run("tictactoe", [path, "random"], episodes=20, masks="off")


def test_a_discretes_start_is_ignored_as_sb3_ignores_it(client):
    offset = spaces.Discrete(3, start=-1)
    for logits in np.eye(3, dtype=np.float32):
        model = constant(Noise(SMALL, offset), logits)
        expected = 5 * model.predict(SMALL.sample(), deterministic=True)[0]
        assert client.run("from-minus-one", model, episodes=2).players[0].mean_return == expected
    second = saved({"0.weight": torch.zeros(3, 3), "0.bias": torch.tensor([0.0, 1, 0])})
    with pytest.raises(ScrimmageError, match=r"how its trainer counted.*first_action="):
        client.run("from-minus-one", second)
    for first_action, action in (("zero", 1), ("start", 0)):
        run = client.run("from-minus-one", second, episodes=2, first_action=first_action)
        assert run.players[0].mean_return == 5 * action
    states, seen = spaces.Discrete(9, start=2), np.arange(2, 9)
    model = build(PPO, "MlpPolicy", Noise(states))
    expected = model.predict(seen, deterministic=True)[0]
    assert (Served(saved(model), states, CHOICE).greedy(seen) == expected).all()


def test_env_kwargs_apply_and_each_doubt_reaches_every_surface(client, cli, http, tmp_path):
    narrow = wrappers.RescaleObservation(gym.make(PENDULUM), -1, 1)
    build(A2C, "MlpPolicy", narrow).save(path := tmp_path / "model.zip")
    (tmp_path / "config.yml").write_text("env_kwargs: {g: 2.5}")
    run = client.run(PENDULUM, path, episodes=2, max_steps=5)
    assert run.env_args == {"g": 2.5}
    (bounds,) = run.warnings
    assert "from [-1.] to [1.], and this environment's are from [-1., -1., -8.]" in bounds
    assert http("GET", f"/v1/runs/{run.id}").json["warnings"] == [bounds]
    command = ("run", PENDULUM, path, "-n", 2, "--max-steps", 5, "--env-arg", "g=9")
    explicit = json.loads(cli(*command, "--json").stdout)
    assert explicit["env_args"] == {"g": 9} and "g=2.5, and plays with 9" in explicit["warnings"][0]
    assert "g=2.5, and plays with 9" in " ".join(cli(*command).stdout.split())
    with pytest.raises(ScrimmageError, match=r"env_kwargs set g.*ignore_wrappers"):
        client.run("MountainCarContinuous-v0", path)


def test_wrappers_that_replace_the_configs_are_warned_of(client, tmp_path):
    build(A2C, "MlpPolicy", TimeFeatureWrapper(gym.make(PENDULUM))).save(path := tmp_path / "m.zip")
    (tmp_path / "config.yml").write_text("env_wrapper: utils.wrappers.TimeFeatureWrapper")
    other = "TimeFeature(test_mode=True)"
    (warning,) = client.run(PENDULUM, path, episodes=1, max_steps=2, wrap=other).warnings
    assert "trained in the wrappers TimeFeature, and plays in TimeFeature(test_mode=" in warning


def test_a_plug_in_adds_a_wrapper_and_an_unknown_one_is_never_imported(client, cli):
    def mean(**options):
        return client.run("global-dice", "random", episodes=2, **options).players[0].mean_return

    scaled = mean(wrap=["my.lib.ScaledRewardWrapper(by=3)", "ScaledReward"])
    assert scaled == pytest.approx(6 * mean())
    for wrap, cause in [
        ("TimeFeatur", "Did you mean 'TimeFeature'"),
        ("os.system", "no wrapper 'os.system'. There are"),
        ("History", "needs a vector of continuous actions"),
        ("TimeFeature(steps=3)", "unexpected keyword argument 'steps'"),
        ("TimeFeature(3)", "NAME(K=V,...)"),
    ]:
        refused = cli("run", "CartPole-v1", "random", "--wrap", wrap)
        assert refused.exit_code == 2 and cause in " ".join(refused.stderr.split())


def test_sampling_is_refused_where_there_is_nothing_to_sample(client):
    actor = torch.nn.Sequential(torch.nn.Linear(3, 1))
    for env, policy, options in [
        ("CartPole-v1", build(DQN, "MlpPolicy", gym.make("CartPole-v1")), {}),
        (PENDULUM, actor, {"squash": "clip"}),
    ]:
        with pytest.raises(ScrimmageError, match=r'no action distribution.*actions="sample"'):
            client.run(env, policy, actions="sample", **options)


@pytest.mark.parametrize("algorithm", [A2C, SAC])
def test_norm_obs_false_needs_no_statistics(algorithm, tmp_path):
    env = VecNormalize(DummyVecEnv([lambda: gym.make(PENDULUM)]), norm_obs=False)
    assert read(saved(build(algorithm, "MlpPolicy", env).learn(10)))[0].notes == ()
    env = VecNormalize(DummyVecEnv([lambda: Noise(actions=spaces.Box(-1, 1))]), norm_obs=False)
    build(algorithm, "MlpPolicy", env).learn(10).save(path := tmp_path / "model.zip")
    (tmp_path / "config.yml").write_text("normalize: {norm_obs: false, norm_reward: true}")
    assert read(path)[0].notes == ()


@pytest.mark.parametrize("frames", [2, 3, 4, 7])
def test_small_frames_are_stacked_along_their_channels(frames):
    view = spaces.Box(0, 255, (7, 7, 3), np.uint8)
    env = VecFrameStack(DummyVecEnv([lambda: Noise(view)]), frames)
    model = build(PPO, "MlpPolicy", env)
    model.policy.action_net.bias.data.zero_()
    served, seen = Served(saved(model), view, CHOICE, frame_stack=frames), env.reset()
    for _ in range(11):
        action, _ = model.predict(seen, deterministic=True)
        assert served.step(seen[0, ..., -3:]) == action
        seen, *_ = env.step(action)
