"""What a file cannot tell is asked for. Once it is given, the score is that of a plain loop."""

import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from torch import nn

from scrimmage.checkpoints import write_mlp
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.policy.checkpoints.models import (
    CHOICE,
    TORQUE,
    VECTOR,
    Served,
    exported,
    mlp,
    read,
    saved,
)

pytestmark = pytest.mark.filterwarnings("ignore")

SEEN = np.random.default_rng(0).normal(0, 3, (50, 5)).astype(np.float32)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_plays_as(client, run, env_id, act):
    """Gymnasium, stepped with `act`, gives each of the run's episodes the same return."""
    env = gym.make(env_id)
    for row in client.episodes(run):
        seen, _ = env.reset(seed=row.seed)
        total = 0
        ended = False
        while not ended:
            seen, reward, *ends, _ = env.step(act(torch.tensor(seen).float()).numpy())
            total += reward
            ended = any(ends)
        assert row.returns[0] == pytest.approx(total, rel=1e-3)


def test_max_action_is_asked_for_and_then_applied(client, cli, tmp_path):
    trunk = nn.Linear(3, 8)
    head = nn.Linear(8, 1)
    tensors = trunk.state_dict(prefix="actor.preprocess.model.model.0.")
    torch.save(
        tensors | head.state_dict(prefix="actor.last.model.0."), path := tmp_path / "td3.pth"
    )
    for options in ({}, {"squash": "rescale"}, {"last_activation": "tanh", "squash": "rescale"}):
        with pytest.raises(ScrimmageError, match="max_action=X") as request:
            client.run("Pendulum-v1", path, activation="relu", **options)
        assert request.value.option == "max_action"
    flags = "--activation", "relu", "--max-action", 2, "-n", 2, "--json"
    run = json.loads(cli("run", "Pendulum-v1", path, *flags).stdout)["id"]

    def tianshou(seen):
        return 2 * (2 * head(trunk(seen).relu()).tanh()).clamp(-1, 1)

    assert_plays_as(client, run, "Pendulum-v1", tianshou)


def test_max_action_does_not_imply_rescaling_for_other_trainers():
    net = mlp(5, 8, 2)
    data = saved(net.state_dict())
    wide = gym.spaces.Box(-3, 3, (2,))
    with pytest.raises(ScrimmageError, match="squash="):
        Served(data, VECTOR, wide, activation="tanh", max_action=3)
    written = write_mlp([(x.weight.numpy(), x.bias.numpy()) for x in net[::2]], max_action=3)
    for source in (data, written):
        served = Served(source, VECTOR, wide, activation="tanh", max_action=3, squash="clip")
        expected = 3 * net(torch.tensor(SEEN)).tanh()
        np.testing.assert_allclose(served.greedy(SEEN), expected, atol=1e-5)
    with pytest.raises(ScrimmageError, match="max_action=X` does not apply"):
        read(exported(net), max_action=3)


@pytest.mark.parametrize("name", ["y", "actions", "mean"])
@pytest.mark.parametrize("bound", [1, 2])
def test_a_graph_of_unbounded_means_is_not_clipped_unasked(name, bound):
    net = mlp(5, 8, 2)
    space = gym.spaces.Box(-bound, bound, (2,))
    data = exported(net, outputs=[name])
    for source in (data, read(data)[1]):
        with pytest.raises(ScrimmageError, match="squash="):
            Served(source, VECTOR, space)
        actions = Served(source, VECTOR, space, squash="tanh").greedy(SEEN)
        np.testing.assert_allclose(actions, bound * net(torch.tensor(SEEN)).tanh(), atol=1e-5)


def test_the_noise_of_an_unknown_trainer_does_not_imply_clipping():
    data = saved(mlp(5, 2).state_dict() | {"log_std": torch.zeros(2)})
    with pytest.raises(ScrimmageError, match="squash="):
        Served(data, VECTOR, TORQUE)


def test_mujoco_charges_for_the_actions_that_rsl_rl_does_not_clip(client):
    actor = nn.Linear(8, 2)
    actor.weight.zero_()
    actor.bias.fill_(30)
    data = saved({"model_state_dict": actor.state_dict(prefix="actor.0.") | {"std": torch.ones(2)}})
    run = client.run("Swimmer-v5", data, episodes=1)
    assert run.players[0].mean_return < -100
    assert_plays_as(client, run, "Swimmer-v5", actor)


def test_outputs_that_may_be_values_are_not_sampled_unasked(client):
    net = mlp(18, 9)

    def returns(source, **options):
        run = client.run("tictactoe", [source, "random"], episodes=40, **options)
        return [row.returns for row in client.episodes(run)]

    unnamed = saved(net.state_dict())
    graph = exported(net, {"board": torch.ones(2, 18)}, ["y"])
    for source in (unnamed, saved(net.state_dict(prefix="policy_net.")), graph, net):
        with pytest.raises(ScrimmageError, match=r'head="logits".*head="values"'):
            returns(source)
    greedy = returns(unnamed, actions="greedy")
    assert returns(saved(net.state_dict(prefix="q_net."))) == greedy
    assert returns(unnamed, head="values") == returns(read(unnamed)[1], head="values") == greedy
    sampled = returns(unnamed, head="logits")
    assert returns(saved(net.state_dict(prefix="actor."))) == sampled != greedy


@pytest.mark.parametrize("head", [None, "logits"])
def test_outputs_that_are_sampled_on_request_are_said_to_be_taken_as_logits(head, client):
    source = saved(mlp(4, 2).state_dict())
    run = client.run("cartpole", [source], episodes=2, actions="sample", head=head)
    assert any("sampled as logits" in warning for warning in run.warnings) == (head is None)


@pytest.mark.parametrize("actor", [None, "model.model.model"])
@pytest.mark.parametrize("head", ["Q", "V", "advantage", "last"])
def test_a_head_that_cannot_be_read_is_not_dropped(head, actor):
    trunk = mlp(5, 4).state_dict(prefix="model.model.model.")
    noisy = {f"model.{head}.model.0.{role}": torch.ones(4, 4) for role in ("mu_W", "sigma_W")}
    with pytest.raises(ScrimmageError, match="mu_W"):
        read(saved(trunk | noisy), actor=actor)


def test_a_trunk_is_not_taken_for_the_whole_actor():
    trunk = mlp(5, 4).state_dict(prefix="policy.net.")
    with pytest.raises(ScrimmageError, match=r"actor=PREFIX.*policy\.mean_layer"):
        read(saved(trunk | mlp(4, 4).state_dict(prefix="policy.mean_layer.")))
    Served(saved(trunk | mlp(5, 4, 1).state_dict(prefix="value.net.")), VECTOR, CHOICE)


def test_cleanrl_continuous_ppo_needs_its_statistics(tmp_path):
    mean = mlp(5, 8, 2)
    data = saved(mean.state_dict(prefix="actor_mean.") | {"actor_logstd": torch.zeros(1, 2)})
    for options in ({}, {"actor": "actor_mean"}):
        with pytest.raises(ScrimmageError, match=r"CleanRL.*obs_rms.*allow_unnormalized=True"):
            read(data, activation="tanh", **options)
    statistics = RunningMeanStd(shape=(5,))
    statistics.update(SEEN[:5] / 9)
    (path := tmp_path / "obs_rms.pkl").write_bytes(pickle.dumps(statistics))
    served = Served(data, VECTOR, TORQUE, activation="tanh", vecnormalize=path)
    scaled = ((SEEN - statistics.mean) / np.sqrt(statistics.var + 1e-8)).clip(-10, 10)
    expected = mean(torch.tensor(scaled).float()).numpy().clip(TORQUE.low, TORQUE.high)
    np.testing.assert_allclose(served.greedy(SEEN), expected, atol=1e-5)
    assert not served.info.notes


def test_a_comparison_takes_the_latest_actor_or_names_both_files(client, tmp_path):
    def save(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            torch.save(mlp(4, 2).state_dict(), tmp_path / name)

    def compare():
        return client.compare(f"{tmp_path}/{{algo}}", env="cartpole", normalize="none", episodes=1)

    save("dated/agent_ep100_20240102.pth", "dated/agent_ep900_20240101.pth")
    save("short/dqn_500k.pth", "short/dqn_1M.pth")
    save("twins/actor_5.pth", "twins/actor_10.pth", "twins/critic_5.pth", "twins/critic_10.pth")
    assert {(s.policy.rpartition("/")[2], s.step) for s in compare().scores} == {
        ("agent_ep900_20240101.pth", 900),
        ("dqn_1M.pth", 1_000_000),
        ("actor_10.pth", 10),
    }
    save("twins/judge_10.pth")
    with pytest.raises(ScrimmageError, match=r"actor_10\.pth and .*judge_10\.pth"):
        compare()
