"""State dicts, ONNX graphs, live modules and our own file, against torch."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from torch import nn

from scrimmage.checkpoints import write_mlp
from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.policy.checkpoints.models import (
    CHOICE,
    TORQUE,
    VECTOR,
    Noise,
    Served,
    build,
    exported,
    fit,
    mlp,
    read,
    saved,
)

pytestmark = pytest.mark.filterwarnings("ignore")

OBSERVATIONS = np.random.default_rng(0).normal(0, 3, (50, 5)).astype(np.float32)
BATCH = torch.from_numpy(OBSERVATIONS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def assert_chooses_alike(source, logits, **options):
    chosen = Served(source, VECTOR, CHOICE, **options).greedy(OBSERVATIONS)
    np.testing.assert_array_equal(chosen, logits.argmax(1))
    assert len(set(chosen)) > 1


class Agent(nn.Module):
    """Laid out as CleanRL's are."""

    def __init__(self):
        super().__init__()
        self.critic, self.actor = mlp(5, 8, 8, 1), mlp(5, 8, 8, 4)


@pytest.mark.parametrize(
    "save",
    [
        saved,
        safetensors.torch.save,
        lambda tensors: saved(tensors, _use_new_zipfile_serialization=False),
        lambda tensors: saved({name: t.double() for name, t in tensors.items()}),
        lambda tensors: saved(
            {name: nn.Parameter(t.t().contiguous().t()) for name, t in tensors.items()}
        ),
    ],
)
def test_a_state_dict(save):
    agent = Agent()
    data = save(agent.state_dict())
    assert_chooses_alike(data, agent.actor(BATCH), actor="actor", activation="tanh")


@pytest.mark.parametrize("save", [saved, safetensors.torch.save])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_and_more_than_ten_layers(save, dtype):
    deep = mlp(5, *[32] * 6, 4, activation=nn.SELU)
    for layer in deep[::2]:
        layer.weight *= 2
    data = save(deep.to(dtype).state_dict())
    assert_chooses_alike(data, deep.float()(BATCH), activation="selu")


def test_what_a_state_dict_cannot_say_is_asked_for():
    data = saved(Agent().state_dict())
    with pytest.raises(ScrimmageError, match=r"actor=.*critic \(5-8-8-1\), actor \(5-8-8-4\)"):
        read(data)
    with pytest.raises(ScrimmageError, match="activation="):
        read(data, actor="actor")
    with pytest.raises(ScrimmageError, match="Did you mean 'actor'"):
        read(data, actor="acter")
    info, _ = read(saved(mlp(5, 8, 2).state_dict()), activation="tanh")
    with pytest.raises(ScrimmageError, match="squash="):
        fit(info, VECTOR, TORQUE)


def test_a_trunk_and_a_head_inside_a_training_checkpoint():
    net = nn.ModuleDict(
        {"trunk": mlp(5, 8, 8, activation=nn.ReLU), "pi": nn.Linear(8, 4), "v": nn.Linear(8, 1)}
    )
    net["pi"].weight *= 10
    optimizer = torch.optim.Adam(net.parameters())
    data = saved({"model": net.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3})
    logits = net["pi"](net["trunk"](BATCH).relu())
    assert_chooses_alike(data, logits, actor="model.trunk,model.pi", activation="relu")


def test_cleanrl_continuous_actors():
    mean = mlp(5, 8, 2)
    ppo = {f"actor_mean.{k}": t for k, t in mean.state_dict().items()}
    served = Served(
        saved(ppo | {"actor_logstd": torch.tensor([[-3.0, -2.0]])}),
        VECTOR,
        spaces.Box(-9, 9, (2,)),
        activation="tanh",
        allow_unnormalized=True,
    )
    sample = served.sample(OBSERVATIONS[0], 4000)
    np.testing.assert_allclose(sample.mean(0), mean(BATCH[0]), atol=0.01)
    np.testing.assert_allclose(sample.std(0), np.exp([-3, -2]), rtol=0.05)

    scale, bias = torch.tensor([2, 2.5]), torch.tensor([0, 2.5])
    actor = nn.ModuleDict(
        {"fc1": nn.Linear(5, 8), "fc2": nn.Linear(8, 8), "fc_mean": nn.Linear(8, 2)}
    )
    td3 = {"action_scale": scale, "action_bias": bias} | actor.state_dict()
    sac = td3 | nn.ModuleDict({"fc_logstd": nn.Linear(8, 2)}).state_dict()
    expected = actor.fc_mean(actor.fc2(actor.fc1(BATCH).relu()).relu()).tanh() * scale + bias
    for thing, prefix in ((sac, None), ((td3, mlp(7, 8, 1).state_dict()), "0")):
        served = Served(saved(thing), VECTOR, TORQUE, actor=prefix, activation="relu")
        np.testing.assert_allclose(served.greedy(OBSERVATIONS), expected, atol=1e-5)
    with pytest.raises(ScrimmageError, match="trained on actions"):
        fit(served.info, VECTOR, spaces.Box(-1, 1, (2,)))


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_cleanrl_c51_takes_the_best_expected_return(device):
    net, atoms = mlp(5, 8, 4 * 11, activation=nn.ReLU), torch.linspace(-9, 9, 11)
    tensors = {"atoms": atoms} | net.state_dict(prefix="network.")
    data = saved({"model_weights": tensors, "args": {"n_atoms": 11}})
    values = net(BATCH).view(-1, 4, 11).softmax(2) @ atoms
    assert_chooses_alike(data, values, device=device, activation="relu")


def test_a_state_dict_with_more_than_linear_layers_is_refused():
    net = nn.Sequential(nn.Linear(5, 8), nn.LayerNorm(8), nn.Tanh(), nn.Linear(8, 4))
    with pytest.raises(ScrimmageError, match=r"layer norm \(1\).*loader="):
        read(saved(net.state_dict()), activation="tanh")
    assert_chooses_alike(net, net(BATCH), example=OBSERVATIONS[0])


@pytest.mark.parametrize("between", [nn.LayerNorm(8), nn.LSTM(8, 8), nn.GRUCell(8, 8)])
def test_a_layer_between_the_chosen_ones_is_not_skipped(between):
    parts = {"fc": nn.Linear(5, 8), "pi": nn.Linear(8, 4), "critic_norm": nn.LayerNorm(8)}
    options = {"actor": "actor_critic.fc,actor_critic.pi", "activation": "tanh"}
    read(saved({"actor_critic": nn.ModuleDict(parts).state_dict()}), **options)
    data = saved({"actor_critic": nn.ModuleDict(parts | {"core": between}).state_dict()})
    with pytest.raises(ScrimmageError, match=r"actor_critic\.core"):
        read(data, **options)


@pytest.mark.parametrize(
    "statistics",
    [
        {"obs_mean": torch.ones(5)},
        {"state_mean": np.ones(5)},
        {"obs_rms": SimpleNamespace(mean=np.ones(5))},
        {"normalizer": {"mean": [0.5] * 5}},
    ],
)
def test_statistics_saved_with_a_state_dict_are_not_dropped_unasked(statistics):
    harmless = {"model": mlp(5, 4).state_dict(), "obs_shape": (5,), "reward_rms": np.ones(2)}
    assert not read(saved(harmless))[0].notes
    with pytest.raises(ScrimmageError, match=f"{next(iter(statistics))}.*allow_unnormalized=True"):
        read(saved(harmless | statistics))
    assert read(saved(harmless | statistics), actor="model", allow_unnormalized=True)[0].notes


class AsDocumented(nn.Module):
    """Stable-Baselines3's guide exports actions, values and log-probabilities, for one row."""

    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, observation):
        return self.policy(observation, deterministic=True)


@pytest.mark.parametrize("actions", [CHOICE, TORQUE, spaces.MultiBinary(3)])
def test_onnx_as_stable_baselines3_exports_it(actions):
    model = build(PPO, "MlpPolicy", Noise(VECTOR, actions))
    served = Served(exported(AsDocumented(model.policy), outputs=[], batch=1), VECTOR, actions)
    expected = model.predict(OBSERVATIONS, deterministic=True)[0]
    np.testing.assert_allclose(served.greedy(OBSERVATIONS), expected, atol=1e-5)
    assert (served.sample(OBSERVATIONS[0], 50) == served.greedy(OBSERVATIONS[:1])).all()


def test_onnx_that_ends_in_a_sigmoid_gives_probabilities():
    net = nn.Sequential(mlp(5, 8, 3), nn.Sigmoid())
    served = Served(exported(net, outputs=["y"]), VECTOR, spaces.MultiBinary(3))
    np.testing.assert_array_equal(served.greedy(OBSERVATIONS), net(BATCH) > 0.5)


@pytest.mark.parametrize("batch", [None, 1, 8])
def test_onnx_with_a_free_or_fixed_batch(batch):
    net = mlp(5, 8, 4)
    assert_chooses_alike(exported(net, batch=batch), net(BATCH))


def test_onnx_probabilities_are_sampled_as_such_within_the_mask():
    net = nn.Sequential(mlp(5, 8, 4), nn.Softmax(1))
    mask = np.array([True, False, True, True])
    sample = Served(exported(net, outputs=["y"]), VECTOR, CHOICE).sample(
        OBSERVATIONS[0], 20000, mask
    )
    expected = net(BATCH)[0].numpy() * mask
    np.testing.assert_allclose(
        np.bincount(sample[:, 0]) / 20000, expected / expected.sum(), atol=0.015
    )


class Finished(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = mlp(5, 8, 4)

    def forward(self, observation, mask=None):
        logits = self.net(observation)
        return (logits if mask is None else logits.masked_fill(~mask, -torch.inf)).argmax(1)


def test_onnx_that_gives_finished_actions_needs_the_mask_as_an_input():
    net = Finished()
    masks = np.random.default_rng(1).random((50, 4)) < 0.5
    masks[:, 3] = True
    inputs = {"observation": BATCH, "action_mask": torch.from_numpy(masks)}
    served = Served(exported(net, inputs, ["action"]), VECTOR, CHOICE)
    np.testing.assert_array_equal(served.greedy(OBSERVATIONS, masks), net(*inputs.values()))
    assert not served.info.can_sample
    with pytest.raises(ScrimmageError, match="no mask can restrict"):
        fit(read(exported(net, outputs=["action"]))[0], VECTOR, CHOICE, masked=True)


def test_onnx_that_ends_in_tanh_is_not_guessed_at():
    net = nn.Sequential(mlp(5, 8, 2), nn.Tanh())
    data = exported(net, outputs=["actions"])
    fit(read(data)[0], VECTOR, spaces.Box(-1, 1, (2,)))
    with pytest.raises(ScrimmageError, match="squash="):
        fit(read(data)[0], VECTOR, TORQUE)
    actions = Served(data, VECTOR, TORQUE, squash="rescale").greedy(OBSERVATIONS)
    np.testing.assert_allclose(actions, net(BATCH).numpy() * [2, 2.5] + [0, 2.5], atol=1e-5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda graph: setattr(graph.node[0], "domain", "my.ops"), "custom operator my.ops.Gemm"),
        (lambda graph: setattr(graph.node[1], "op_type", "RandomNormalLike"), "random numbers"),
        (lambda graph: setattr(graph.node[1], "op_type", "Nonsense"), "Nonsense"),
        (
            lambda graph: graph.initializer[0].external_data.add(key="location", value="w"),
            "external",
        ),
        (lambda graph: setattr(graph.initializer[1], "raw_data", b"\xff" * 32), "NaN weights"),
    ],
)
def test_onnx_that_is_refused(spoil, cause):
    model = onnx.load_model_from_string(exported(mlp(5, 8, 4)))
    spoil(model.graph)
    with pytest.raises(ScrimmageError, match=cause):
        read(model.SerializeToString())


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(5, 6, num_layers=2), nn.Linear(6, 2)

    def forward(self, observation, state):
        hidden, state = self.lstm(observation[None], state)
        return torch.distributions.Normal(self.head(hidden[0]), 0.1), state


class Puffer(nn.Module):
    """The calling convention of PufferLib's LSTMWrapper."""

    def __init__(self):
        super().__init__()
        self.lstm, self.cell, self.head = nn.LSTM(5, 6), nn.LSTMCell(5, 6), nn.Linear(6, 2)

    def forward_eval(self, observation, state):
        held = None if state["lstm_h"] is None else (state["lstm_h"], state["lstm_c"])
        state["lstm_h"], state["lstm_c"] = self.cell(observation, held)
        return self.head(state["lstm_h"]), state["lstm_h"].sum(1)


class EarlierPuffer(nn.Module):
    """As PufferLib 2's RecurrentPolicy: a wrapper that samples, around the policy."""

    def __init__(self, policy):
        super().__init__()
        self.policy, self.lstm = policy, policy.lstm

    def get_action_and_value(self, observation, state):
        normal, state = self.policy(observation, state)
        return normal.sample(), state


def test_recurrent_modules_carry_their_state():
    box = spaces.Box(-9, 9, (2,))
    options = {"example": OBSERVATIONS[0], "squash": "clip"}
    net, state = Recurrent(), (torch.zeros(2, 1, 6), torch.zeros(2, 1, 6))
    served = Served(net, VECTOR, box, state=state, **options)
    puffer, held = Puffer(), {"lstm_h": None, "lstm_c": None}
    served_puffer = Served(puffer, VECTOR, box, **options)
    served_earlier = Served(EarlierPuffer(net), VECTOR, box, **options)
    for row in BATCH[:10]:
        normal, state = net(row[None], state)
        np.testing.assert_allclose(served_earlier.step(row), normal.mean[0], atol=1e-5)
        np.testing.assert_allclose(served.step(row), normal.mean[0], atol=1e-5)
        expected = puffer.forward_eval(row[None], held)[0][0]
        np.testing.assert_allclose(served_puffer.step(row), expected, atol=1e-5)
    assert served.sample(OBSERVATIONS[0], 2000).std(0) == pytest.approx([0.1, 0.1], rel=0.1)


def test_a_module_with_dict_observations_and_several_heads():
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = mlp(7, 8, 5)

        def forward(self, seen):
            return self.net(torch.cat([seen["b"], seen["a"]], 1)).split([2, 3], 1), None

    space = spaces.Dict({"a": VECTOR, "b": spaces.Box(-9, 9, (2,))}, seed=0)
    net = Heads()
    served = Served(net, space, spaces.MultiDiscrete([2, 3]), example=space.sample())
    for seen in (space.sample() for _ in range(10)):
        heads, _ = net({key: torch.from_numpy(part)[None] for key, part in seen.items()})
        assert served.step(seen).tolist() == [int(head.argmax()) for head in heads]


def test_a_plain_sequential_needs_no_example_and_becomes_layers():
    net = mlp(5, 8, 4, activation=nn.ELU)
    assert_chooses_alike(net, net(BATCH))
    assert read(net)[0].layers == ("linear 5 -> 8", "elu", "linear 8 -> 4")
    with pytest.raises(ScrimmageError, match="example="):
        read(mlp(5, 8, 4, activation=lambda: nn.LeakyReLU(0.3)))


def test_a_module_that_a_trace_would_change_is_refused():
    class Branching(nn.Linear):
        def forward(self, x):
            return super().forward(x) * (1 if len(x) < 3 else -1)

    with pytest.raises(ScrimmageError, match="other outputs"):
        read(Branching(5, 4), example=OBSERVATIONS[0])
    with pytest.raises(ScrimmageError, match=r"agent\.actor"):
        read(Agent(), example=OBSERVATIONS[0])


def test_our_own_file_reads_back_the_same():
    net = mlp(5, 8, 4)
    written = write_mlp([(x.weight.numpy(), x.bias.numpy()) for x in net[::2]], "tanh", step=7)
    assert_chooses_alike(written, net(BATCH))
    for source in (written, exported(net)):
        info, stored = read(source)
        assert read(stored) == (info, stored)
        assert read(stored, frame_stack=5)[0].id != info.id
    assert read(written)[0].step == 7
