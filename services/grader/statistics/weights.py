"""How many pairings of the full round robin each played pairing stands for.

The weights follow from who met whom, whatever schedule chose them, so stored games can be rated.
"""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics.bradley_terry import Floats, Indices

_GAP_STEP = 1.0
_GAP_CLASSES = 6
"""Pairings are classed by their gap in steps of this many log-odds. The last class is open."""
_NEIGHBOURS = 4
"""Players this close in the order of joining are a class apart, since leagues prefer them."""
_LEAST_PER_CLASS = 8
_SWEEPS = 30


def pairing_weights(played: Indices, possible: NDArray[np.bool_], strength: Floats) -> Floats:
    """`[pairings]`: 1 for itself, plus its share of the `possible` pairings that never met.

    `played` is `[pairings, 2]` and `possible` is `[players, players]`. The shares are found by
    iterative proportional fitting. They are scaled in turn until they add up to the number of
    unplayed pairings of each player, and to that of each class of rating gap.
    """
    players = len(strength)
    (one, other) = played.T
    unplayed = np.triu(possible, 1)
    unplayed[one, other] = False
    if not len(played) or not unplayed.any():
        return np.ones(len(played))
    first, second = np.nonzero(unplayed)
    classes = _classes(one, other, strength)
    missing = _classes(first, second, strength)
    merged = _merged(np.bincount(classes, minlength=2 * _GAP_CLASSES))
    classes = merged[classes]
    class_totals = np.bincount(merged[missing], minlength=len(merged))
    player_totals = np.bincount(first, minlength=players) + np.bincount(second, minlength=players)

    shares = np.ones(len(played))
    for _ in range(_SWEEPS):
        shares *= _ratio(class_totals, np.bincount(classes, shares, len(merged)))[classes]
        held = np.bincount(one, shares, players) + np.bincount(other, shares, players)
        ratio = _ratio(player_totals, held)
        shares *= np.sqrt(ratio[one] * ratio[other])
    return 1 + shares


def _classes(one: Indices, other: Indices, strength: Floats) -> Indices:
    steps = np.minimum(np.abs(strength[one] - strength[other]) / _GAP_STEP, _GAP_CLASSES - 1)
    return steps.round(6).astype(np.int64) + _GAP_CLASSES * (other - one <= _NEIGHBOURS)


def _merged(sizes: Indices) -> Indices:
    """`[classes]`: the class that each counts as. One with few pairings joins a narrower gap's."""
    merged = np.arange(len(sizes))
    sizes = sizes.copy()
    for label in range(len(sizes) - 1, 0, -1):
        if sizes[label] < _LEAST_PER_CLASS and label % _GAP_CLASSES:
            merged[merged == label] = label - 1
            sizes[label - 1] += sizes[label]
    return merged


def _ratio(wanted: NDArray[np.integer], held: NDArray[np.number]) -> Floats:
    return np.divide(wanted, held, out=np.ones(len(held)), where=held > 1e-12)
