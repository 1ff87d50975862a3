"""Spot checks: whether an environment and its bots still play as they did, or alike elsewhere.

A digest of source code cannot show that, because code reads files, packages and variables. So a
few episodes are played again, and compared. The caller says where they are played.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared import rng
from scrimmage.shared.contracts.environments.metrics import kept_metrics
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import Outcomes, Shard
from scrimmage.shared.contracts.messages.calls import Call

FEWEST = 8
MOST = 64
ONE_IN = 10
"""One in ten episodes is drawn for a sample, within these bounds."""


@dataclass
class PlayedSample:
    outcomes: Outcomes
    files_changed: float
    """The latest Unix time at which a file changed that foreign code has read, or 0."""


@dataclass
class PlaySample(Call[PlayedSample]):
    """Has an env worker play a few episodes that belong to no job's results."""

    plan: Plan
    shard: Shard

    @staticmethod
    def of(
        plan: Plan, seeds: NDArray[np.uint32], keys: NDArray[np.uint64], lineups: NDArray[np.int32]
    ) -> "PlaySample":
        """The columns are a `Shard`'s. The plan keeps only the policies that play."""
        playing, places = np.unique(lineups, return_inverse=True)
        policies = tuple(plan.policies[index] for index in playing)
        narrowed = plan.model_copy(update={"policies": policies, "players": (), "record": False})
        renumbered = places.reshape(lineups.shape).astype(np.int32)
        return PlaySample(narrowed, Shard(0, seeds, keys, renumbered, len(seeds), len(seeds)))


@dataclass
class RenewProcesses(Call[None]):
    """Has an env worker load foreign code anew, since a warm process may hold old files."""

    occasion: str
    """The worker does so once for each, so that a comparison's runs share one renewal."""


def sample_rows(episodes: Episodes, generator: np.random.Generator) -> NDArray[np.int64]:
    """The rows that are most likely to show a change which only some episodes have.

    They are a random draw, the extremes of return and length, and one for each policy and ending.
    """
    shuffled = generator.permutation(len(episodes))
    chosen: list[Sequence[int] | NDArray[np.int64]] = []
    chosen.append(shuffled[: int(np.clip(len(episodes) // ONE_IN, FEWEST, MOST))])
    for values in (episodes.returns[:, 0], episodes.length):
        chosen.append([int(values.argmin()), int(values.argmax())])
    for kinds in (*episodes.policies.T, episodes.reason):
        chosen.append(shuffled[np.unique(kinds[shuffled], return_index=True)[1]])
    return np.unique(np.concatenate(chosen))


def repetition(plan: Plan, episodes: Episodes, rows: NDArray[np.int64]) -> PlaySample:
    """The call that plays these rows of a job's episodes again."""
    lineups = np.empty_like(episodes.policies[rows])
    np.put_along_axis(lineups, episodes.sides[rows], episodes.policies[rows], axis=1)
    keys = rng.derive(plan.seed, rng.ACTION_NOISE, episodes.counter[rows])
    return PlaySample.of(plan, episodes.seed[rows], keys, lineups)


def are_repeated(plan: Plan, episodes: Episodes, rows: NDArray[np.int64], again: Outcomes) -> bool:
    """Whether `again`, the outcomes of a `repetition`, are those that were stored.

    A digest covers observations, actions and returns. The ending and the metrics are not in it.
    """
    sides = episodes.sides[rows]
    winner = episodes.winner[rows]
    winning_side = np.where(winner == NO_WINNER, NO_WINNER, sides[np.arange(len(rows)), winner])
    stored_reasons = [episodes.reasons[code] for code in episodes.reason[rows]]
    same_episodes = (
        np.array_equal(episodes.digest[rows], again.digest)
        and np.array_equal(episodes.truncated[rows], again.truncated)
        and np.array_equal(winning_side, again.winner)
        and stored_reasons == [again.reasons[code] for code in again.reason]
    )
    missing = np.full(episodes.sides.shape, np.nan)
    for index, metric in enumerate(kept_metrics(plan.metrics, plan.spec.trusted)):
        by_side = missing[rows] if again.metrics is None else again.metrics[:, :, index]
        stored = episodes.metrics.get(metric.name, missing)[rows]
        if not np.array_equal(stored, np.take_along_axis(by_side, sides, axis=1), equal_nan=True):
            return False
    return same_episodes
