"""The uniform numbers with which Gymnasium starts an episode, for many seeds at once.

Gymnasium makes a `numpy.random.default_rng(seed)` for each episode, which costs more than a hundred
batched steps. This module computes the same first draws over ten times as fast. It follows the two
algorithms that numpy documents and keeps stable: O'Neill's `SeedSequence` hash, and her PCG64.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

FEW_SEEDS = 3
"""For fewer seeds, numpy's own generators cost less than the fixed cost of the array operations."""

_POOL_WORDS = 4
_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_PCG_MASK = 2**128 - 1


def uniform_starts(
    seeds: NDArray[np.uint32], low: NDArray[np.float64], high: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`default_rng(seed).uniform(low, high)` for each seed, as `[seeds, len(low)]`."""
    if len(seeds) >= FEW_SEEDS and _agrees_with_numpy():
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
    bits = _pcg64_outputs(_seed_sequence_states(seeds), len(low))
    return low + (high - low) * ((bits >> np.uint64(11)) * 2.0**-53)


def _multipliers(first: int, factor: int, count: int) -> NDArray[np.uint32]:
    """The column of constants that `count` successive hashes use, and the one that follows."""
    return np.array([[first * factor**index % 2**32] for index in range(count + 1)], np.uint32)


_MIXING = _multipliers(0x43B0D7E5, 0x931E8875, _POOL_WORDS**2)
_GENERATING = _multipliers(0x8B51F9DD, 0x58F38DED, 2 * _POOL_WORDS)


def _hashed(words: NDArray[np.uint32], multipliers: NDArray[np.uint32]) -> NDArray[np.uint32]:
    words = (words ^ multipliers[:-1]) * multipliers[1:]
    return words ^ (words >> np.uint32(16))


def _seed_sequence_states(seeds: NDArray[np.uint32]) -> NDArray[np.uint64]:
    """`SeedSequence(seed).generate_state(4, np.uint64)` for each seed, as `[seeds, 4]`."""
    pool = np.zeros((_POOL_WORDS, len(seeds)), np.uint32)
    pool[0] = seeds
    pool = _hashed(pool, _MIXING[: _POOL_WORDS + 1])
    for source in range(_POOL_WORDS):
        others = [word for word in range(_POOL_WORDS) if word != source]
        first = _POOL_WORDS + source * len(others)
        hashed = _hashed(pool[source], _MIXING[first : first + _POOL_WORDS])
        mixed = np.uint32(0xCA01F9DD) * pool[others] - np.uint32(0x4973F715) * hashed
        pool[others] = mixed ^ (mixed >> np.uint32(16))
    words = _hashed(np.concatenate([pool, pool]), _GENERATING)
    return np.ascontiguousarray(words.T).view(np.uint64)


def _pcg64_outputs(seed_states: NDArray[np.uint64], count: int) -> NDArray[np.uint64]:
    """The first outputs of each generator, as `[seeds, count]`.

    Its state has 128 bits, which numpy has no type for, so the states are Python's integers.
    """
    states = bytearray()
    for state_high, state_low, stream_high, stream_low in seed_states.tolist():
        increment = stream_high << 65 | stream_low << 1 | 1
        state = (increment + (state_high << 64 | state_low)) * _PCG_MULTIPLIER + increment
        for _ in range(count):
            state = (state * _PCG_MULTIPLIER + increment) & _PCG_MASK
            states += state.to_bytes(16, "little")
    low, high = np.frombuffer(states, "<u8").reshape(-1, 2).T
    folded = high ^ low
    rotation = high >> np.uint64(58)
    return (folded >> rotation | folded << (-rotation & np.uint64(63))).reshape(-1, count)
