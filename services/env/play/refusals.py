"""Actions that only the environment can find illegal, as when a server checks their JSON."""

from typing import TYPE_CHECKING

import numpy as np

from scrimmage.services.env.environments.contract import Refusal, SlotError
from scrimmage.services.env.play.action_batch import ActionBatch, random_legal
from scrimmage.shared.contracts.jobs.counts import Count

if TYPE_CHECKING:
    from scrimmage.services.env.play.episode_batch import EpisodeBatch


def settle_refused(
    batch: "EpisodeBatch", decisions: ActionBatch, refused: dict[int, Refusal]
) -> tuple[list[int], dict[int, list[int]]]:
    """Apply the rule for illegal actions to these slots, in each of which one seat acted.

    Returns the slots that got a random action to play instead, and the seats that forfeit, by slot.
    A language model first gets another step, in which it is told what was wrong.
    """
    replaced = []
    forfeits = {}
    for side, _, groups in decisions.blocks:
        for policy, rows in groups:
            for found in np.flatnonzero(np.isin(decisions.slot[rows], list(refused))).tolist():
                row = slice(rows.start + found, rows.start + found + 1)
                slots = decisions.slot[row]
                seats = decisions.seat[row]
                slot = int(slots[0])
                rule = batch.settings.on_illegal or policy.traits.on_illegal
                if policy.model:
                    batch.count(Count.ILLEGAL_REPLIES, slots, seats)
                    if not refused[slot].is_repeated:
                        continue
                if rule == "fail":
                    cause = f"{policy.id:.200} chose an illegal action. {refused[slot].cause}"
                    raise SlotError(slot, cause)
                batch.count(Count.ILLEGAL_ACTIONS, slots, seats)
                if rule == "forfeit":
                    forfeits[slot] = seats.tolist()
                    continue
                space = side.action_space
                drawn = random_legal(space, decisions.rng_keys[row], decisions.masks[row])
                decisions.actions[row, : space.size] = drawn
                batch.actions[slots, seats, : space.size] = drawn
                replaced.append(slot)
    return replaced, forfeits
