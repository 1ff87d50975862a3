"""Turns a network's outputs into legal actions. A row's chance comes from its key alone."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared import rng
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.networks import Output, Squash
from scrimmage.shared.networks.engine import Floats
from scrimmage.shared.runtime.jit import jitable, kernel

Masks = NDArray[np.bool_] | None
Keys = NDArray[np.uint64] | None
Overrides = NDArray[np.bool_] | None
"""`[rows]`, to be filled in: whether the mask ruled out the network's first choice."""

FINE, NOT_FINITE, NOTHING_LEGAL, ILLEGAL, NO_PROBABILITIES = range(5)
PROBABILITY_SLACK = 1e-4

_NEVER = np.float32(-np.inf)
_BELOW_ONE = np.float32(1 - 2**-23)
_TAYLOR = tuple(np.float32(1 / n) for n in range(8, 0, -1))
_NO_MASKS = np.empty((0, 0), np.bool_)
_NO_KEYS = np.empty(0, np.uint64)


class Sampler:
    """Makes actions of `space`, all discrete or all continuous, from one kind of output."""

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
        self.rescales = self.squash in ("tanh", "rescale")
        if self.squash == "none" and not self.discrete:
            self.low = np.full_like(self.low, -np.inf)
            self.high = np.full_like(self.high, np.inf)
        self._starts = self.low.astype(np.int64) if self.discrete else np.empty(0, np.int64)

    def __call__(
        self, outputs: NDArray[Any], masks: Masks, rng_keys: Keys, overrides: Overrides = None
    ) -> NDArray[Any]:
        """Actions `[rows, size]` from `outputs` `[rows, width]`: greedy without `rng_keys`."""
        outputs = outputs.astype(np.float32, copy=False)
        rng_keys = _NO_KEYS if rng_keys is None or not self.can_sample else rng_keys
        masks = _NO_MASKS if masks is None else masks
        actions = np.empty((len(outputs), self.space.size), np.int64 if self.discrete else float)
        if not self.discrete:
            tanh = self.squash == "tanh"
            status = _continuous(
                outputs, rng_keys, tanh, self.rescales, self.low, self.high, actions
            )
        elif self.output == "actions":
            status = self._check_finished(outputs, masks, actions)
        elif (
            self.output == "probabilities" and (abs(outputs - 0.5) > 0.5 + PROBABILITY_SLACK).any()
        ):
            status = NO_PROBABILITIES
        else:
            logits = self._logits(outputs)
            if overrides is not None and masks.size:
                _find_overrides(logits, masks, self.space.choices, overrides)
            status = _discrete(logits, masks, rng_keys, self.space.choices, self._starts, actions)
        if status:
            raise failure(status)
        return actions.astype(self.space.row_dtype, copy=False)

    def _logits(self, outputs: Floats) -> Floats:
        probabilities = self.output == "probabilities"
        if outputs.shape[1] != self.space.mask_size:  # A MultiBinary has one output for each bit.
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


class ActionChances(Sampler):
    """For one Discrete action, gives each value's chance `[rows, values]` in place of a draw."""

    def __call__(
        self, outputs: NDArray[Any], masks: Masks, rng_keys: Keys, overrides: Overrides = None
    ) -> NDArray[Any]:
        outputs = outputs.astype(np.float32, copy=False)
        greedy = super().__call__(outputs, masks, None, overrides)
        if rng_keys is None or not self.can_sample:
            return (greedy - self._starts == np.arange(self.space.mask_size)).astype(float)
        logits = np.where(True if masks is None else masks, self._logits(outputs), -np.inf)
        odds = np.exp(logits.astype(float) - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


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
    if status == NO_PROBABILITIES:
        message = (
            "The network's outputs are not from 0 to 1, so they are no probabilities. If they are "
            'logits, pass `head="logits"`.'
        )
        return ScrimmageError("wrong_head", message, 422, "head")
    message = "The network gave an action that is not legal. Export it with its logits instead."
    return ScrimmageError("illegal_action", message, 422)


@kernel
def _discrete(
    logits: Floats,
    masks: NDArray[np.bool_],
    rng_keys: NDArray[np.uint64],
    choices: NDArray[np.int64],
    starts: NDArray[np.int64],
    actions: NDArray[np.int64],
) -> int:
    """For each column, the first best legal choice, or one drawn from the legal ones' softmax.

    Rows are the inner axis of every loop after the first, so that those run in vector registers.
    """
    rows = len(logits)
    scores = np.empty((logits.shape[1], rows), np.float32)
    any_nan = False
    for row in range(rows):
        for choice in range(len(scores)):
            logit = logits[row, choice]
            any_nan |= logit != logit
            scores[choice, row] = logit if not masks.size or masks[row, choice] else _NEVER
    top = np.empty(rows, np.float32)
    bar = np.empty(rows, np.float32)
    chosen = np.empty(rows, np.int32)
    first = 0
    for column in range(len(choices)):
        stop = first + choices[column]
        for row in range(rows):
            top[row] = _NEVER
            bar[row] = 0
            chosen[row] = 0
        for choice in range(first, stop):
            for row in range(rows):
                better = scores[choice, row] > top[row]
                chosen[row] = choice - first if better else chosen[row]
                top[row] = scores[choice, row] if better else top[row]
        for row in range(rows):
            if any_nan or not math.isfinite(top[row]):
                legal = not masks.size
                for choice in range(first, stop):
                    legal = legal or masks[row, choice]
                return NOT_FINITE if legal else NOTHING_LEGAL
        if rng_keys.size:
            for choice in range(first, stop):
                for row in range(rows):
                    bar[row] += _exp(scores[choice, row] - top[row])
                    scores[choice, row] = bar[row]
            for row in range(rows):
                # Rounded to float32, a draw must stay below the total.
                bar[row] *= min(np.float32(rng.uniform(rng_keys[row], column)), _BELOW_ONE)
                chosen[row] = 0
            for choice in range(first, stop - 1):
                for row in range(rows):
                    chosen[row] += scores[choice, row] <= bar[row]
        for row in range(rows):
            actions[row, column] = starts[column] + chosen[row]
        first = stop
    return FINE


@kernel
def _find_overrides(
    logits: Floats,
    masks: NDArray[np.bool_],
    choices: NDArray[np.int64],
    overrides: NDArray[np.bool_],
) -> None:
    """Whether, in any column, a masked choice scores above every legal one."""
    for row in range(len(logits)):
        first = 0
        overridden = False
        for count in choices:
            best = legal = _NEVER
            for choice in range(np.uint64(first), np.uint64(first + count)):
                best = max(best, logits[row, choice])
                legal = max(legal, logits[row, choice] if masks[row, choice] else _NEVER)
            overridden |= bool(best > legal)
            first += count
        overrides[row] = overridden


@jitable
def _exp(x: np.float32) -> np.float32:
    """e**x for x <= 0, to five digits, and 0 below -32. The C library's is not vectorised."""
    small = max(x, np.float32(-32)) * np.float32(1 / 64)
    power = np.float32(1)
    for factor in _TAYLOR:
        power = np.float32(1) + power * small * factor
    for _ in range(6):
        power *= power
    return power if x >= -32 else np.float32(0)


@kernel
def _continuous(
    outputs: Floats,
    rng_keys: NDArray[np.uint64],
    tanh: bool,
    rescale: bool,
    low: NDArray[np.float64],
    high: NDArray[np.float64],
    actions: NDArray[np.float64],
) -> int:
    """`outputs` are means, followed by log standard deviations if there are `rng_keys`."""
    size = len(low)
    for row in range(len(outputs)):
        for column in range(size):
            action: float = np.float64(outputs[row, column])
            if rng_keys.size:
                action += np.exp(outputs[row, size + column]) * rng.normal(rng_keys[row], column)
            if not math.isfinite(action):
                return NOT_FINITE
            if tanh:
                action = math.tanh(action)
            if rescale:
                action = low[column] + 0.5 * (action + 1) * (high[column] - low[column])
            actions[row, column] = min(max(action, low[column]), high[column])
    return FINE
