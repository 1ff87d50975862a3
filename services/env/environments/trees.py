"""A small game's whole tree, in sequence form (von Stengel, 1996).

A decision is an information set: the states that one side cannot tell apart when it must move. A
sequence is a decision with one of its legal actions, and stands for all of that side's moves up to
there. Sequence 0 is the empty one.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError

Floats = NDArray[np.float64]

CHANCE = -1
ENDED = -4
"""Who moves, if no side does. The numbers are OpenSpiel's."""
MAX_STATES = 2_000_000
MAX_OBSERVATION_BYTES = 128 * 2**20
BATCH = 1024
"""The most states that a walker is given at once."""
_PLAYOUTS = 256
_SURELY_OVER = 3


class Nodes(NamedTuple):
    """A batch of states. Moves, decisions and ends are each in the order of their states."""

    mover: Indices
    """`[states]`: a side, CHANCE or ENDED."""
    counts: Indices
    """`[states]`: how many moves each has."""
    actions: Indices
    """`[moves]`"""
    chances: Floats
    """`[moves]`: 1 for a side's."""
    observations: NDArray[Any]
    """`[decisions, width]`"""
    information: list[str]
    """`[decisions]`: what the mover knows besides its observations and its own moves."""
    returns: Floats
    """`[ends, sides]`"""


class Walker(ABC):
    """Moves through a game. A batch of states is an array that only the walker can read."""

    spec: EnvSpec

    @abstractmethod
    def root(self) -> NDArray[Any]:
        """A batch that holds the first state."""

    @abstractmethod
    def after(self, states: NDArray[Any], actions: Indices) -> NDArray[Any]: ...

    @abstractmethod
    def describe(self, states: NDArray[Any]) -> Nodes: ...


@dataclass
class GameTree:
    observations: NDArray[Any]
    """`[views, width]`: all that a policy is ever shown, each with its row of `masks`."""
    masks: NDArray[np.bool_]
    """`[views, actions]`"""
    side: NDArray[np.int32]
    """`[decisions]`, as are the next two. Their sequences follow in this order, from 1."""
    view: NDArray[np.int32]
    previous: NDArray[np.int32]
    """The side's own sequence that leads to it."""
    chance: Floats
    """`[ends]`: the product of chance's moves."""
    sequences: NDArray[np.int32]
    """`[ends, sides]`"""
    returns: Floats
    """`[ends, sides]`"""


def walk(walker: Walker) -> GameTree:
    """Raises ScrimmageError if the game is too large, which is usually known at once."""
    spec = walker.spec
    builder = _Builder(walker.spec)
    if _surely_too_large(walker):
        raise _too_large(spec, f"random play shows that it has over {MAX_STATES:,} states")
    start = walker.root(), np.ones(1), np.zeros((1, len(spec.sides)), np.int32)
    # A child is made only when its batch is next, which keeps few states in memory.
    stack: list[tuple[Any, ...]] = [(None, *start)]
    count = 1
    while stack:
        actions, states, chance, sequences = stack.pop()
        states = states if actions is None else walker.after(states, actions)
        nodes = walker.describe(states)
        if (count := count + len(nodes.actions)) > MAX_STATES:
            raise _too_large(spec, f"it has over {MAX_STATES:,} states")
        parent = np.repeat(np.arange(len(states)), nodes.counts)
        following = builder.add(nodes, parent, chance, sequences)
        children = nodes.actions, states[parent], chance[parent] * nodes.chances, following
        for first in range(0, len(parent), BATCH):
            stack.append(tuple(column[first : first + BATCH] for column in children))
    return builder.tree()


UNLISTED_CHANCE = "it draws its own chance, and does not list the outcomes"
"""A reason for `not_walkable`."""


def not_walkable(spec: EnvSpec, reason: str) -> ScrimmageError:
    message = (
        f"No exact best response can be found in {spec.id}: {reason}. That takes a small game "
        "whose tree can be listed: tictactoe, or one of OpenSpiel's such as openspiel:leduc_poker."
    )
    return ScrimmageError("no_game_tree", message, 422)


def _too_large(spec: EnvSpec, reason: str) -> ScrimmageError:
    message = (
        f"{spec.id} is too large for an exact best response: {reason}. For a lower bound, play "
        "the policy against a strong opponent, such as a search or a network trained against it."
    )
    return ScrimmageError("game_too_large", message, 422)


def _surely_too_large(walker: Walker) -> bool:
    """Knuth's estimate: a random path stands for the product of the choices along it."""
    generator = np.random.default_rng(0)
    total = 0.0
    states = walker.root().repeat(_PLAYOUTS, axis=0)
    widths = np.ones(_PLAYOUTS)
    while len(states):
        nodes = walker.describe(states)
        widths = widths * nodes.counts
        if (total := total + widths.sum() / _PLAYOUTS) > _SURELY_OVER * MAX_STATES:
            return True
        going = nodes.counts > 0
        moves = np.cumsum(nodes.counts)[going] - 1 - generator.integers(nodes.counts[going])
        states = walker.after(states[going], nodes.actions[moves])
        widths = widths[going]
    return False


class _Builder:
    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._views: dict[tuple[bytes, bytes], int] = {}
        self._decisions: dict[tuple[int, int, int, Hashable], int] = {}
        """The first sequence of each, by its side, view, previous sequence and information."""
        self._sequences = 1
        self._ends: list[tuple[NDArray[Any], ...]] = []

    def add(
        self, nodes: Nodes, parent: Indices, chance: Floats, sequences: NDArray[np.int32]
    ) -> NDArray[np.int32]:
        """Note the decisions and ends. Returns the sides' sequences after each move."""
        ended = nodes.mover == ENDED
        deciding = nodes.mover >= 0
        self._ends.append((chance[ended], sequences[ended], nodes.returns))
        own = deciding[parent]
        sides = nodes.mover[deciding]
        counts = nodes.counts[deciding]
        masks = np.zeros((len(sides), self._spec.mask_size), np.bool_)
        row = np.repeat(np.arange(len(sides)), counts)
        masks[row, nodes.actions[own]] = True
        views = self._views_of(nodes.observations, masks)
        previous = sequences[deciding, sides].tolist()
        keys = zip(sides.tolist(), views, previous, nodes.information, strict=True)
        first = np.zeros(len(sides), np.int32)
        for index, (key, count) in enumerate(zip(keys, counts.tolist(), strict=True)):
            first[index] = found = self._decisions.setdefault(key, self._sequences)
            self._sequences += count * (found == self._sequences)
        following = sequences[parent]
        following[own, sides[row]] = first[row] + masks.cumsum(axis=1)[row, nodes.actions[own]] - 1
        return following

    def tree(self) -> GameTree:
        kinds = self._spec.observation_row[1], np.dtype(np.bool_)
        observations, masks = (
            np.frombuffer(b"".join(view[part] for view in self._views), kind).reshape(-1, width)
            for part, (kind, width) in enumerate(zip(kinds, self._widths, strict=True))
        )
        decisions = np.array([key[:3] for key in self._decisions], np.int32).reshape(-1, 3)
        ends = (np.concatenate(column) for column in zip(*self._ends, strict=True))
        return GameTree(observations.copy(), masks.copy(), *decisions.T.copy(), *ends)

    @property
    def _widths(self) -> tuple[int, int]:
        return self._spec.observation_row[0], self._spec.mask_size

    def _views_of(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> list[int]:
        views = self._views
        rows = zip(map(bytes, observations), map(bytes, masks), strict=True)
        found = [views.setdefault(row, len(views)) for row in rows]
        width, actions = self._widths
        if len(views) * (width * observations.itemsize + actions) > MAX_OBSERVATION_BYTES:
            limit = MAX_OBSERVATION_BYTES // 2**20
            raise _too_large(self._spec, f"its different observations take over {limit} MB")
        return found
