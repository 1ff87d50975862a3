"""Records a batch's decisions, and sorts them into each shard's trajectories."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import RUNNING, TERMINATED, TRUNCATED, Indices
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.runs.recorded_texts import TextSplitter
from scrimmage.services.env.runs.slots import ShardBuffer
from scrimmage.shared.contracts.jobs.trajectories import Trajectories, too_large
from scrimmage.shared.contracts.messages.batches import Shard
from scrimmage.shared.runtime.settings import settings

ROW_OVERHEAD_BYTES = 26
"""What a row of `Trajectories` holds besides its observation, mask and action."""


class RecordedRows(NamedTuple):
    """A row for each decision, and a closing row for each seat of an episode that has ended."""

    episode: NDArray[np.int64]
    seat: NDArray[Any]
    step: NDArray[np.int32]
    status: NDArray[np.int8]
    earned: NDArray[np.float64]
    """The seat's rewards since its last row."""
    observations: NDArray[Any]
    observation_texts: NDArray[Any]
    masks: NDArray[np.bool_]
    actions: NDArray[Any]
    action_texts: NDArray[Any]

    def take(self, rows: Any) -> "RecordedRows":
        return RecordedRows(*(column[rows] for column in self))

    @staticmethod
    def joined(parts: list["RecordedRows"]) -> "RecordedRows":
        return RecordedRows(*map(np.concatenate, zip(*parts, strict=True)))


class Recorder:
    def __init__(self, batch: EpisodeBatch, shards: ShardBuffer) -> None:
        self._batch = batch
        self._shards = shards
        self._earned = np.zeros(batch.frame.reward.shape)
        self._unsorted: list[RecordedRows] = []
        self._by_shard: dict[int, list[RecordedRows]] = defaultdict(list)
        self._starts: set[int] = set()
        """The first episode of each shard that has not been taken."""
        self._bytes = 0
        sides = [batch.spec.sides[side] for side in batch.spec.seat_sides]
        self._seen = TextSplitter([side.observation_space for side in sides])
        self._played = TextSplitter([side.action_space for side in sides])

    def record(self, decisions: ActionBatch, ended: Indices) -> None:
        """Record a step that has just been played."""
        batch = self._batch
        slot = decisions.slot
        seat = decisions.seat
        observations, seen_texts = self._seen.split(decisions.observations, seat)
        actions, played_texts = self._played.split(decisions.actions, seat)
        columns = (observations, seen_texts, decisions.masks, actions, played_texts)
        step = batch.slot_state.length[slot] - 1
        status = np.full(len(slot), RUNNING, np.int8)
        earned = self._collect(slot, seat)
        self._unsorted.append(
            RecordedRows(batch.episode[slot], seat, step, status, earned, *columns)
        )
        self._earned[decisions.slots] += batch.frame.reward[decisions.slots]
        if len(ended):
            self._close(ended)
            self._starts.update(shard.start for shard in self._shards.shards.values())
        # The store limits the whole job's recording. This limits one worker's memory likewise.
        self._bytes += sum(column.nbytes for column in columns) + ROW_OVERHEAD_BYTES * len(slot)
        self._bytes += sum(map(len, seen_texts.flat)) + sum(map(len, played_texts.flat))
        if self._bytes > settings().max_record_bytes:
            raise too_large(settings().max_record_bytes)

    def forget(self, slots: Indices) -> None:
        """Drop the rows of these slots' episodes, which are about to start again."""
        self._earned[slots] = 0
        episodes = self._batch.episode[slots]
        if len(slots):
            for parts in (self._unsorted, *self._by_shard.values()):
                parts[:] = [part.take(~np.isin(part.episode, episodes)) for part in parts]

    def take(self, shard: Shard) -> Trajectories:
        """The trajectories of a shard whose episodes have all ended."""
        if self._unsorted:
            recorded = RecordedRows.joined(self._unsorted)
            self._unsorted = []
            starts = np.sort(list(self._starts))
            order = np.argsort(recorded.episode)
            cuts = np.searchsorted(recorded.episode[order], starts[1:])
            for first, rows in zip(starts.tolist(), np.split(order, cuts), strict=True):
                self._by_shard[first].append(recorded.take(rows))
        self._starts.remove(shard.start)
        return self._trajectories(RecordedRows.joined(self._by_shard.pop(shard.start)))

    def _close(self, ended: Indices) -> None:
        batch = self._batch
        frame = self._batch.frame
        seats = len(batch.spec.seat_sides)
        slot = np.repeat(ended, seats)
        seat = np.tile(np.arange(seats), len(ended))
        self._unsorted.append(
            RecordedRows(
                batch.episode[slot],
                seat,
                batch.slot_state.length[slot],
                frame.status[slot],
                self._collect(slot, seat),
                *self._seen.split(frame.observation[slot, seat], seat),
                frame.mask[slot, seat],
                *self._played.split(batch.actions[slot, seat], seat),
            )
        )

    def _collect(self, slot: Indices, seat: Indices) -> NDArray[np.float64]:
        earned = self._earned[slot, seat]
        self._earned[slot, seat] = 0
        return earned

    def _trajectories(self, recorded: RecordedRows) -> Trajectories:
        order = np.lexsort((recorded.step, recorded.seat, recorded.episode))
        decided = recorded.status[order] == RUNNING
        indices = np.flatnonzero(decided)
        rows = recorded.take(order[indices])
        following = order[indices + 1]
        # The last row is always a closing one, so index -1 rightly marks row 0 as a first.
        is_first = ~decided[indices - 1]
        truncated = recorded.status[following] == TRUNCATED
        finals = following[truncated]
        return Trajectories(
            episode=rows.episode,
            seat=rows.seat.astype(np.int32),
            step=rows.step,
            observations=rows.observations,
            masks=rows.masks,
            actions=rows.actions,
            rewards=recorded.earned[following] + rows.earned * is_first,
            terminated=recorded.status[following] == TERMINATED,
            truncated=truncated,
            final_observations=recorded.observations[finals],
            texts=self._seen.named("observations", rows.observation_texts)
            | self._seen.named("final_observations", recorded.observation_texts[finals])
            | self._played.named("actions", rows.action_texts),
        )
