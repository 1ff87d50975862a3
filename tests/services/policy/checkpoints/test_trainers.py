"""Files that other trainers wrote, against the actions that their own code gave."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from scrimmage.shared.contracts.errors import ScrimmageError
from tests.services.policy.checkpoints.models import CHOICE, TORQUE, Served, mlp, read, saved

FILES = Path(__file__).with_name("trainers")
VECTOR = spaces.Box(-np.inf, np.inf, (5,))
OPTIONS = {
    "rsl_rl_2": {"activation": "elu"},
    "rsl_rl": {"activation": "elu"},
    "rl_games": {"activation": "elu", "squash": "rescale"},
    "skrl": {"activation": "elu"},
    "tianshou_dqn": {"activation": "relu"},
    "tianshou_ppo": {"activation": "relu", "max_action": 1},
    "tianshou_max_action": {"activation": "relu", "max_action": 2},
    "rllib_discrete": {"activation": "tanh"},
    "rllib_box": {"activation": "tanh", "head": "gaussian"},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_actions_and_noise_are_the_trainers(name):
    expected = json.loads((FILES / f"{name}.json").read_text())
    seen, actions = np.float32(expected["observations"]), np.array(expected["actions"])
    space = TORQUE if actions.ndim == 2 else CHOICE
    served = Served(FILES / f"{name}.pt", VECTOR, space, **OPTIONS[name])
    assert len(np.unique(actions)) > 1
    np.testing.assert_allclose(served.greedy(seen), actions, atol=1e-4)
    assert [note for note in served.info.notes if "raw observations" not in note] == []
    if expected["std"]:
        wide = spaces.Box(-1e6, 1e6, (2,))
        free = Served(FILES / f"{name}.pt", VECTOR, wide, **OPTIONS[name] | {"squash": "clip"})
        np.testing.assert_allclose(free.sample(seen[0], 4000).std(0), expected["std"], rtol=0.05)


def test_what_a_file_cannot_say_is_asked_for():
    with pytest.raises(ScrimmageError, match=r"activation=NAME.*rl_games usually has elu"):
        read(FILES / "rl_games.pt")
    with pytest.raises(ScrimmageError, match='head="gaussian"'):
        Served(FILES / "rllib_box.pt", VECTOR, TORQUE, activation="tanh")
    with pytest.raises(ScrimmageError, match=r'squash="rescale".*clip_actions.*squash="none"'):
        read(FILES / "rl_games.pt", activation="elu")
    for options in ({}, {"last_activation": "tanh", "squash": "rescale"}):
        with pytest.raises(ScrimmageError, match="max_action=X"):
            read(FILES / "tianshou_ppo.pt", activation="relu", **options)


def test_a_tensor_that_could_matter_is_dropped_only_on_request():
    agent = nn.ModuleDict({"actor": mlp(5, 8, 4), "critic": mlp(5, 8, 1), "eyes": nn.Linear(9, 5)})
    tensors = agent.state_dict() | {"gain": torch.ones(4), "step": torch.tensor(3)}
    options = {"actor": "actor", "activation": "tanh"}
    with pytest.raises(ScrimmageError, match=r"eyes.weight, eyes.bias, gain\..*ignore_tensors="):
        read(saved(tensors), **options)
    alone = read(saved(agent["actor"].state_dict(prefix="actor.")), **options)
    assert read(saved(tensors), ignore_tensors="eyes, gain", **options) == alone


def test_batch_norm_is_refused_by_name_in_a_file_and_plays_as_a_module():
    module = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 4))
    seen = torch.randn(64, 5, generator=torch.Generator().manual_seed(0)) * 3 + 1
    module(seen)
    with pytest.raises(ScrimmageError, match=r"batch norm \(1\).*loader="):
        read(saved(module.state_dict()), activation="relu")
    served = Served(module.eval(), VECTOR, CHOICE, example=seen[0].numpy())
    assert (served.greedy(seen.numpy()) == module(seen).argmax(1).numpy()).all()
