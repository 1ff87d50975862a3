"""Turns a network's outputs into legal actions. A row's chance comes from its key alone."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared import rng
from scrimmage.shared.errors import ScrimmageError
from scrimmage.shared.jit import kernel
from scrimmage.shared.network import Output, Squash
from scrimmage.shared.spaces import Space

Floats = NDArray[np.float32]
Masks = NDArray[np.bool_] | None
Keys = NDArray[np.uint64] | None

FINE, NOT_FINITE, NOTHING_LEGAL, ILLEGAL = range(4)

_NO_MASKS = np.empty((0, 0), np.bool_)
_NO_KEYS = np.empty(0, np.uint64)


class Sampler:
    """Makes actions of `space`, which is all discrete or all continuous, from one kind of output."""

    def __init__(
        self, space: Space, output: Output = "auto", squash: Squash | None = "clip"
    ) -> None:
        self.space = space
        self.output = output
        self.squash = squash or "clip"
        self.discrete = bool(space.choices.all())
        self.can_sample = output == "gaussian" or (
            self.discrete and output not in ("values", "actions")
        )
        self.low, self.high = space.bounds
        self._starts = self.low.astype(np.int64) if self.discrete else np.empty(0, np.int64)

    def __call__(self, outputs: Floats, masks: Masks, keys: Keys) -> NDArray[Any]:
        """Actions `[rows, size]` from `outputs` `[rows, width]`: greedy ones if `keys` is None."""
        keys = _NO_KEYS if keys is None or not self.can_sample else keys
        masks = _NO_MASKS if masks is None else masks
        actions = np.empty((len(outputs), self.space.size), np.int64 if self.discrete else float)
        if not self.discrete:
            tanh, rescale = self.squash == "tanh", self.squash != "clip"
            status = _continuous(outputs, keys, tanh, rescale, self.low, self.high, actions)
        elif self.output == "actions":
            status = self._check_finished(outputs, masks, actions)
        else:
            logits = self._logits(outputs)
            status = _discrete(logits, masks, keys, self.space.choices, self._starts, actions)
        if status:
            raise failure(status)
        return actions.astype(self.space.row_dtype, copy=False)

    def _logits(self, outputs: Floats) -> Floats:
        probabilities = self.output == "probabilities"
        if outputs.shape[1] != self.space.mask_size:  # One output for each bit of a MultiBinary.
            off = 1 - outputs if probabilities else np.zeros_like(outputs)
            outputs = np.stack([off, outputs], axis=2).reshape(len(outputs), -1)
        if probabilities:
            # The floor leaves a legal action to choose where all of them have underflowed.
            return np.log(np.maximum(outputs, np.finfo(np.float32).tiny))
        return outputs

    def _check_finished(
        self, outputs: Floats, masks: NDArray[np.bool_], actions: NDArray[Any]
    ) -> int:
        if not np.isfinite(outputs).all():
            return NOT_FINITE
        if ((outputs < self.low) | (outputs > self.high) | (outputs % 1 != 0)).any():
            return ILLEGAL
        actions[:] = outputs
        flags = actions - self._starts + np.cumsum(self.space.choices) - self.space.choices
        return ILLEGAL if masks.size and not np.take_along_axis(masks, flags, 1).all() else FINE


def failure(status: int) -> ScrimmageError:
    if status == NOT_FINITE:
        message = (
            "The network's outputs are NaN or infinite. Its weights have diverged, or it was "
            "given observations far outside those that it was trained on."
        )
        return ScrimmageError("nan_outputs", message, 422)
    if status == NOTHING_LEGAL:
        message = "The environment asked for an action while its mask allows none."
        return ScrimmageError("empty_mask", message, 422)
    message = "The network gave an action that is not legal. Export it with its logits instead."
    return ScrimmageError("illegal_action", message, 422)


@kernel
def _discrete(
    logits: Floats,
    masks: NDArray[np.bool_],
    keys: NDArray[np.uint64],
    choices: NDArray[np.int64],
    starts: NDArray[np.int64],
    actions: NDArray[np.int64],
) -> int:
    """For each column, the first best legal choice, or one drawn from the legal ones' softmax."""
    masked, sampled = masks.size > 0, keys.size > 0
    totals = np.empty(logits.shape[1], np.float32)
    first = 0
    for column in range(len(choices)):
        stop = first + choices[column]
        for row in range(len(logits)):
            best, top, any_legal, any_nan = first, np.float32(-np.inf), False, False
            for choice in range(first, stop):
                legal = not masked or masks[row, choice]
                logit = logits[row, choice]
                any_legal |= legal
                any_nan |= logit != logit
                better = legal & (logit > top)
                best = choice if better else best
                top = logit if better else top
            if any_nan or not math.isfinite(top):
                return NOT_FINITE if any_legal else NOTHING_LEGAL
            if sampled:
                total = np.float32(0)
                for choice in range(first, stop):
                    weight = np.exp(logits[row, choice] - top)
                    total += weight if not masked or masks[row, choice] else np.float32(0)
                    totals[choice] = total
                drawn = rng.uniform(keys[row], column) * total
                best = first
                for choice in range(first, stop - 1):
                    best += totals[choice] <= drawn
            actions[row, column] = starts[column] + best - first
        first = stop
    return FINE


@kernel
def _continuous(
    outputs: Floats,
    keys: NDArray[np.uint64],
    tanh: bool,
    rescale: bool,
    low: NDArray[np.float64],
    high: NDArray[np.float64],
    actions: NDArray[np.float64],
) -> int:
    """`outputs` are means, followed by log standard deviations if there are keys."""
    size = len(low)
    for row in range(len(outputs)):
        for column in range(size):
            action = np.float64(outputs[row, column])
            if keys.size:
                action += np.exp(outputs[row, size + column]) * rng.normal(keys[row], column)
            if not math.isfinite(action):
                return NOT_FINITE
            if tanh:
                action = math.tanh(action)
            if rescale:
                action = low[column] + 0.5 * (action + 1) * (high[column] - low[column])
            actions[row, column] = min(max(action, low[column]), high[column])
    return FINE
