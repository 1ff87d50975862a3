"""ONNX graphs from attention layers and from ML-Agents, and graphs in a GPU's policy worker."""

import io
import threading

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import scrimmage
from scrimmage.services.policy.engines import devices, threaded
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.graph_engine import GraphEngine
from tests.services.policy.checkpoints.models import (
    CHOICE,
    TORQUE,
    VECTOR,
    Served,
    exported,
    fit,
    mlp,
    read,
)

pytestmark = pytest.mark.filterwarnings("ignore")

OBSERVATIONS = np.random.default_rng(0).normal(0, 3, (50, 5)).astype(np.float32)
BATCH = torch.from_numpy(OBSERVATIONS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("batch_first", [True, False])
def test_a_stock_transformer_encoder(batch_first):
    class Attending(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Linear(1, 8)
            layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=batch_first)
            self.encoder = nn.TransformerEncoder(layer, 2)
            self.head = nn.Linear(40, 4)

        def forward(self, observations):
            tokens = self.embed(observations[..., None])
            if batch_first:
                return self.head(self.encoder(tokens).flatten(1))
            return self.head(self.encoder(tokens.transpose(0, 1)).transpose(0, 1).flatten(1))

    module = Attending()
    chosen = Served(module, VECTOR, CHOICE, example=OBSERVATIONS[0]).greedy(OBSERVATIONS)
    np.testing.assert_array_equal(chosen, module.eval()(BATCH).argmax(1))
    assert len(set(chosen)) > 1
    assert torch.backends.mha.get_fastpath_enabled()


class UnityActor(nn.Module):
    """It has the inputs and outputs of the actor that ML-Agents exports, with their names."""

    def __init__(self, kinds, recurrent=False):
        super().__init__()
        self.kinds = kinds
        self.recurrent = recurrent
        self.body = mlp(5, 8, 4)

    def forward(self, observations, masks, memory):
        scores = 9 * self.body(observations)
        if self.recurrent:
            scores = scores + memory[:, 0]
        outputs = [torch.tensor([3.0]), torch.tensor([4.0 * self.recurrent])]
        if "continuous" in self.kinds:
            sampled = scores + torch.randn_like(scores)
            outputs += [sampled.clamp(-3, 3) / 3, torch.tensor([4.0]), scores.clamp(-3, 3) / 3]
        if "discrete" in self.kinds:
            chances = (scores * masks - 1e8 * (1 - masks)).softmax(1)
            outputs += [chances.multinomial(1), torch.tensor([4.0]), chances.argmax(1, True)]
        return (*outputs, scores[:, None] / 2) if self.recurrent else tuple(outputs)

    def graph(self):
        inputs = ["obs_0", "action_masks", "recurrent_in"]
        outputs = ["version_number", "memory_size"]
        for kind in self.kinds:
            outputs += [f"{kind}_actions", f"{kind}_action_output_shape"]
            outputs += [f"deterministic_{kind}_actions"]
        buffer = io.BytesIO()
        torch.onnx.export(
            self,
            (torch.zeros(1, 5), torch.ones(1, 4), torch.zeros(1, 1, 4 * self.recurrent)),
            buffer,
            dynamo=False,
            opset_version=9,
            input_names=inputs,
            output_names=outputs + ["recurrent_out"] * self.recurrent,
            dynamic_axes={name: {0: "batch"} for name in (*inputs, outputs[2])},
        )
        return buffer.getvalue()


def test_ml_agents_discrete_actions_follow_the_masks():
    actor = UnityActor(["discrete"])
    masks = np.random.default_rng(0).random((50, 4)) < 0.6
    masks[:, 0] = True
    served = Served(actor.graph(), VECTOR, CHOICE)
    expected = actor(BATCH, torch.tensor(masks).float(), None)[-1][:, 0]
    np.testing.assert_array_equal(served.greedy(OBSERVATIONS, masks), expected)
    assert "deterministic" in served.info.notes[0]
    fit(served.info, VECTOR, CHOICE, masked=False)
    assert read(served.stored)[0].id == served.info.id


def test_ml_agents_continuous_actions_with_memory():
    actor = UnityActor(["continuous"], recurrent=True)
    served = Served(actor.graph(), VECTOR, spaces.Box(-1, 1, (4,)))
    memory = torch.zeros(1, 1, 4)
    for observation in BATCH[:5]:
        *_, expected, memory = actor(observation[None], None, memory)
        np.testing.assert_allclose(served.step(observation.numpy()), expected[0], atol=1e-5)
    with pytest.raises(ScrimmageError, match="squash="):
        fit(served.info, VECTOR, spaces.Box(-2, 2, (4,)))


def test_ml_agents_mixed_actions_are_refused():
    with pytest.raises(ScrimmageError, match="both continuous and discrete"):
        read(UnityActor(["continuous", "discrete"]).graph())


def test_a_gpu_worker_runs_a_graph_on_every_core_with_the_same_bits(monkeypatch):
    served = Served(exported(mlp(5, 64, 2), outputs=["out"]), VECTOR, TORQUE, squash="tanh")
    expected = served.greedy(OBSERVATIONS)
    passes = []
    forward = GraphEngine.forward

    def recorded(engine, inputs, memory):
        passes.append((threading.get_ident(), len(inputs[0])))
        return forward(engine, inputs, memory)

    monkeypatch.setattr(devices, "cores", lambda: 3)
    monkeypatch.setattr(threaded, "LEAST_SECONDS", 1e-12)
    served.network = devices.load_network(served.stored, "cuda")
    served.greedy(OBSERVATIONS)  # The first pass measures what a row costs.
    monkeypatch.setattr(GraphEngine, "forward", recorded)
    np.testing.assert_array_equal(served.greedy(OBSERVATIONS), expected)
    assert sorted(rows for _, rows in passes) == [16, 17, 17]
    assert len({thread for thread, _ in passes}) > 1


@pytest.mark.slow
def test_beside_a_gpu_worker_small_graphs_run_in_the_env_workers(tmp_path):
    module = mlp(4, 8, 2)
    graph = exported(module, {"observation": torch.ones(2, 4)})
    with scrimmage.connect(data=tmp_path, device="torch-cpu", workers=2) as client:
        runs = [client.run("cartpole", policy, episodes=20) for policy in (graph, module)]
    assert [run.inference for run in runs] == ["local", "bus"]
    assert runs[0].players[0].mean_return == runs[1].players[0].mean_return
