"""What `Network.act` promises, and which environments a policy fits."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from scipy import special, stats
from stable_baselines3 import DQN, PPO, SAC

from scrimmage.checkpoints import write_mlp
from scrimmage.services.policy.engines.devices import require_device
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.sampling import Sampler
from tests.services.policy.checkpoints.models import (
    CHOICE,
    MIXED,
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

DEVICES = ("cpu", "torch-cpu")
WIDE = spaces.Box(-50, 50, (3,))
BOARD = spaces.Box(0, 1, (6, 7, 2), np.int8)
COLUMNS = spaces.Discrete(7)


def batch(served, space, rows):
    space.seed(0)
    random = np.random.default_rng(0)
    observations = served.rows([space.sample() for _ in range(min(rows, 200))])
    observations = observations[random.integers(len(observations), size=rows)]
    states = np.zeros((rows, served.info.state_bytes), np.uint8)
    keys = random.integers(2**64, size=rows, dtype=np.uint64)
    return (
        observations,
        keys,
        served.network.act(*served.spaces, observations[::-1], None, keys, states)[1],
    )


@pytest.mark.parametrize(
    ("make", "space", "rows"),
    [
        (lambda env: saved(build(PPO, "MlpPolicy", env, net_arch=[300, 300])), VECTOR, 2100),
        (lambda env: saved(build(PPO, "MlpPolicy", env, use_sde=True)), VECTOR, 100),
        (lambda env: saved(build(SAC, "MultiInputPolicy", env)), MIXED, 40),
        (
            lambda env: saved(build(RecurrentPPO, "MlpLstmPolicy", env, lstm_hidden_size=11)),
            VECTOR,
            100,
        ),
        (
            lambda env: exported(mlp(5, 13, 3, activation=torch.nn.ELU), outputs=["actions"]),
            VECTOR,
            100,
        ),
    ],
)
def test_a_row_is_unchanged_by_its_batch(make, space, rows):
    served = Served(make(Noise(space, WIDE)), space, WIDE, squash="clip")
    observations, keys, states = batch(served, space, rows)
    whole = served.network.act(*served.spaces, observations, None, keys, states)
    for part in (*(slice(n, n + 1) for n in range(20)), slice(3, 10), slice(None, None, -1)):
        held = None if states is None else states[part]
        alone = served.network.act(
            *served.spaces, observations[part], None, keys[part].copy(), held
        )
        np.testing.assert_array_equal(alone[0], whole[0][part])
        np.testing.assert_array_equal(alone[1], None if states is None else whole[1][part])


@pytest.mark.parametrize("actions", [spaces.MultiDiscrete([3, 5]), spaces.MultiBinary(3), TORQUE])
def test_torch_draws_what_onnxruntime_draws(actions):
    data = saved(build(RecurrentPPO, "MlpLstmPolicy", Noise(VECTOR, actions), lstm_hidden_size=7))
    ours, theirs = (Served(data, VECTOR, actions, device) for device in DEVICES)
    observations, keys, states = batch(ours, VECTOR, 501)
    first, second = (
        s.network.act(*s.spaces, observations, None, keys, states) for s in (ours, theirs)
    )
    np.testing.assert_allclose(first[0], second[0], atol=1e-4)
    np.testing.assert_allclose(first[1].view("f4"), second[1].view("f4"), atol=1e-5)
    assert first[0].dtype == second[0].dtype == actions.dtype


def test_sampling_follows_the_softmax_of_the_legal_choices():
    logits, mask = np.float32([900, 3, -1, 0.5, 2, -4, 7]), np.array([0, 1, 1, 1, 1, 1, 0], bool)
    rows = 400_000
    sampler = Sampler(Space.discrete(7, start=-2))
    actions = sampler(
        np.tile(logits, (rows, 1)), np.tile(mask, (rows, 1)), np.arange(rows, dtype="u8")
    )
    counts = np.bincount(actions[:, 0] + 2, minlength=7)
    assert not counts[~mask].any()
    assert (
        stats.chisquare(counts[mask], special.softmax(logits[mask].astype(float)) * rows).pvalue
        > 1e-3
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_masks_hold_for_a_policy_that_never_saw_one(algorithm, device):
    served = Served(saved(build(algorithm, "MlpPolicy", Noise())), VECTOR, CHOICE, device)
    observations, keys, _ = batch(served, VECTOR, 500)
    masks = np.random.default_rng(0).random((500, 4)) < 0.3
    masks[np.arange(500), np.arange(500) % 4] = True
    padded = np.pad(observations, [(0, 0), (0, 3)]), np.pad(masks, [(0, 0), (0, 2)])
    for chance in (None, keys):
        actions, _ = served.network.act(*served.spaces, *padded, chance, None)
        assert np.take_along_axis(masks, actions, 1).all()
    masks[7] = False
    with pytest.raises(ScrimmageError, match="mask allows none"):
        served.network.act(*served.spaces, observations, masks, keys, None)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("actions", [spaces.Discrete(2), TORQUE])
def test_nan_outputs_are_an_error(actions, device):
    huge = write_mlp([(np.full((2, 5), 1e38), np.zeros(2)), ([[0, 1], [1, -1]], [0, 0])], "relu")
    served = Served(huge, VECTOR, actions, device)
    served.step(np.zeros(5))
    with pytest.raises(ScrimmageError, match="NaN"):
        served.step(np.full(5, 3))


@pytest.mark.parametrize(
    ("trained_on", "view"),
    [
        (BOARD, lambda board, mask: board),
        (spaces.Box(0, 1, (84,)), lambda board, mask: board.ravel()),
        (
            spaces.Dict({"observation": BOARD, "action_mask": spaces.Box(0, 1, (7,), np.int8)}),
            lambda board, mask: {"observation": board, "action_mask": mask.astype(np.int8)},
        ),
    ],
)
def test_a_policy_from_pettingzoo_plays_our_board(trained_on, view):
    policy = "MultiInputPolicy" if isinstance(trained_on, spaces.Dict) else "MlpPolicy"
    model = build(MaskablePPO, policy, Noise(trained_on, COLUMNS))
    served, env = Served(saved(model), BOARD, COLUMNS), Noise(BOARD, COLUMNS)
    for seed in range(40):
        board, mask = env.reset(seed=seed)[0], env.action_masks()
        expected, _ = model.predict(view(board, mask), action_masks=mask, deterministic=True)
        assert served.step(board, mask) == expected
    fit(served.info, BOARD, COLUMNS, masked=True)
    with pytest.raises(ScrimmageError, match="allow_unmasked=True"):
        fit(served.info, BOARD, COLUMNS)


def test_a_flat_network_sees_a_space_as_gymnasium_flattens_it():
    space = spaces.Tuple(
        [spaces.Discrete(3, start=5), spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 2])], seed=0
    )
    served = Served(write_mlp([(np.eye(9), np.zeros(9))]), space, spaces.Box(-9, 9, (9,)))
    for value in (space.sample() for _ in range(10)):
        np.testing.assert_array_equal(served.step(value), spaces.flatten(space, value))


@pytest.mark.parametrize(
    ("trained", "offered", "message"),
    [
        ((VECTOR, CHOICE), (WIDE, CHOICE), r"'model.zip' does not fit toy.*\(5,\).*\(3,\)"),
        ((VECTOR, CHOICE), (VECTOR, COLUMNS), r"Discrete\(4\).*Discrete\(7\)"),
        ((VECTOR, CHOICE), (VECTOR, spaces.MultiDiscrete([2, 2])), r"MultiDiscrete\(\[2, 2\]\)"),
        ((VECTOR, CHOICE), (VECTOR, spaces.Box(-1, 1, (4,))), r"Discrete\(4\).*Box"),
        ((VECTOR, TORQUE), (VECTOR, spaces.Box(-1, 1, (2,))), r"from \[-2.*from \[-1"),
        ((BOARD, CHOICE), (spaces.Box(0, 1, (2, 6, 7)), CHOICE), r"\(6, 7, 2\).*\(2, 6, 7\)"),
        ((spaces.Box(-1, 1, (20,)), CHOICE), (VECTOR, CHOICE), "frame_stack=4"),
        ((spaces.Discrete(5), CHOICE), (VECTOR, CHOICE), r"Discrete\(5\).*Box"),
    ],
)
def test_a_misfit_gives_both_shapes(trained, offered, message):
    info, _ = read(saved(build(PPO, "MlpPolicy", Noise(*trained))))
    fit(info, *trained)
    with pytest.raises(ScrimmageError, match=message):
        fit(info, *offered)


def test_a_device_that_is_absent_is_named():
    with pytest.raises(ScrimmageError, match="cuda:63 was asked for"):
        require_device("cuda:63")
    with pytest.raises(ScrimmageError, match="no device 'gpu'"):
        require_device("gpu")


def test_reading_and_running_on_a_cpu_import_no_slow_library(tmp_path):
    build(PPO, "MlpPolicy", Noise()).save(tmp_path / "model.zip")
    script = """
import sys
from scrimmage.checkpoints import prepare
upload = prepare(sys.argv[1])
assert not {"numba", "scrimmage.services"} & set(sys.modules)
from scrimmage.services.policy import checkpoints
from scrimmage.services.policy.engines import devices
with open(sys.argv[1], "rb") as file:
    network = checkpoints.read_checkpoint(file, upload.options, None)[1]
devices.load_network(network.to_bytes(), "cpu")
assert not {"torch", "stable_baselines3", "onnx"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.zip"], check=True)
