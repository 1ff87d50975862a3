"""From a round to the shards that env workers play, and from their outcomes to episodes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.counts import by_position
from scrimmage.shared import rng, suites
from scrimmage.shared.contracts.environments.metrics import kept_metrics
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import MAX_SHARD, SHORT_ROUND, Outcomes, Shard

SHARDS_PER_ROUND = 64
"""Enough for workers to share a round evenly, and for its progress to show."""
QUICK_SHARD_SIZES = (256, MAX_SHARD)
QUICK_SHARD = 2048
EVEN = 8
"""Each shard costs as much as a hundred quick episodes, so a short round has fewer. Their number
is a multiple of EVEN, which workers can share evenly."""
SLOW_SHARD_SIZES = (1, 256)
LIGHT_SHARDS_PER_ROUND = 16
LIGHT_SHARD_SIZES = (8, 2048)
CHEAP_BATCHED_SHARD_SIZES = (32, 2048)
"""A step of 32 rows costs such an environment hardly more than a step of one."""
SHARDS_PER_SHORT_ROUND = 32
GROWTH = 8
"""A slow job's shard holds at most one in so many of the episodes before it, so that the job's
first results come soon."""


class Assignment(NamedTuple):
    """The columns of `Episodes` that are known before a shard is played."""

    counter: NDArray[np.int64]
    seed: NDArray[np.uint32]
    players: NDArray[np.int32]
    policies: NDArray[np.int32]
    sides: NDArray[np.int8]


class Schedule:
    """A round that begins at episode `start` of its job. Its shards depend on nothing else."""

    def __init__(self, plan: Plan, round_: Round, start: int) -> None:
        self.plan = plan
        self.round = round_
        self.start = start
        self.stop = start + len(round_)
        self._ends = np.cumsum(round_.games)
        self._pool_sizes = np.array([len(player.policies) for player in plan.players])
        self._pool_starts = np.cumsum(self._pool_sizes) - self._pool_sizes
        self._pools = np.concatenate([player.policies for player in plan.players], dtype=np.int32)
        self._least, self.shard_size = _shard_sizes(plan, len(round_))

    def shards(self, start: int, limit: int) -> Iterator[Shard]:
        """The shards from `start` on that begin before `limit`."""
        while start < min(limit, self.stop):
            shard = self.shard(start)
            yield shard
            start += len(shard)

    def shard(self, start: int) -> Shard:
        size = min(max(start // GROWTH, self._least), self.shard_size)
        rotation = self.plan.rotation
        size = min(max(size - size % rotation, rotation), self.stop - start)
        assignment = self.assign(start, size)
        lineups = np.empty_like(assignment.policies)
        np.put_along_axis(lineups, assignment.sides, assignment.policies, axis=1)
        rng_keys = rng.derive(self.plan.seed, rng.ACTION_NOISE, assignment.counter)
        return Shard(start, assignment.seed, rng_keys, lineups, len(self.round), self.stop)

    def episodes(self, start: int, outcomes: Outcomes) -> Episodes:
        assignment = self.assign(start, len(outcomes.length))
        won = assignment.sides == outcomes.winner[:, None]
        metrics = self._metrics(outcomes, assignment.sides)
        lacks_metric = any(metric.name not in metrics for metric in self.plan.metrics)
        return Episodes(
            start=start,
            **assignment._asdict(),
            returns=np.take_along_axis(outcomes.returns, assignment.sides, axis=1),
            winner=np.where(won.any(axis=1), won.argmax(axis=1), NO_WINNER).astype(np.int8),
            length=outcomes.length,
            truncated=outcomes.truncated,
            reason=outcomes.reason,
            reasons=outcomes.reasons,
            digest=outcomes.digest,
            metrics=metrics,
            counts=by_position(outcomes.counts, assignment.sides),
            info_keys=outcomes.info_keys if lacks_metric else [],
            inference=outcomes.inference,
            machines=[outcomes.machine] if outcomes.machine else [],
            warnings=sorted(outcomes.warnings),
        )

    def _metrics(self, outcomes: Outcomes, sides: NDArray[np.int8]) -> dict[str, NDArray[Any]]:
        if outcomes.metrics is None:
            return {}
        kept = kept_metrics(self.plan.metrics, self.plan.spec.trusted)
        return {
            metric.name: np.take_along_axis(values, sides, axis=1)
            for metric, values in zip(kept, np.moveaxis(outcomes.metrics, 2, 0), strict=True)
            if not np.isnan(values).all()
        }

    def assign(self, start: int, size: int) -> Assignment:
        plan = self.plan
        round_ = self.round
        offset = np.arange(start, start + size) - self.start
        pairing = np.searchsorted(self._ends, offset, side="right")
        counter = (round_.first_counter - self._ends + round_.games)[pairing] + offset
        rotation, turn = np.divmod(counter, plan.rotation)
        players = round_.pairings[pairing].astype(np.int32)
        positions = np.arange(players.shape[1])
        member = self._pool_starts[players]
        if len(self._pools) > len(plan.players):
            draws = rng.derive(plan.seed, rng.POOL_DRAWS, rotation)[:, None]
            member = member + rng.below(draws, positions, self._pool_sizes[players])
        sides = ((positions + turn[:, None]) % len(positions)).astype(np.int8)
        seeds = suites.env_seeds(plan.seed, rotation, plan.spec.task_count)
        return Assignment(counter, seeds, players, self._pools[member], sides)


def _shard_sizes(plan: Plan, episodes: int) -> tuple[int, int]:
    """The size of a job's first shards, and the size that they grow to in this round."""
    if plan.uses_models or plan.restartable:  # An episode is delivered as soon as it ends.
        return 1, 1
    if plan.step_cost == "compiled":
        # A whole batch starts at once, so small shards would end no sooner.
        shards = np.clip(episodes // QUICK_SHARD // EVEN * EVEN, EVEN, SHARDS_PER_ROUND)
        size = int(np.clip(-(-episodes // shards), *QUICK_SHARD_SIZES))
        return size, size
    if plan.spec.batched and plan.step_cost == "cheap":
        size = int(np.clip(-(-episodes // EVEN), *CHEAP_BATCHED_SHARD_SIZES))
        return size, size
    if plan.spec.batched and plan.step_cost == "costly" and episodes <= SHORT_ROUND:
        size = -(-episodes // SHARDS_PER_SHORT_ROUND)  # These too all start at once.
        return size, size
    sizes = LIGHT_SHARD_SIZES if plan.step_cost == "cheap" else SLOW_SHARD_SIZES
    shards = LIGHT_SHARDS_PER_ROUND if plan.step_cost == "cheap" else SHARDS_PER_ROUND
    return sizes[0], int(np.clip(episodes // shards, *sizes))
