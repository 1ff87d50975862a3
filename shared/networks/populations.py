"""A population, ready to act: each row goes through the weights of its own candidate."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.requests.populations import Layout, Population
from scrimmage.shared.networks.engine import Floats
from scrimmage.shared.networks.features import Feature
from scrimmage.shared.networks.fit import find_sources
from scrimmage.shared.networks.sampling import Keys, Masks, Overrides, Sampler
from scrimmage.shared.runtime.jit import jitable, kernel

_TANH_TERMS = tuple(float(odd) for odd in range(29, 0, -2))


class _Binding(NamedTuple):
    feature: Feature
    sampler: Sampler
    sizes: NDArray[np.int64]
    transposed: Floats
    """The rows of weights, with each layer's as `[inputs, outputs]`."""
    log_std: Floats


class Candidates:
    """Acts as a `Network` does. A row's state is the number of its candidate."""

    def __init__(self, stored: bytes) -> None:
        self._population = wire.load(Population, stored)
        self._binding: _Binding | None = None
        self.nbytes = 2 * self._population.weights.nbytes

    def act(
        self,
        observation_space: Space,
        action_space: Space,
        observations: NDArray[Any],
        masks: Masks,
        rng_keys: Keys,
        states: NDArray[np.int64],
        overrides: Overrides = None,
    ) -> tuple[NDArray[Any], None]:
        # A population belongs to one job, and so meets one pair of spaces.
        bound = self._binding = self._binding or self._bind(observation_space, action_space)
        inputs = bound.feature(observations, None, None)
        relu = self._population.activation == "relu"
        outputs = _forward(bound.transposed, bound.sizes, relu, states, inputs)
        if self._population.gaussian:
            outputs = np.concatenate([outputs, bound.log_std[states]], axis=1)
        return bound.sampler(outputs, masks, rng_keys, overrides), None

    def _bind(self, observations: Space, actions: Space) -> _Binding:
        population = self._population
        layout = Layout.of(observations, actions, population.hidden, population.gaussian)
        network = layout.description
        (source,) = find_sources(network, observations, actions)
        transposed = population.weights.copy()
        for weight, _ in layout.layers(transposed):
            weight[:] = weight.transpose(0, 2, 1).copy().reshape(weight.shape)
        return _Binding(
            Feature(network, network.inputs[0], source, {}, 0),
            Sampler(actions, "gaussian" if population.gaussian else "auto"),
            np.array(layout.sizes),
            transposed,
            layout.log_std(population.weights),
        )


@kernel
def _forward(
    weights: Floats,
    sizes: NDArray[np.int64],
    relu: bool,
    candidates: NDArray[np.int64],
    inputs: Floats,
) -> Floats:
    """Outputs `[rows, sizes[-1]]`. Each weight in `weights` lies as `[inputs, outputs]`.

    So the inner loop runs over outputs, in vector registers, while every sum keeps one order
    whatever the batch. Unsigned indices spare that loop the test for negative ones.
    """
    outputs = np.empty((len(inputs), sizes[-1]), np.float32)
    given = np.empty(sizes.max(), np.float32)
    sums = np.empty(sizes.max(), np.float32)
    for row in range(len(inputs)):
        own = np.uint64(candidates[row])
        at = np.uint64(0)
        for index in range(inputs.shape[1]):
            given[index] = inputs[row, index]
        for layer in range(1, len(sizes)):
            count = np.uint64(sizes[layer - 1])
            width = np.uint64(sizes[layer])
            for unit in range(width):
                sums[unit] = weights[own, at + count * width + unit]
            for index in range(count):
                value = given[index]
                if value != 0:
                    for unit in range(width):
                        sums[unit] += value * weights[own, at + unit]
                at += width
            at += width
            if layer < len(sizes) - 1:
                for unit in range(width):
                    given[unit] = max(sums[unit], np.float32(0)) if relu else _tanh(sums[unit])
        for index in range(outputs.shape[1]):
            outputs[row, index] = sums[index]
    return outputs


@jitable
def _tanh(value: np.float32) -> np.float32:
    """Lambert's continued fraction, to float32's digits. The C library's is not vectorised."""
    x = min(max(np.float64(value), -9.0), 9.0)
    above = 31.0
    below = 1.0
    for odd in _TANH_TERMS:
        above, below = odd * above + x * x * below, above
    return np.float32(x * below / above)
