"""Cycles and the Nash mixture, which show what a single rating for each player cannot."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph

from scrimmage.services.grader.statistics.links import graph
from scrimmage.services.grader.statistics.tally import PAIR_MARGINS, Tally

_MOST_CYCLES = 10


def evidence(tally: Tally) -> NDArray[np.float64]:
    """`[pairings]`: the first player's lead in standard errors, assuming equal players."""
    squares = (tally.counts * PAIR_MARGINS**2).sum(axis=(1, 2))
    return tally.margin / np.sqrt(np.maximum(squares, 1e-9))


def winners(tally: Tally, deterministic: NDArray[np.bool_]) -> NDArray[np.int64]:
    """`[pairings]`: 1 or -1 where the first or second player surely beats the other, else 0.

    The chance of any false claim among all pairings is at most 5%.
    """
    critical = -NormalDist().inv_cdf(0.025 / max(len(tally), 1))
    sure = deterministic | (np.abs(evidence(tally)) > critical)
    return np.sign(tally.margin).astype(np.int64) * sure


def cycles(beats: NDArray[np.bool_]) -> list[list[int]]:
    """Shortest cycles in `beats` `[players, players]`, through the earliest players in any.

    In a cycle each player beats the next, and the last beats the first.
    """
    directed = graph(np.argwhere(beats), len(beats))
    labels = csgraph.connected_components(directed, connection="strong")[1]
    found: list[list[int]] = []
    for start in np.flatnonzero(np.bincount(labels)[labels] > 1):
        if len(found) == _MOST_CYCLES:
            break
        if any(start in cycle for cycle in found):
            continue
        nearest_first, previous = csgraph.breadth_first_order(directed, start)
        cycle = [int(nearest_first[beats[nearest_first, start]][0])]
        while cycle[0] != start:
            cycle.insert(0, int(previous[cycle[0]]))
        found.append(cycle)
    return found


def nash_mixture(payoffs: NDArray[np.float64]) -> NDArray[np.float64]:
    """`[players]`: a mixture that no player beats, for antisymmetric `[players, players]`."""
    from scipy.optimize import linprog  # This import is slow, and most rankings have no cycle.

    players = len(payoffs)
    zeros = np.zeros(players)
    ones = np.ones((1, players))
    mixture = np.maximum(linprog(zeros, A_ub=payoffs, b_ub=zeros, A_eq=ones, b_eq=[1]).x, 0)
    return mixture / mixture.sum()
