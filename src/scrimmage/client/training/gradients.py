"""The gradient of a policy's log-likelihood, by hand: importing torch would take longer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.client.training.model import Floats, TrainableModel
from scrimmage.shared.contracts.environments.spaces import Space


def log_likelihood_gradient(
    model: TrainableModel, weights: Floats, rows: Mapping[str, NDArray[Any]], credits: Floats
) -> Floats:
    """The gradient `[size]` of the sum over recorded `rows` of `credit * log p(action)`."""
    layout = model.layout
    space = model.actions
    layers = layout.layers(weights)
    relu = model.activation == "relu"
    inputs = [model.inputs(rows["observations"])]
    for weight, bias in layers[:-1]:
        sums = inputs[-1] @ weight.T + bias
        inputs.append(np.maximum(sums, 0) if relu else np.tanh(sums))
    outputs = inputs[-1] @ layers[-1][0].T + layers[-1][1]

    gradient = np.zeros_like(weights)
    actions = rows["actions"].reshape(len(outputs), -1)[:, : space.size]
    if layout.gaussian:
        slopes, log_std_slopes = _gaussian(outputs, layout.log_std(weights), actions, space)
        layout.log_std(gradient)[:] = credits @ log_std_slopes
    else:
        slopes = _categorical(outputs, rows["masks"][:, : space.mask_size], actions, space)

    slopes *= credits[:, None]
    for index in reversed(range(len(layers))):
        weight_gradient, bias_gradient = layout.layers(gradient)[index]
        weight_gradient[:] = slopes.T @ inputs[index]
        bias_gradient[:] = slopes.sum(axis=0)
        if index:
            given = inputs[index]
            slopes = slopes @ layers[index][0] * (given > 0 if relu else 1 - given**2)
    return gradient


def _categorical(
    logits: Floats, masks: NDArray[np.bool_], actions: NDArray[Any], space: Space
) -> Floats:
    """d log p / d logits `[rows, choices]`, for a softmax over each column's legal choices."""
    starts = np.cumsum(space.choices) - space.choices
    slopes = np.where(masks, logits, -np.inf)
    for column in np.split(slopes, starts[1:], axis=1):
        odds = np.exp(column - column.max(axis=1, keepdims=True))
        column[:] = -odds / odds.sum(axis=1, keepdims=True)
    chosen = (actions - space.bounds[0] + starts).astype(np.int64)
    slopes[np.arange(len(slopes))[:, None], chosen] += 1
    return slopes


def _gaussian(
    means: Floats, log_std: Floats, actions: NDArray[Any], space: Space
) -> tuple[Floats, Floats]:
    """d log p / d means and d log p / d log_std, `[rows, actions]` each.

    An action on a bound was clipped, so it has the tail's probability (Fujita and Maeda, 2018).
    """
    from scipy.special import erfcx

    low, high = space.bounds
    std = np.exp(log_std)
    z = (actions - means) / std
    tail = 1.0 * (actions >= high) - (actions <= low)
    hazard = np.sqrt(2 / np.pi) / erfcx(tail * z / np.sqrt(2))
    pull = np.where(tail, tail * hazard, z)
    return pull / std, pull * z - (tail == 0)
