"""The torch networks of two trainers, with the names that CleanRL's scripts give their layers."""

from torch import nn


class AtariAgent(nn.Module):
    """The layers of `ppo_atari`, which take four stacked frames of 84 x 84."""

    def __init__(self, actions):
        super().__init__()
        layers = []
        for inputs, outputs, size, stride in [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]:
            layers += [nn.Conv2d(inputs, outputs, size, stride), nn.ReLU()]
        self.network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 7 * 7, 512), nn.ReLU())
        self.actor = nn.Linear(512, actions)
        self.critic = nn.Linear(512, 1)


def c51_layers(observations, actions, atoms):
    """The layers of `c51`, which give the logits of each action's atoms."""
    hidden = [nn.Linear(observations, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(84, actions * atoms))
