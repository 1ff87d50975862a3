"""The decisions of one step: a row for each seat that must act, sorted by side and policy."""

import json
import random
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.slot_state import random_actions
from scrimmage.shared.contracts.environments.json_schemas import random_value
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.jobs.plans import Policy

_RANDOM_TEXT_LENGTH = 15
"""How many characters a random text may have beyond the fewest that its space allows."""


class Group(NamedTuple):
    """The rows that one policy decides."""

    policy: Policy
    rows: slice


class Block(NamedTuple):
    """The rows that one actor decides, for all the sides that have the spaces of `side`."""

    side: Side
    rows: slice
    groups: list[Group]


class NoAction(NamedTuple):
    """Why a policy gave no action for a row. The rule for illegal actions then applies."""

    cause: str
    counts_as_illegal: bool


@dataclass
class ActionBatch:
    """A row for each seat that must act in `slots`. Whoever decides a row fills in its action."""

    slots: Indices
    slot: Indices
    """`[rows]`"""
    seat: Indices
    """`[rows]`"""
    observations: NDArray[Any]
    masks: NDArray[np.bool_]
    rng_keys: NDArray[np.uint64]
    """`[rows]`: the source of each decision's chance."""
    actions: NDArray[Any]
    blocks: list[Block]
    no_action: dict[int, NoAction] = field(default_factory=dict)
    """The rows for which a policy gave no action."""

    def groups(self) -> list[Group]:
        """Each policy's rows, in all the blocks."""
        return [group for block in self.blocks for group in block.groups]


def blocks_of(
    spec: EnvSpec, policies: list[Policy], actors: list[str], stops: tuple[int, ...]
) -> list[Block]:
    """Divide a step's rows into blocks.

    `actors` names each policy's actor, and the policies of one actor are neighbours. `stops`
    `[sides * policies]` says where the rows of each side and policy end.
    """
    found: dict[tuple[int, str], list[Group]] = {}
    start = 0
    for index, stop in enumerate(stops):
        if stop > start:
            side, place = divmod(index, len(policies))
            group = Group(policies[place], slice(start, stop))
            found.setdefault((side, actors[place]), []).append(group)
            start = stop
    return [
        Block(spec.sides[side], slice(groups[0].rows.start, groups[-1].rows.stop), groups)
        for (side, _), groups in found.items()
    ]


def random_legal(space: Space, keys: NDArray[np.uint64], masks: NDArray[np.bool_]) -> NDArray[Any]:
    """A random legal action for each row, drawn from the row's key."""
    actions = random_actions(keys, masks, space.choices, *space.bounds, _integer_columns(space))
    for columns, leaf in space.text_parts.values():
        for row, key in enumerate(keys.tolist()):
            actions[row, columns] = leaf.pack(_random_text(leaf, [key, columns.start]))
    return actions


def _random_text(space: Space, seed: list[int]) -> Any:
    if space.schema:
        return random_value(json.loads(space.schema), random.Random(seed[0] + seed[1]))
    rng = np.random.default_rng(seed)
    longest = min(space.max_length, space.min_length + _RANDOM_TEXT_LENGTH)
    length = rng.integers(space.min_length, longest, endpoint=True)
    return "".join(space.charset[index] for index in rng.integers(len(space.charset), size=length))


@lru_cache(maxsize=64)
def _integer_columns(space: Space) -> NDArray[np.bool_]:
    return np.concatenate([np.full(leaf.size, leaf.dtype.kind != "f") for leaf in space.leaves()])


def count_from_zero(decisions: ActionBatch) -> None:
    """Play each choice's index, as its trainer did, even where that lies outside the space."""
    for side, _, groups in decisions.blocks:
        starts = side.action_space.bounds[0].astype(decisions.actions.dtype)
        for policy, rows in groups:
            if policy.ignores_start:
                decisions.actions[rows, : len(starts)] -= starts
