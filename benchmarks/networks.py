"""The networks of the throughput workloads, as Scrimmage's files and as the peers' modules."""

from itertools import pairwise
from pathlib import Path

import torch
from stable_baselines3 import PPO
from torch import nn

from scrimmage.checkpoints import write_mlp

CARTPOLE = Path(__file__).parent.parent / "examples" / "cartpole_ppo.zip"
"""A trained 4-64-64-2 tanh network."""


def cartpole_actor() -> nn.Sequential:
    policy = PPO.load(CARTPOLE, device="cpu").policy
    return nn.Sequential(*policy.mlp_extractor.policy_net, policy.action_net)


def connect4_actor(seed: int) -> nn.Sequential:
    """An untrained 84-128-128-7 tanh network."""
    torch.manual_seed(seed)
    layers = [nn.Linear(*widths) for widths in pairwise((84, 128, 128, 7))]
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


def as_file(actor: nn.Sequential) -> bytes:
    linears = [layer for layer in actor if isinstance(layer, nn.Linear)]
    return write_mlp([(x.weight.detach().numpy(), x.bias.detach().numpy()) for x in linears])
