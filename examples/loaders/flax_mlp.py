"""A small policy network in Flax."""

from flax import linen as nn


class MLP(nn.Module):
    actions: int

    @nn.compact
    def __call__(self, x):
        for _ in range(2):
            x = nn.tanh(nn.Dense(64)(x))
        return nn.Dense(self.actions)(x)
