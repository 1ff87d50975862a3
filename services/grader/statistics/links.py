"""Groups players by whether their games bound the rating gaps between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array

from scrimmage.services.grader.statistics.tally import Tally


@dataclass(frozen=True)
class Links:
    """Each field is `[players]`."""

    group: NDArray[np.int64]
    """Equal for players joined by a chain of games. Group 0 is the largest."""
    tier: NDArray[np.int64]
    """Equal where each has scored against the other, directly or through others.

    Between two tiers one side won every game, so the gap has a lower bound but no upper bound.
    """
    pool: NDArray[np.bool_]
    """A group's intervals are relative to these players' mean: its largest tier, or else all."""
    open_above: NDArray[np.bool_]
    open_below: NDArray[np.bool_]

    @staticmethod
    def of(tally: Tally, players: int) -> "Links":
        lost, drawn, won = tally.record.T
        edges = np.concatenate(
            [tally.players[won + drawn > 0], tally.players[lost + drawn > 0, ::-1]]
        )
        scored = graph(edges, players)
        group = _by_size(csgraph.connected_components(scored, connection="weak")[1])
        tier = _by_size(csgraph.connected_components(scored, connection="strong")[1])
        pool = np.ones(players, np.bool_)
        open_above = ~np.isin(np.arange(players), edges[:, 1])
        open_below = ~np.isin(np.arange(players), edges[:, 0])
        for label in np.flatnonzero(np.bincount(group) > 1):
            members = np.flatnonzero(group == label)
            core = np.flatnonzero(tier == tier[members].min())
            if len(core) > 1:
                pool[members] = np.isin(members, core)
                open_above[members] = ~np.isin(members, _reached(scored, core[0]))
                open_below[members] = ~np.isin(members, _reached(scored.T, core[0]))
        return Links(group, tier, pool, open_above, open_below)


def graph(edges: NDArray[np.int64], nodes: int) -> csr_array:
    """A directed graph from `edges` `[edges, 2]`."""
    return csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), shape=(nodes, nodes))


def _reached(directed: csr_array, start: int) -> NDArray[np.int32]:
    return csgraph.breadth_first_order(directed, start, return_predecessors=False)


def _by_size(labels: NDArray[np.int32]) -> NDArray[np.int64]:
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
