"""The network that is trained, as one vector of weights."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.specs import Side
from scrimmage.shared.contracts.options import HiddenActivation
from scrimmage.shared.contracts.policies.networks import Misfit
from scrimmage.shared.contracts.requests.populations import Layout
from scrimmage.shared.networks.description import write_mlp
from scrimmage.shared.networks.features import Feature
from scrimmage.shared.networks.fit import find_sources

Floats = NDArray[np.float64]

MAX_INPUTS = 4096
UNBOUNDED = 1e6
"""Environments write the greatest float where they mean no bound."""


class TrainableModel:
    """Trainers see bounded inputs scaled to [-1, 1], so that one step size suits every task.

    The scaling is folded into the first layer of every network that is exported.
    """

    def __init__(
        self, side: Side, hidden: list[int], activation: HiddenActivation, explores: bool
    ) -> None:
        """A policy that `explores` continuous actions also learns their standard deviation."""
        seen = side.observation_space.without_text or side.observation_space
        self.actions = side.action_space
        self.activation = activation
        self.layout = Layout.of(seen, self.actions, hidden, explores and not self.actions.mask_size)
        if self.layout.sizes[0] > MAX_INPUTS:
            raise Misfit(
                f"Observations {seen} make {self.layout.sizes[0]:,} inputs, and these trainers "
                f"take flat ones of up to {MAX_INPUTS:,}. Train a CNN on `client.make_vec`."
            )
        network = self.layout.description
        (source,) = find_sources(network, seen, self.actions)
        self._flattened = Feature(network, network.inputs[0], source, {}, 0)
        # A discrete value is one-hot, and so needs no scaling.
        bounds = np.where(seen.choices == 0, seen.bounds, 0).clip(-UNBOUNDED, UNBOUNDED)
        low, high = self._flattened(bounds, None, None).astype(float)
        scales = (low < high) & (low > -UNBOUNDED) & (high < UNBOUNDED)
        self._middle = np.where(scales, (high + low) / 2, 0)
        self._radius = np.where(scales, (high - low) / 2, 1)

    @property
    def size(self) -> int:
        return self.layout.parameters

    def initial(self, rng: np.random.Generator) -> Floats:
        """Random hidden layers, and a last layer of zeros so that no action is preferred."""
        weights = np.zeros(self.size)
        for weight, _ in self.layout.layers(weights)[:-1]:
            weight[:] = rng.normal(0, weight.shape[1] ** -0.5, weight.shape)
        return weights

    def inputs(self, observations: NDArray[np.generic]) -> Floats:
        """`[rows, inputs]`, as the trainer's weights take them."""
        rows = observations.reshape(len(observations), -1)
        return (self._flattened(rows, None, None) - self._middle) / self._radius

    def unscaled(self, weights: Floats) -> Floats:
        """The same networks `[..., size]`, for observations as the environment gives them."""
        weights = weights.copy()
        weight, bias = self.layout.layers(weights)[0]
        weight /= self._radius
        bias -= (weight * self._middle).sum(axis=-1)
        return weights

    def file(self, weights: Floats, algorithm: str, step: int, wrap: str | None = None) -> bytes:
        weights = self.unscaled(weights)
        return write_mlp(
            self.layout.layers(weights),
            self.activation,
            log_std=self.layout.log_std(weights) if self.layout.gaussian else None,
            action_space=self.actions,
            algorithm=algorithm,
            step=step,
            wrap=wrap,
        )
