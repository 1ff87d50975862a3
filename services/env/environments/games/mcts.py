"""One UCT search for every two-sided game of perfect information.

Leaves are scored by a random playout, and proven results are passed up the tree, as in MCTS-Solver
(Winands, Björnsson and Saito, 2008). A node knows who moved into it, so a side may move many times
in a row. Playouts follow the rules to their end, so a game's turn limit holds in the search too.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from scrimmage.services.env.environments.contract import DRAW, RUNNING, UNDECLARED
from scrimmage.services.env.environments.games.compiling import compiled_for
from scrimmage.services.env.environments.games.game import GameRules, Key, Row, State
from scrimmage.shared.rng import below, fold
from scrimmage.shared.runtime.jit import jitable

EXPLORATION = 1.0
"""At Connect Four this plays better than sqrt(2) or 2, with 100 simulations and with 1,000."""
MAX_NODES = 2**20
"""24 MB. A full tree stops growing, and later simulations refine the values of its leaves."""
_NEVER = np.zeros(1, np.bool_)

NODE = np.dtype(
    [
        ("parent", "i4"),
        ("first_child", "i4"),
        ("visits", "i4"),
        ("total", "i4"),  # Wins less losses, for `mover`.
        ("children", "i2"),
        ("action", "i2"),
        ("mover", "i1"),  # Who takes `action`.
        ("proven", "i1"),  # The winner under best play, DRAW, or UNDECLARED while unknown.
    ],
    align=True,
)


class Searched(NamedTuple):
    actions: Row
    simulations: Row
    """It is fewer than were allowed if the result was proven early."""


def search(
    game: GameRules, states: Row, rng_keys: Row, choices: int, simulations: int, stop: Row = _NEVER
) -> Searched:
    """Pick one of `choices` actions for the mover of each of `states` `[rows]`, from its key.

    If another thread sets the flag `stop` `[1]`, it gives up within a simulation.
    """
    found = Searched(np.zeros(len(states), np.int64), np.zeros(len(states), np.int64))
    tree = np.empty(min(1 + simulations * choices, MAX_NODES), NODE)
    scratch = np.empty(1, game.state), np.empty(choices, np.bool_), np.empty(choices, np.int64)
    _kernel(game)(states, rng_keys, simulations, stop, tree, *scratch, *found)
    return found


@cache
def _kernel(game: GameRules) -> Callable[..., None]:
    step = game.step
    legal = game.legal

    def uct(
        roots: Row,
        rng_keys: Row,
        simulations: int,
        stop: Row,
        tree: Row,
        scratch: Row,
        mask: Row,
        moves: Row,
        actions: Row,
        spent: Row,
    ) -> None:
        state = scratch[0]
        root = tree[0]
        for row in range(len(roots)):
            _plant(root, -1, 0, 0)
            size = 1
            while root.visits < simulations and root.proven == UNDECLARED:
                if stop[0]:
                    return
                scratch[0] = roots[row]
                key = fold(rng_keys[row], root.visits)
                node = 0
                while True:
                    if tree[node].children == 0:
                        if size + len(mask) > len(tree):
                            break
                        legal(state, state.mover, mask)
                        count = _list_moves(mask, moves)
                        _expand(tree, node, size, moves, count, state.mover, key)
                        size += count
                    node = _select(tree, node)
                    step(state, np.int64(tree[node].action))
                    if state.status != RUNNING:
                        tree[node].proven = state.winner
                    if tree[node].visits == 0:
                        break
                while state.status == RUNNING:
                    key = fold(key, 0)
                    legal(state, state.mover, mask)
                    step(state, moves[below(key, 1, _list_moves(mask, moves))])
                _back_up(tree, node, state.winner)
            actions[row] = _best_action(tree)
            spent[row] = root.visits

    return compiled_for(game, uct)


@jitable
def _worth(winner: int, side: int) -> int:
    """1 if `side` wins, -1 if it loses, and 0 for a draw or an unknown result."""
    return 0 if winner < 0 else 1 if winner == side else -1


@jitable
def _list_moves(mask: Row, moves: Row) -> int:
    count = 0
    for action in range(len(mask)):
        moves[count] = action
        count += mask[action]
    return count


@jitable
def _plant(node: State, parent: int, action: int, mover: int) -> None:
    node.parent = parent
    node.action = action
    node.mover = mover
    node.first_child = node.children = node.visits = node.total = 0
    node.proven = UNDECLARED


@jitable
def _expand(
    tree: Row, parent: int, first: int, moves: Row, count: int, mover: int, key: Key
) -> None:
    """Add the children in random order, which is the order in which they are first tried."""
    tree[parent].first_child = first
    tree[parent].children = count
    for left in range(count, 0, -1):
        pick = below(key, left, left)
        _plant(tree[first + left - 1], parent, moves[pick], mover)
        moves[pick] = moves[left - 1]


@jitable
def _select(tree: Row, parent: int) -> int:
    """Choose among the unproven children, since a proven one needs no more simulations."""
    first = tree[parent].first_child
    reach = EXPLORATION * math.sqrt(math.log(max(tree[parent].visits, 1)))
    best = first
    best_bound = -math.inf
    for index in range(first, first + tree[parent].children):
        child = tree[index]
        if child.visits == 0:
            return index
        bound = child.total / child.visits + reach / math.sqrt(child.visits)
        if child.proven == UNDECLARED and bound > best_bound:
            best = index
            best_bound = bound
    return best


@jitable
def _back_up(tree: Row, index: int, winner: int) -> None:
    proving = tree[index].proven != UNDECLARED
    while index >= 0:
        node = tree[index]
        node.visits += 1
        node.total += _worth(winner, node.mover)
        if proving and node.proven == UNDECLARED:
            node.proven = _proof(tree, node)
            proving = node.proven != UNDECLARED
        index = node.parent


@jitable
def _proof(tree: Row, node: State) -> int:
    """One winning child proves a node; so do all of its children together."""
    mover = tree[node.first_child].mover
    unknown = drawn = False
    for index in range(node.first_child, node.first_child + node.children):
        if tree[index].proven == mover:
            return mover
        unknown |= tree[index].proven == UNDECLARED
        drawn |= tree[index].proven == DRAW
    return UNDECLARED if unknown else DRAW if drawn else 1 - mover


@jitable
def _best_action(tree: Row) -> int:
    """A proven win, else the most visited move; but a proven draw rather than a likely loss."""
    best = 1
    best_rank = (-2, 0.0, 0.0)
    draw = 0
    for index in range(1, 1 + tree[0].children):
        child = tree[index]
        rank = (_worth(child.proven, child.mover), float(child.visits), float(child.total))
        if rank > best_rank:
            best = index
            best_rank = rank
        if child.proven == DRAW:
            draw = index
    doubtful = tree[best].proven == UNDECLARED and tree[best].total < 0
    return tree[draw if draw and doubtful else best].action
