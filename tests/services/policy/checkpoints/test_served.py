"""Checkpoints through the real services."""

import json
import math
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from scrimmage.checkpoints import write_mlp
from scrimmage.services.env.environments import games
from scrimmage.services.env.environments.contract import RUNNING
from scrimmage.shared.contracts.environments.gym_spaces import to_gymnasium
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.policy.checkpoints.models import Noise, build, mlp, saved

pytestmark = pytest.mark.filterwarnings("ignore")

# Means and standard deviations from rl-baselines3-zoo's benchmark.md, of 750 episodes or more.
PUBLISHED = {
    "ppo/CartPole-v1": (500, 0),
    "a2c/CartPole-v1": (500, 0),
    "dqn/MountainCar-v0": (-100.8, 9.9),
    "ppo/Pendulum-v1": (-172.2, 104),
    "sac/Pendulum-v1": (-157.0, 89),
    "ppo/MountainCar-v0": (-110.4, 19),
    "a2c/Pendulum-v1": (-163.0, 103),
}


@pytest.mark.slow
@pytest.mark.skipif("SCRIMMAGE_ZOO" not in os.environ, reason="SCRIMMAGE_ZOO is not set")
@pytest.mark.parametrize("name", PUBLISHED)
def test_public_checkpoints_score_their_published_means(cli, name):
    algorithm, env = name.split("/")
    mean, deviation = PUBLISHED[name]
    path = Path(os.environ["SCRIMMAGE_ZOO"], algorithm, f"{env}_1", f"{env}.zip")
    result = cli("run", env, path, "--episodes", 300 if deviation else 50, "--json")
    (player,) = json.loads(result.stdout)["players"]
    low, high = player["mean_return_ci95"]
    error = math.hypot(deviation / math.sqrt(750), (high - low) / 4) if deviation else 0
    assert abs(player["mean_return"] - mean) <= 3 * error


def replayed(model, wrapped, seed, limit):
    """The return and length of one episode under Stable-Baselines3 alone."""
    wrapped.seed(seed)
    seen, state, total = wrapped.reset(), None, 0.0
    for length in range(1, limit + 1):
        actions, state = model.predict(seen, state, deterministic=True)
        seen, rewards, done, _ = wrapped.step(actions)
        total += rewards[0]
        if done[0] or length == limit:
            return total, length
    raise AssertionError


def test_a_recurrent_stacked_normalised_zip_and_its_export(cli, client, tmp_path):
    normalized = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]), norm_reward=False)
    wrapped = VecFrameStack(normalized, 2)
    wrapped.reset()
    for _ in range(50):
        wrapped.step(np.ones((1, 1)))
    normalized.training = False
    model = build(RecurrentPPO, "MlpLstmPolicy", wrapped, lstm_hidden_size=8)
    model.save(zip_ := tmp_path / "model.zip")
    normalized.save(tmp_path / "vecnormalize.pkl")

    shown = cli("policies", "show", zip_, "--frame-stack", 2).stdout
    for fact in ("RecurrentPPO", "(3,) x 2 frames", "lstm 6 -> 8", "tanh", "VecNormalize", "Box"):
        assert fact in shown
    out = tmp_path / "policy.safetensors"
    assert cli("policies", "export", zip_, "--frame-stack", 2, "--out", out).exit_code == 0
    run = client.run("Pendulum-v1", [out], episodes=4, max_steps=30)
    assert run.players[0].policy_id in shown
    for row in client.episodes(run):
        assert row.returns[0] == pytest.approx(replayed(model, wrapped, row.seed, 30)[0], rel=1e-4)


def test_recurrent_and_plain_teams_meet(client):
    choice = EnvChoice(id="lanes", args={"max_turns": 25})
    env = games.make(choice, 1)
    side = env.spec.sides[0]
    spaces = Noise(to_gymnasium(side.observation_space), to_gymnasium(side.action_space))
    models = [
        build(RecurrentPPO, "MlpLstmPolicy", spaces, lstm_hidden_size=8),
        build(PPO, "MlpPolicy", spaces),
    ]
    run = client.run("lanes", models, episodes=4, actions="greedy", env_args=choice.args)

    def choose(model, seat, states):
        seen = torch.tensor(env.frame.observation[0, seat])[None].float()
        if isinstance(model, RecurrentPPO):
            state = states.get(seat, (torch.zeros(1, 1, 8),) * 2)
            heads, states[seat] = model.policy.get_distribution(seen, state, torch.zeros(1))
        else:
            heads = model.policy.get_distribution(seen)
        parts = heads.distribution if isinstance(heads.distribution, list) else [heads.distribution]
        masks = np.split(env.frame.mask[0, seat], side.action_space.choices.cumsum()[:-1])
        return [
            np.where(m, p.logits[0], -np.inf).argmax() for p, m in zip(parts, masks, strict=True)
        ]

    rows, slot = client.episodes(run), np.zeros(1, np.int64)
    for row in rows:
        env.reset(slot, np.uint32([row.seed]))
        states, totals = {}, np.zeros(len(env.spec.seat_sides))
        actions = np.zeros((1, len(totals), side.action_space.size), env.spec.action_row[1])
        while env.frame.status[0] == RUNNING:
            for seat in np.flatnonzero(env.frame.acting[0]):
                model = models[row.sides.index(env.spec.seat_sides[seat])]
                with torch.no_grad():
                    actions[0, seat] = choose(model, seat, states)
            env.step(slot, actions)
            totals += env.frame.reward[0]
        expected = [totals[list(env.spec.sides[index].seats)].mean() for index in row.sides]
        assert row.returns == pytest.approx(expected)
    assert len({tuple(row.returns) for row in rows}) > 1


@pytest.mark.slow
def test_atari_as_the_zoo_lays_it_out(client, tmp_path):
    gym.register_envs(pytest.importorskip("ale_py"))
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    def make():
        game = gym.make("SpaceInvadersNoFrameskip-v4")
        return AtariWrapper(game, clip_reward=False, terminal_on_life_loss=False)

    wrapped = VecFrameStack(DummyVecEnv([make]), 4)
    model = build(PPO, "CnnPolicy", wrapped, features_extractor_kwargs={"features_dim": 32})
    with torch.no_grad():
        model.policy.action_net.weight *= 30
    model.save(tmp_path / "model.zip")
    with pytest.raises(ScrimmageError, match=r"wrap=.atari.*frame_stack=4"):
        client.run("SpaceInvadersNoFrameskip-v4", [tmp_path / "model.zip"])
    wrapper = f"{AtariWrapper.__module__}.AtariWrapper: {{terminal_on_life_loss: false}}"
    (tmp_path / "config.yml").write_text(f"env_wrapper: [{wrapper}]\nframe_stack: 4")
    rows = client.episodes(
        client.run("SpaceInvadersNoFrameskip-v4", [tmp_path / "model.zip"], episodes=2)
    )
    for row in rows:
        assert (row.returns[0], row.length) == replayed(model, wrapped, row.seed, 10_000)
    assert any(row.returns[0] for row in rows)


def test_a_module_and_its_state_dict_play_alike(cli, client, tmp_path):
    torch.manual_seed(0)
    actor = mlp(4, 16, 2, activation=torch.nn.ReLU)
    agent = torch.nn.ModuleDict({"critic": mlp(4, 16, 1), "actor": actor})
    torch.save(agent.state_dict(), path := tmp_path / "agent.pt")
    refused = cli("run", "cartpole", path)
    assert (refused.exit_code, "--actor" in refused.stderr) == (2, True)
    flags = ("--actor", "actor", "--activation", "relu", "--actions", "sample", "--json")
    from_file = json.loads(cli("run", "cartpole", path, *flags).stdout)
    traced = client.upload(torch.nn.Sequential(torch.nn.Flatten(), actor), example=np.zeros(4))
    assert traced.algorithm == "ONNX"
    from_module = client.run("cartpole", [traced], actions="sample")
    assert client.episodes(from_module) == client.episodes(from_file["id"])


def test_nan_outputs_fail_the_run_by_name(cli, tmp_path):
    layers = [(np.zeros((2, 4)), np.full(2, 3e38)), ([[9, -9], [9, 9]], [0, 0])]
    (path := tmp_path / "diverged.safetensors").write_bytes(write_mlp(layers, "relu"))
    result = cli("run", "cartpole", path)
    assert result.exit_code == 1
    assert "NaN" in result.stderr
    assert "diverged.safetensors" in result.stderr


def test_a_maskable_checkpoint_needs_masks_unless_the_user_insists(cli, tmp_path):
    build(MaskablePPO, "MlpPolicy", gym.make("CartPole-v1")).save(path := tmp_path / "m.zip")
    refused = cli("run", "cartpole", path)
    assert (refused.exit_code, "--allow-unmasked" in refused.stderr) == (2, True)
    assert cli("run", "cartpole", path, "--allow-unmasked").exit_code == 0


def test_doubts_about_a_checkpoint_reach_runs_and_rankings(cli, client, tmp_path):
    normalized = VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")]))
    for index in range(2):
        model = DQN("MlpPolicy", normalized, buffer_size=8, seed=index)
        model.save(tmp_path / f"model_{index}.zip")
    printed = cli("run", "cartpole", tmp_path / "model_0.zip", "--episodes", 4).stdout
    assert "model_0.zip: Its zip does not show whether" in " ".join(printed.split())
    (tmp_path / "config.yml").write_text("normalize: false")
    assert client.run("cartpole", [tmp_path / "model_0.zip"], episodes=4).warnings == []
    (tmp_path / "config.yml").unlink()
    normalized.save(tmp_path / "vecnormalize.pkl")
    warning = client.rank("cartpole", tmp_path, max_games=40).warnings[0]
    assert "model_0.zip, " in warning
    assert "model_1.zip: Its VecNormalize statistics are shared" in warning


def test_a_refusal_names_the_file_and_its_cause(cli, tmp_path):
    (path := tmp_path / "model_000100.pt").write_bytes(saved(mlp(4, 2)))
    result = cli("policies", "show", path)
    assert result.exit_code == 2
    assert f"{path}: This checkpoint is a whole pickled object" in result.stderr
