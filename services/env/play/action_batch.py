"""The decisions of one step: a row for each seat that must act, sorted by side and policy."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.policies.language_models import ModelReply


class Group(NamedTuple):
    """The rows that one policy decides."""

    policy: Policy
    rows: slice


class Block(NamedTuple):
    """The rows of all sides that have the spaces of `side`. Networks' groups come first."""

    side: Side
    rows: slice
    groups: list[Group]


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
    unanswered: dict[int, ModelReply] = field(default_factory=dict)
    """By row, a language model's last reply where it gave no action."""


def blocks_of(spec: EnvSpec, policies: list[Policy], stops: tuple[int, ...]) -> list[Block]:
    """`stops` says where the rows of each side and policy end: `[sides * policies]`."""
    by_side: dict[int, list[Group]] = {}
    for group, (start, stop) in enumerate(zip([0, *stops], stops, strict=False)):
        if stop > start:
            side, rank = divmod(group, len(policies))
            by_side.setdefault(side, []).append(Group(policies[rank], slice(start, stop)))
    return [
        Block(spec.sides[side], slice(groups[0].rows.start, groups[-1].rows.stop), groups)
        for side, groups in by_side.items()
    ]


def lift_masks(masks: NDArray[np.bool_], groups: list[Group]) -> None:
    for policy, rows in groups:
        if policy.unmasked:
            masks[rows] = True


def count_from_zero(decisions: ActionBatch) -> None:
    """Play each choice's index, as its trainer did, even where that lies outside the space."""
    for side, _, groups in decisions.blocks:
        starts = side.action_space.bounds[0].astype(decisions.actions.dtype)
        for policy, rows in groups:
            if policy.ignores_start:
                decisions.actions[rows, : len(starts)] -= starts
