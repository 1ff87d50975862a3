"""Small Stable-Baselines3 models on any spaces, and our reading of them."""

import io
from itertools import pairwise

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from scrimmage.checkpoints import prepare
from scrimmage.services.policy.checkpoints import read_checkpoint
from scrimmage.services.policy.engines.devices import load_network
from scrimmage.shared.contracts.environments.gym_spaces import from_gymnasium
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.networks.fit import check_fit

VECTOR = spaces.Box(-3, 3, (5,))
IMAGE = spaces.Box(0, 255, (36, 40, 3), np.uint8)
MIXED = spaces.Dict(
    {"view": IMAGE, "speed": VECTOR, "gear": spaces.Discrete(3), "lamps": spaces.MultiBinary(2)}
)
CHOICE = spaces.Discrete(4)
TORQUE = spaces.Box(np.float32([-2, 0]), np.float32([2, 5]))


class Noise(gym.Env):
    """Random observations and masks, for twelve steps."""

    def __init__(self, observations=VECTOR, actions=CHOICE):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), 1.0, self.steps == 12, False, {}

    def action_masks(self):
        parts = [self.np_random.random(n) for n in from_gymnasium(self.action_space).choices]
        return np.concatenate([part >= min(part.max(), 0.4) for part in parts])


def build(algorithm, policy, env, **policy_kwargs):
    """An untrained model, shaken so that its actions depend on every tensor."""
    name = algorithm.__name__
    arguments = {"use_sde": True} if policy_kwargs.pop("use_sde", False) else {}
    if name in ("DQN", "QRDQN", "DDPG", "TD3", "SAC", "TQC"):
        arguments["buffer_size"] = 64
    elif name != "ARS":
        policy_kwargs["ortho_init"] = False
    if name == "ARS":
        arguments["zero_policy"] = False
    if "Linear" not in policy:
        policy_kwargs.setdefault("net_arch", [16, 12])
    model = algorithm(policy, env, policy_kwargs=policy_kwargs, seed=0, device="cpu", **arguments)
    with torch.no_grad():
        for key, tensor in model.policy.named_parameters():
            if key.endswith("log_std"):
                tensor.normal_(-0.7, 0.5)
            elif tensor.ndim > 1:
                tensor.normal_(0, 1.4 / tensor[0].numel() ** 0.5)
                tensor -= tensor.mean(dim=tuple(range(1, tensor.ndim)), keepdim=True)
            else:
                tensor.normal_(0, 0.05)
    return model


def mlp(*widths, activation=nn.Tanh):
    pairs = pairwise(widths)
    return nn.Sequential(*[x for pair in pairs for x in (nn.Linear(*pair), activation())][:-1])


def exported(module, inputs=None, outputs=("logits",), batch=None):
    inputs = inputs or {"observation": torch.ones(batch or 2, 5)}
    buffer = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        buffer,
        dynamo=False,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes=None if batch else {name: {0: "rows"} for name in inputs},
    )
    return buffer.getvalue()


def saved(thing, **arguments):
    """The bytes of a model's zip, or of `torch.save`."""
    buffer = io.BytesIO()
    thing.save(buffer) if hasattr(thing, "save") else torch.save(thing, buffer, **arguments)
    return buffer.getvalue()


def read(source, **options):
    upload = prepare(source, **options)
    return read_bytes(upload.data, upload.options, upload.normalization)


def read_bytes(data, options, normalization):
    info, network = read_checkpoint(io.BytesIO(data), options, normalization)
    return info, network.to_bytes()


def fit(info, observations, actions, masked=False, allow_unmasked=False):
    side = Side(
        name="agent",
        seats=(0,),
        observation_space=from_gymnasium(observations),
        action_space=from_gymnasium(actions),
    )
    spec = EnvSpec(id="toy", version="1", sides=(side,), masked=masked)
    check_fit("model.zip", info, spec, side, allow_unmasked)


class Served:
    """A checkpoint as the policy service plays it, taking and giving Gymnasium's values."""

    def __init__(self, source, observations, actions, device="cpu", **options):
        self.info, self.stored = read(source, **options)
        fit(self.info, observations, actions, allow_unmasked=True)
        self.network = load_network(self.stored, device)
        self.spaces = from_gymnasium(observations), from_gymnasium(actions)
        self.reset()

    def reset(self):
        self.state = np.zeros((1, self.info.state_bytes), np.uint8)

    def rows(self, observations):
        return np.stack([self.spaces[0].pack(value) for value in observations])

    def step(self, observation, mask=None):
        masks = None if mask is None else mask[None]
        rows = self.rows([observation])
        actions, self.state = self.network.act(*self.spaces, rows, masks, None, self.state)
        return self.spaces[1].unpack(actions[0])

    def greedy(self, observations, masks=None):
        actions, _ = self.network.act(*self.spaces, self.rows(observations), masks, None, None)
        return self.spaces[1].unpack(actions)

    def sample(self, observation, count, mask=None):
        rows = np.repeat(self.rows([observation]), count, 0)
        masks = None if mask is None else np.tile(mask, (count, 1))
        keys = np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64)
        return self.network.act(*self.spaces, rows, masks, keys, None)[0]
