"""Counter-based random numbers: each is a pure function of a key and a counter.

These work on uint64 numpy arrays, and on scalars inside numba kernels.
The mixing function is SplitMix64's (Steele, Lea and Flood, 2014).
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

GAMMA = np.uint64(0x9E3779B97F4A7C15)
FIRST_MIXER = np.uint64(0xBF58476D1CE4E5B9)
SECOND_MIXER = np.uint64(0x94D049BB133111EB)

# Each use of a request's seed has a stream of its own.
ENV_SEEDS, ACTION_NOISE, POOL_DRAWS = range(3)


def fold(key: Any, counter: Any) -> Any:
    """A new key, unrelated to `key` and to its fold with any other counter."""
    bits = np.uint64(key) + (np.uint64(counter) + np.uint64(1)) * GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * FIRST_MIXER
    bits = (bits ^ (bits >> np.uint64(27))) * SECOND_MIXER
    return bits ^ (bits >> np.uint64(31))


def uniform(key: Any, counter: Any) -> Any:
    """A float64 strictly between 0 and 1."""
    return ((fold(key, counter) >> np.uint64(12)) + 0.5) * 2.0**-52


def below(key: Any, counter: Any, bound: Any) -> Any:
    """An int64 in `range(bound)`."""
    return np.int64(uniform(key, counter) * bound)


def normal(key: Any, counter: Any) -> Any:
    """A standard normal float64, by the Box-Muller transform."""
    pair = fold(key, counter)
    return np.sqrt(-2.0 * np.log(uniform(pair, 0))) * np.cos(2.0 * np.pi * uniform(pair, 1))


def derive(seed: int, stream: int, counters: ArrayLike) -> NDArray[np.uint64]:
    """One key for each counter, in one stream of a request's seed."""
    with np.errstate(over="ignore"):
        return fold(fold(fold(0, seed), stream), np.asarray(counters, np.uint64))


def env_seeds(seed: int, counters: ArrayLike) -> NDArray[np.uint32]:
    """Seeds for `reset(seed=...)`, below 2**32 so that every library takes them."""
    return (derive(seed, ENV_SEEDS, counters) >> np.uint64(32)).astype(np.uint32)
