"""What a network's outputs are taken to be, in both engines."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from gymnasium import spaces
from torch import nn

from scrimmage.checkpoints import write_mlp
from scrimmage.services.policy.engines import devices, torch_engine
from scrimmage.shared.contracts.environments.gym_spaces import from_gymnasium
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

DISCRETE = {
    "discrete": CHOICE,
    "offset": spaces.Discrete(3, start=-1),
    "multi": spaces.MultiDiscrete([2, 4, 3], start=[0, 5, -1]),
    "binary": spaces.MultiBinary(3),
    "tuple": spaces.Tuple([CHOICE, spaces.Discrete(2)]),
}
SEEN = np.random.default_rng(0).normal(size=(50, 5)).astype(np.float32)


def both_engines(outputs, space, masks=None, keys=None, **described):
    """Each engine's actions and overrides, or its error, for a network that gives `outputs`."""
    width = outputs.shape[1]
    stored = write_mlp([(np.eye(width), np.zeros(width))], **described)
    inputs, results = from_gymnasium(spaces.Box(-99, 99, (width,))), []
    for device in ("cpu", "torch-cpu"):
        network, overrides = devices.load_network(stored, device), np.zeros(len(outputs), bool)
        try:
            actions, _ = network.act(
                inputs, space, np.float32(outputs), masks, keys, None, overrides
            )
            results.append((actions.round(4).tolist(), overrides.tolist()))
        except ScrimmageError as error:
            results.append(error.code)
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize("head", ["auto", "logits", "probabilities", "values", "actions"])
@pytest.mark.parametrize("name", DISCRETE)
def test_every_discrete_head_and_space_is_alike_in_both_engines(name, head):
    space, rng = from_gymnasium(DISCRETE[name]), np.random.default_rng(0)
    scores = rng.random((40, space.mask_size))
    firsts = np.cumsum(space.choices) - space.choices

    def best(values):
        return np.stack([part.argmax(1) for part in np.split(values, firsts[1:], 1)], 1)

    masks, free = rng.random(scores.shape) < 0.6, best(scores)
    masks[:, firsts] = True
    low, keys = space.bounds[0], rng.integers(2**32, size=40, dtype=np.uint64)
    outputs = free + low if head == "actions" else scores
    assert both_engines(outputs, space, output=head)[0] == (free + low).tolist()
    sampled = both_engines(outputs, space, keys=keys, output=head)[0]
    assert (sampled == (free + low).tolist()) == (head in ("values", "actions"))
    masked = both_engines(outputs, space, masks, output=head)
    if head == "actions":
        assert masked == both_engines(outputs + 0.5, space, output=head) == "illegal_action"
        assert both_engines(outputs + 9, space, masks, output=head) == "illegal_action"
    else:
        legal = best(scores * masks)
        assert masked == ((legal + low).tolist(), (legal != free).any(1).tolist())
        both_engines(outputs, space, masks, keys, output=head)
    if head == "probabilities":
        assert both_engines(outputs - 1, space, output=head) == "wrong_head"


@pytest.mark.parametrize("squash", ["clip", "tanh", "rescale", "none"])
@pytest.mark.parametrize("head", ["auto", "actions", "gaussian"])
def test_every_continuous_head_is_alike_in_both_engines(head, squash):
    outputs, space = SEEN[:, : 4 if head == "gaussian" else 2], from_gymnasium(TORQUE)
    means = np.tanh(outputs[:, :2]) if squash == "tanh" else outputs[:, :2]
    if squash in ("tanh", "rescale"):
        means = TORQUE.low + (means + 1) / 2 * (TORQUE.high - TORQUE.low)
    greedy, _ = both_engines(outputs, space, output=head, squash=squash)
    expected = means if squash == "none" else means.clip(TORQUE.low, TORQUE.high)
    np.testing.assert_allclose(greedy, expected, atol=2e-4)
    keys = np.arange(50, dtype=np.uint64)
    sampled, _ = both_engines(outputs, space, keys=keys, output=head, squash=squash)
    assert (sampled == greedy) == (head != "gaussian")


def test_a_state_dict_holds_no_softmax_and_no_last_tanh():
    scorer, mover = mlp(5, 8, 4), mlp(5, 8, 2)
    scorer[2].bias.data -= 5
    served = Served(
        saved(scorer.state_dict()), VECTOR, CHOICE, activation="tanh", head="probabilities"
    )
    chances = scorer(torch.tensor(SEEN)).softmax(1).detach().numpy()
    assert (served.greedy(SEEN) == chances.argmax(1)).all() and "Softmax" in served.info.notes[0]
    shares = np.bincount(served.sample(SEEN[0], 8000).ravel(), minlength=4) / 8000
    np.testing.assert_allclose(shares, chances[0], atol=0.02)
    options = {"activation": "tanh", "last_activation": "tanh", "squash": "clip"}
    served = Served(saved(mover.state_dict()), VECTOR, spaces.Box(-2, 2, (2,)), **options)
    expected = mover(torch.tensor(SEEN)).tanh().detach()
    np.testing.assert_allclose(served.greedy(SEEN), expected, atol=1e-5)


def test_a_head_that_does_not_fit_is_refused_with_its_cure():
    scorer = mlp(5, 4)
    scorer[0].bias.data -= 3
    with pytest.raises(ScrimmageError, match=r'numbers from -\d.*head="probabilities".*Leave'):
        read(exported(scorer), head="probabilities")
    with pytest.raises(ScrimmageError, match=r'Softmax, so `head="logits"`'):
        read(exported(nn.Sequential(scorer, nn.Softmax(1))), head="logits")
    with pytest.raises(ScrimmageError, match='pass `head="logits"`'):
        Served(saved(scorer.state_dict()), VECTOR, CHOICE, head="actions")
    with pytest.raises(ScrimmageError, match='pass `head="actions"`'):
        Served(saved(mlp(5, 2).state_dict()), VECTOR, TORQUE, head="values", squash="clip")


def test_an_onnx_model_is_joined_to_the_data_beside_it(tmp_path):
    module, path = mlp(5, 64, 4), tmp_path / "actor.onnx"
    model = onnx.load_model_from_string(exported(module))
    onnx.save(model, path, save_as_external_data=True, location="actor.onnx.data", size_threshold=0)
    expected = module(torch.tensor(SEEN)).argmax(1).numpy()
    assert (Served(path, VECTOR, CHOICE).greedy(SEEN) == expected).all()
    (tmp_path / "actor.onnx.data").unlink()
    with pytest.raises(ScrimmageError, match=r"actor\.onnx\.data.*Put it there"):
        read(path)


def test_a_gpu_that_cannot_run_a_kernel_is_refused_at_the_start(monkeypatch):
    def fail(device):
        raise RuntimeError("CUDA error: no kernel image is available\nSearch for it.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch_engine, "run_kernel", fail)
    with pytest.raises(ScrimmageError, match=r"no kernel image.*--device cpu"):
        devices.require_device("cuda")


@pytest.mark.slow
def test_only_a_fault_that_spoils_the_device_ends_the_worker():
    program = """
import torch
from scrimmage.services.policy.engines import torch_engine as engine
def fail(*_):
    raise RuntimeError("device-side assert triggered")
for engine.run_kernel in (engine.run_kernel, fail):
    try:
        with engine._exiting_if_spoiled(torch.device("cpu")):
            fail()
    except RuntimeError:
        print("went on", flush=True)
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (70, "went on\n")
    assert "device-side assert" in ended.stderr
