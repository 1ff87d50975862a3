"""Episodes of earlier jobs, looked up by their place in a new job's schedule."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import groupby, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.schedule import Schedule
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.messages.batches import MAX_SHARD, Shard

Rows = dict[tuple[int, int], tuple[Episodes, int]]
"""By the pairing's first player and the counter: a batch, and a row of it."""


class PlayedEpisodes:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def known(self, schedule: Schedule, start: int) -> Episodes | None:
        """The round's episodes from `start` on, as far as they were played before."""
        if not self._rows:
            return None
        rotation = schedule.plan.rotation
        size = min(MAX_SHARD - MAX_SHARD % rotation, schedule.stop - start)
        found = list(takewhile(bool, self._look_up(schedule, start, size)))
        if not found:
            return None
        assignment = schedule.assign(start, len(found))._asdict()
        return replace(joined_rows(found), start=start, reused=True, **assignment)

    def up_to_known(self, schedule: Schedule, shards: Iterable[Shard]) -> Iterator[Shard]:
        """`shards`, cut off before the first episode that was played before."""
        for shard in shards:
            found = self._look_up(schedule, shard.start, len(shard)) if self._rows else ()
            new = next((i for i, pair in enumerate(found) if pair), None)
            if new is not None:
                if new:
                    yield shard.first(new)
                return
            yield shard

    def _look_up(self, schedule: Schedule, start: int, size: int) -> Iterator[Any]:
        assignment = schedule.assign(start, size)
        keys = zip(assignment.players[:, 0].tolist(), assignment.counter.tolist(), strict=True)
        return map(self._rows.get, keys)


def joined_rows(found: Sequence[tuple[Episodes, int]]) -> Episodes:
    """These rows, each given with its batch, as one batch."""
    by_batch = (list(group) for _, group in groupby(found, lambda pair: id(pair[0])))
    parts = [(pairs[0][0], [row for _, row in pairs]) for pairs in by_batch]
    joined: dict[str, Any] = {}
    for field in fields(Episodes):
        values = [getattr(batch, field.name) for batch, _ in parts]
        if isinstance(values[0], np.ndarray):
            joined[field.name] = _column(values, parts, 0)
        elif isinstance(values[0], dict):
            absent = np.nan if field.name == "metrics" else 0
            names = dict.fromkeys(name for columns in values for name in columns)
            joined[field.name] = {
                n: _column([c.get(n) for c in values], parts, absent) for n in names
            }
        elif isinstance(values[0], list):
            joined[field.name] = list(dict.fromkeys(item for items in values for item in items))
    reasons = [batch.reasons[code] for batch, rows in parts for code in batch.reason[rows]]
    joined["reason"] = np.array([joined["reasons"].index(reason) for reason in reasons], np.int16)
    return replace(parts[0][0], **joined)


def _column(
    columns: Sequence[NDArray[Any] | None],
    parts: Sequence[tuple[Episodes, list[int]]],
    absent: float,
) -> NDArray[Any]:
    like = next(column for column in columns if column is not None)
    return np.concatenate(
        [
            np.full((len(rows), *like.shape[1:]), absent, like.dtype)
            if column is None
            else column[rows]
            for column, (_, rows) in zip(columns, parts, strict=True)
        ]
    )
