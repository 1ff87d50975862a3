"""Writing down a table's turns, and sorting them into each shard's trajectories."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import RUNNING, TERMINATED, TRUNCATED, Indices
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.runs.shard_buffer import ShardBuffer
from scrimmage.shared.contracts.messages import Shard
from scrimmage.shared.contracts.trajectories import Trajectories, too_large
from scrimmage.shared.runtime.settings import settings

BOOKKEEPING_BYTES = 26
"""What a row of `Trajectories` holds besides its observation, mask and action."""


class Notes(NamedTuple):
    """A row for each decision, and a closing row for each seat of an episode that has ended."""

    episode: NDArray[np.int64]
    seat: NDArray[Any]
    step: NDArray[np.int32]
    status: NDArray[np.int8]
    earned: NDArray[np.float64]
    """The seat's rewards since its last row."""
    observations: NDArray[Any]
    masks: NDArray[np.bool_]
    actions: NDArray[Any]

    def take(self, rows: Any) -> "Notes":
        return Notes(*(column[rows] for column in self))

    @staticmethod
    def joined(parts: list["Notes"]) -> "Notes":
        return Notes(*map(np.concatenate, zip(*parts, strict=True)))


class Recorder:
    def __init__(self, table: EpisodeBatch, hand: ShardBuffer) -> None:
        self._table, self._hand = table, hand
        self._earned = np.zeros(table.frame.reward.shape)
        self._unsorted: list[Notes] = []
        self._by_shard: dict[int, list[Notes]] = defaultdict(list)
        self._starts: set[int] = set()
        """Of the shards that have not been taken."""
        self._bytes = 0

    def note(self, turn: ActionBatch, ended: Indices) -> None:
        """Write down a turn that has just been played."""
        table, slot, seat = self._table, turn.slot, turn.seat
        columns = (turn.observations, turn.masks, turn.actions)
        step, status = table.slot_state.length[slot] - 1, np.full(len(slot), RUNNING, np.int8)
        earned = self._collect(slot, seat)
        self._unsorted.append(Notes(table.episode[slot], seat, step, status, earned, *columns))
        self._earned[turn.slots] += table.frame.reward[turn.slots]
        if len(ended):
            self._close(ended)
            self._starts.update(held.shard.start for held in self._hand.bays.values())
        # The store counts the whole job. This keeps one worker from holding more than that.
        self._bytes += sum(column.nbytes for column in columns) + BOOKKEEPING_BYTES * len(slot)
        if self._bytes > settings().max_record_bytes:
            raise too_large()

    def take(self, shard: Shard) -> Trajectories:
        """The trajectories of a shard whose episodes have all ended."""
        if self._unsorted:
            notes, self._unsorted = Notes.joined(self._unsorted), []
            starts = np.sort(list(self._starts))
            order = np.argsort(notes.episode)
            cuts = np.searchsorted(notes.episode[order], starts[1:])
            for first, rows in zip(starts.tolist(), np.split(order, cuts), strict=True):
                self._by_shard[first].append(notes.take(rows))
        self._starts.remove(shard.start)
        return _trajectories(Notes.joined(self._by_shard.pop(shard.start)))

    def _close(self, ended: Indices) -> None:
        table, frame = self._table, self._table.frame
        seats = len(table.spec.seat_sides)
        slot, seat = np.repeat(ended, seats), np.tile(np.arange(seats), len(ended))
        self._unsorted.append(
            Notes(
                table.episode[slot],
                seat,
                table.slot_state.length[slot],
                frame.status[slot],
                self._collect(slot, seat),
                frame.observation[slot, seat],
                frame.mask[slot, seat],
                table.actions[slot, seat],
            )
        )

    def _collect(self, slot: Indices, seat: Indices) -> NDArray[np.float64]:
        earned = self._earned[slot, seat]
        self._earned[slot, seat] = 0
        return earned


def _trajectories(notes: Notes) -> Trajectories:
    order = np.lexsort((notes.step, notes.seat, notes.episode))
    decided = notes.status[order] == RUNNING
    places = np.flatnonzero(decided)
    rows, following = notes.take(order[places]), order[places + 1]
    # The last note is a closing one, so the first note's neighbour at -1 is not a decision.
    is_first = ~decided[places - 1]
    truncated = notes.status[following] == TRUNCATED
    return Trajectories(
        episode=rows.episode,
        seat=rows.seat.astype(np.int32),
        step=rows.step,
        observations=rows.observations,
        masks=rows.masks,
        actions=rows.actions,
        rewards=notes.earned[following] + rows.earned * is_first,
        terminated=notes.status[following] == TERMINATED,
        truncated=truncated,
        final_observations=notes.observations[following[truncated]],
    )
