"""The uniform numbers with which Gymnasium starts an episode, for many seeds at once.

Gymnasium makes a `numpy.random.default_rng(seed)` for each episode, which costs more than a hundred
batched steps. This module computes the same first draws in one kernel. It follows the two
algorithms that numpy documents and keeps stable: O'Neill's `SeedSequence` hash, and her PCG64.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.runtime.jit import jitable, kernel

Halves = tuple[np.uint64, np.uint64]
"""A number of 128 bits, with its high half first."""

_POOL_WORDS = 4
_PCG_MULTIPLIER_HIGH = np.uint64(0x2360ED051FC65DA4)
_PCG_MULTIPLIER_LOW = np.uint64(0x4385DF649FCCF645)
# numba makes a float of an unsigned number that meets a signed one, so constants are unsigned.
_ONE = np.uint64(1)
_HALF = np.uint64(32)
_LOWER_HALF = np.uint64(2**32 - 1)


def uniform_starts(
    seeds: NDArray[np.uint32], low: NDArray[np.float64], high: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`default_rng(seed).uniform(low, high)` for each seed, as `[seeds, len(low)]`."""
    if _agrees_with_numpy():
        return _drawn_together(seeds, low, high)
    return _drawn_by_numpy(seeds, low, high)


@cache
def _agrees_with_numpy() -> bool:
    """A numpy that was compiled to fuse a product with a sum would differ in the last bit."""
    trial = (np.arange(16, dtype=np.uint32), np.full(4, -0.6), np.full(4, 0.7))
    return np.array_equal(_drawn_together(*trial), _drawn_by_numpy(*trial))


def _drawn_by_numpy(
    seeds: NDArray[np.uint32], low: NDArray[np.float64], high: NDArray[np.float64]
) -> NDArray[np.float64]:
    return np.array([np.random.default_rng(seed).uniform(low, high) for seed in seeds.tolist()])


def _drawn_together(
    seeds: NDArray[np.uint32], low: NDArray[np.float64], high: NDArray[np.float64]
) -> NDArray[np.float64]:
    bits = _first_outputs(seeds, len(low))
    return low + (high - low) * ((bits >> np.uint64(11)) * 2.0**-53)


@kernel
def _first_outputs(seeds: NDArray[np.uint32], count: int) -> NDArray[np.uint64]:
    """The first outputs of each seed's PCG64, as `[seeds, count]`. Its state is two halves."""
    outputs = np.empty((len(seeds), count), np.uint64)
    for row in range(len(seeds)):
        start_high, start_low, stream_high, stream_low = _seed_sequence_state(seeds[row])
        increment = (stream_high << _ONE | stream_low >> np.uint64(63), stream_low << _ONE | _ONE)
        state = _sum(_product(_sum(increment, (start_high, start_low))), increment)
        for column in range(count):
            state = _sum(_product(state), increment)
            folded = state[0] ^ state[1]
            rotation = state[0] >> np.uint64(58)
            back = (np.uint64(64) - rotation) & np.uint64(63)
            outputs[row, column] = folded >> rotation | folded << back
    return outputs


@jitable
def _seed_sequence_state(seed: np.uint32) -> NDArray[np.uint64]:
    """`SeedSequence(seed).generate_state(4, np.uint64)`"""
    pool = np.zeros(_POOL_WORDS, np.uint32)
    pool[0] = seed
    key = np.uint32(0x43B0D7E5)
    for word in range(_POOL_WORDS):
        pool[word], key = _hashed(pool[word], key, 0x931E8875)
    for source in range(_POOL_WORDS):
        for word in range(_POOL_WORDS):
            if word != source:
                hashed, key = _hashed(pool[source], key, 0x931E8875)
                mixed = np.uint32(0xCA01F9DD * pool[word] - 0x4973F715 * hashed)
                pool[word] = mixed ^ mixed >> 16
    words = np.empty(2 * _POOL_WORDS, np.uint32)
    key = np.uint32(0x8B51F9DD)
    for word in range(len(words)):
        words[word], key = _hashed(pool[word % _POOL_WORDS], key, 0x58F38DED)
    return words.view(np.uint64)


@jitable
def _hashed(word: np.uint32, key: np.uint32, factor: int) -> tuple[np.uint32, np.uint32]:
    """The word's hash, and the key of the next hash."""
    next_key = np.uint32(key * factor)
    product = np.uint32((word ^ key) * next_key)
    return np.uint32(product ^ product >> 16), next_key


@jitable
def _sum(one: Halves, other: Halves) -> Halves:
    low = one[1] + other[1]
    return one[0] + other[0] + np.uint64(low < one[1]), low


@jitable
def _product(state: Halves) -> Halves:
    """`state` times PCG64's multiplier. The low halves are split again, to find their carry."""
    high, low = state
    upper = low >> _HALF
    lower = low & _LOWER_HALF
    factor_upper = _PCG_MULTIPLIER_LOW >> _HALF
    factor_lower = _PCG_MULTIPLIER_LOW & _LOWER_HALF
    middle = upper * factor_lower + (lower * factor_lower >> _HALF)
    other_middle = lower * factor_upper + (middle & _LOWER_HALF)
    carry = upper * factor_upper + (middle >> _HALF) + (other_middle >> _HALF)
    crossed = high * _PCG_MULTIPLIER_LOW + low * _PCG_MULTIPLIER_HIGH
    return crossed + carry, low * _PCG_MULTIPLIER_LOW
