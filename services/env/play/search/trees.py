"""The search trees of many games, which grow side by side by one leaf in each simulation.

A tree holds no states. Each simulation plays its moves on a new copy of the game, so chance is
drawn afresh every time. A move has a child for each position that it has led to, and positions are
told apart by a hash of what the seat to move sees.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.search.playouts import Keys, Playouts, Positions, acting_seat
from scrimmage.shared import rng
from scrimmage.shared.runtime.jit import jitable, kernel

EXPLORATION_INIT = 1.25
EXPLORATION_BASE = 19652
"""AlphaZero's constants. Its values run from 0 to 1, so exploration is doubled for ours."""
NONE = -1

NODE = np.dtype(
    [
        ("position", "u8"),  # A hash.
        ("parent", "i4"),  # The edge that leads here.
        ("sibling", "i4"),  # Another position that the same edge has led to, by chance.
        ("first_edge", "i4"),
        ("edges", "i4"),
        ("visits", "i4"),
        ("side", "i4"),  # Who moves here.
    ],
    align=True,
)
EDGE = np.dtype(
    [
        ("total", "f8"),  # The sum of the simulations' values, for the side that makes this move.
        ("prior", "f4"),
        ("node", "i4"),  # Where the move is made.
        ("child", "i4"),
        ("choice", "i4"),
        ("visits", "i4"),
    ],
    align=True,
)
Records = NDArray[Any]


class Trees:
    """All trees share two arrays. Edge `i` is no move: it leads to the root of tree `i`."""

    def __init__(self, simulations: Indices) -> None:
        """`simulations` `[trees]` is how many each will have, after its root has been added."""
        count = len(simulations)
        self._nodes = np.empty(count + simulations.sum(), NODE)
        self._edges = np.zeros(count, EDGE)
        self._edges["node"] = NONE
        self._edges["child"] = NONE
        self._node_count = 0
        self._edge_count = count
        self._last_edges = np.empty(0, np.int64)
        """For each game of the current simulation, the edge that it took last."""
        self._hashes = np.empty(0, np.uint64)
        """For each of those games, its position."""

    def descend(self, trees: Indices, playouts: Playouts) -> None:
        """Play each game by PUCT in its tree, until it ends or reaches a new position."""
        self._last_edges = trees.copy()
        self._hashes = np.empty(len(trees), np.uint64)
        frame = playouts.frame
        games = np.arange(len(trees))
        while True:
            games = _select(
                self._nodes,
                self._edges,
                games,
                self._last_edges,
                self._hashes,
                frame.acting,
                frame.observation.view(np.uint8),
                playouts.masks,
                playouts.choices,
            )
            if not len(games):
                return
            games = playouts.step(games)

    def expand(self, games: Indices, leaves: Positions, priors: NDArray[np.float32]) -> None:
        """Add the new positions of `games`, with an edge for each legal move."""
        needed = self._edge_count + int(np.count_nonzero(leaves.masks))
        if needed > len(self._edges):
            self._edges = np.resize(self._edges, 2 * needed)
        paths = (self._last_edges[games], self._hashes[games])
        firsts = (self._node_count, self._edge_count)
        _expand(self._nodes, self._edges, *firsts, *paths, leaves.sides, leaves.masks, priors)
        self._node_count += len(games)
        self._edge_count = needed

    def back_up(self, values: NDArray[np.float64]) -> None:
        """Add each game's `values` `[games, sides]` to the moves that it played."""
        _back_up(self._nodes, self._edges, self._last_edges, values)

    def moves(self, samples: NDArray[np.bool_], keys: Keys) -> Indices:
        """Each root's most visited move or, where `samples`, one drawn in proportion to visits."""
        return _moves(self._nodes, self._edges, samples, keys)


@kernel
def _select(
    nodes: Records,
    edges: Records,
    games: Indices,
    last_edges: Indices,
    hashes: NDArray[np.uint64],
    acting: NDArray[np.bool_],
    observations: NDArray[np.uint8],
    masks: NDArray[np.bool_],
    choices: Indices,
) -> Indices:
    """Choose a move in each game whose position is in its tree. Returns those games."""
    moving = np.empty(len(games), np.int64)
    count = 0
    for game in games:
        seat = acting_seat(acting[game])
        hashes[game] = _hash(masks[game, seat], _hash(observations[game, seat], np.uint64(seat)))
        node = edges[last_edges[game]].child
        while node != NONE and nodes[node].position != hashes[game]:
            node = nodes[node].sibling
        if node != NONE:
            last_edges[game] = _best_edge(nodes[node], edges)
            choices[game, seat, 0] = edges[last_edges[game]].choice
            moving[count] = game
            count += 1
    return moving[:count]


@jitable
def _hash(numbers: NDArray[Any], bits: np.uint64) -> np.uint64:
    for number in numbers:
        bits = (bits ^ bits >> np.uint64(29)) * rng.FIRST_MIXER + np.uint64(number) + rng.GAMMA
    return bits


@jitable
def _best_edge(node: Any, edges: Records) -> int:
    """The PUCT rule. A move that has not been tried counts as a draw."""
    rate = EXPLORATION_INIT + math.log((node.visits + EXPLORATION_BASE + 1) / EXPLORATION_BASE)
    exploration = 2 * rate * math.sqrt(node.visits)
    best = node.first_edge
    best_score = -math.inf
    for index in range(node.first_edge, node.first_edge + node.edges):
        edge = edges[index]
        score = edge.total / max(edge.visits, 1) + exploration * edge.prior / (1 + edge.visits)
        if score > best_score:
            best = index
            best_score = score
    return best


@kernel
def _expand(
    nodes: Records,
    edges: Records,
    first_node: int,
    next_edge: int,
    parents: Indices,
    hashes: NDArray[np.uint64],
    sides: Indices,
    masks: NDArray[np.bool_],
    priors: NDArray[np.float32],
) -> None:
    for leaf in range(len(parents)):
        node = nodes[first_node + leaf]
        node.position = hashes[leaf]
        node.parent = parents[leaf]
        node.sibling = edges[node.parent].child
        edges[node.parent].child = first_node + leaf
        node.side = sides[leaf]
        node.visits = 1
        node.first_edge = next_edge
        for choice in range(masks.shape[1]):
            if masks[leaf, choice]:
                edge = edges[next_edge]
                edge.total = 0
                edge.prior = priors[leaf, choice]
                edge.node = first_node + leaf
                edge.child = NONE
                edge.choice = choice
                edge.visits = 0
                next_edge += 1
        node.edges = next_edge - node.first_edge


@kernel
def _back_up(
    nodes: Records, edges: Records, last_edges: Indices, values: NDArray[np.float64]
) -> None:
    for game in range(len(last_edges)):
        edge = edges[last_edges[game]]
        while edge.node != NONE:
            node = nodes[edge.node]
            node.visits += 1
            edge.visits += 1
            edge.total += values[game, node.side]
            edge = edges[node.parent]


@kernel
def _moves(nodes: Records, edges: Records, samples: NDArray[np.bool_], keys: Keys) -> Indices:
    """Of moves with equal visits, the one with the higher value wins, and then the likelier one."""
    moves = np.empty(len(keys), np.int64)
    for tree in range(len(keys)):
        root = nodes[edges[tree].child]
        best = root.first_edge
        if samples[tree]:
            left = rng.below(keys[tree], -1, root.visits - 1) - edges[best].visits
            while left >= 0:
                best += 1
                left -= edges[best].visits
        else:
            for index in range(root.first_edge, root.first_edge + root.edges):
                if _merit(edges[index]) > _merit(edges[best]):
                    best = index
        moves[tree] = edges[best].choice
    return moves


@jitable
def _merit(edge: Any) -> tuple[int, float, float]:
    return edge.visits, edge.total, edge.prior
