"""What rankings by mean return share: play on common seeds, the table, and who is tied for best."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import determinism, pairs, ranking_sentences, repeats
from scrimmage.services.grader.judges.judge import NO_FLOOR, Judge
from scrimmage.services.grader.statistics import leaders, means
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.services.grader.statistics.seed_table import Leads, Mask, SeedTable
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import WINNER_STAGE, Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.ratings import (
    Finals,
    RankedPlayer,
    RankingSummary,
    skipped_policies,
)

DEFAULT_SEEDS = 1024
"""The default budget has about this many episodes for each player."""


class ReturnJudge(Judge):
    """Where the game has several sides, the plan's last players are everyone's opponents.

    A seed's return is then the mean over the sides that the ranked player takes on it.
    """

    looks = leaders.LOOKS
    """How often the players may be compared before the job ends."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.count = len(plan.players) - len(plan.spec.sides) + 1
        self.everyone = np.ones(self.count, np.bool_)
        self.limits = plan.limits()
        self.tasks = plan.spec.task_count
        exact = determinism.declared(plan)
        self.table = SeedTable(self.limits, exact[: self.count] & exact[self.count :].all())
        self.games = 0
        self._distinct = Distinct()
        self._pending: list[tuple[NDArray[np.int32], NDArray[np.float64]]] = []
        self._pending_games = 0
        self._summary: RankingSummary | None = None

    @abstractmethod
    def record(self, stage: str, returns: dict[int, NDArray[np.float64]]) -> None:
        """Count a round, from the returns of each player who took part."""

    @abstractmethod
    def summarize(self) -> RankingSummary: ...

    def add(self, round_: Round, episodes: Episodes) -> None:
        rotation = self.plan.rotation
        players = episodes.players[::rotation, 0]
        returns = episodes.returns[:, 0].reshape(-1, rotation).mean(axis=1)
        self.games += len(episodes)
        self._distinct = self._distinct.including(repeats.fingerprints(episodes))
        self._pending.append((players, returns))
        self._pending_games += len(episodes)
        if self._pending_games >= len(round_):
            self._end_round(round_)

    def cut_short(self, round_: Round) -> None:
        if self._pending:
            self._end_round(round_)

    def _end_round(self, round_: Round) -> None:
        players, returns = map(np.concatenate, zip(*self._pending, strict=True))
        self._pending = []
        self._pending_games = 0
        self.record(round_.stage, {p: returns[players == p] for p in np.unique(players).tolist()})
        self._summary = None

    def summary(self) -> RankingSummary:
        self._summary = self._summary or self.summarize()
        return self._summary

    def moments(self, returns: NDArray[np.float64]) -> Moments:
        return Moments.of(returns, self.tasks)

    def at_most(self, seeds: Any) -> Any:
        """`seeds`, rounded down so that every task of a suite gets as many."""
        return seeds - seeds % self.tasks

    def round(self, players: NDArray[np.int64], seeds: Any, stage: str) -> Round:
        """A round in which each of `players` plays its next `seeds`: one number, or one each.

        A winner skips to the seeds that nobody has played.
        """
        opponents = np.arange(self.count, len(self.plan.players))
        pairings = np.column_stack([players, np.tile(opponents, (len(players), 1))])
        games = np.full(len(players), self.plan.rotation) * seeds
        first_seeds = self.table.counts[players]
        if stage == WINNER_STAGE:
            first_seeds[:] = self.table.counts.max()
        counters = first_seeds * self.plan.rotation
        return Round(pairings.astype(np.int32), games, counters, stage)

    @cached_property
    def tie_error(self) -> float:
        """The chance that one comparison wrongly calls a player worse than the leader."""
        return leaders.error_each(self.count - 1, self.looks)

    def tied_for_best(self, among: Mask) -> Mask:
        """`[players]`: those `among` who are not surely worse than the leader among them."""
        return among & self.not_behind(self.table.against(self.table.leader(among)))

    def not_behind(self, leads: Leads) -> Mask:
        """`[players]`: those who are not surely worse than the leader of `leads`."""
        rounding = 1e-9 * np.abs(self.table.means).max()
        return np.asarray(leads.greatest(self.tie_error) >= -rounding)

    def board(
        self,
        samples: list[NDArray[np.float64]],
        fresh: list[NDArray[np.float64]],
        error: Any = 0.05,
    ) -> RankingSummary:
        """The table, in the plan's order, and without what only one kind of ranking has.

        Each player's mean and interval come from its `samples`, and its finals from its `fresh`.
        """
        plan = self.plan
        tied = self.tied_for_best(self.everyone)
        networks = pairs.checkpoints(plan)[: self.count]
        tied_networks = tied if networks.all() else self.tied_for_best(networks)
        moments = [self.moments(sample) for sample in samples]
        intervals = self.intervals(moments, error)
        players = [
            RankedPlayer(
                policy=player.name,
                policy_id=plan.policy_id(i),
                index=i,
                step=player.step,
                mean_return=moments[i].mean if moments[i].count else None,
                mean_return_ci95=intervals[i],
                return_floor=self._floor(moments[i]) if intervals[i] else None,
                games=moments[i].count * plan.rotation,
                tied_for_best=bool(tied[i]),
                tied_for_best_checkpoint=bool(tied_networks[i]),
                side=None,
                finals=_finals(self.moments(fresh[i])),
            )
            for i, player in enumerate(plan.players[: self.count])
        ]
        distinct = min(self._distinct.count, self.games)
        few = self.games and repeats.are_few(distinct, self.games, self.count)
        warnings = [repeats.warning(plan, distinct, self.games)] if few else []
        if any(intervals) and self.limits.are_unknown:
            warnings.append(NO_FLOOR)
        return RankingSummary(
            games=self.games,
            first_side_elo=None,
            players=players,
            cycles=[],
            misfits=[],
            warnings=warnings,
            skipped=skipped_policies(plan),
            distinct_episodes=distinct,
            precision=None,
            precision_reached=None,
            conclusions=self._tie_sentences(tied),
        )

    def intervals(self, samples: list[Moments], error: Any = 0.05) -> list[list[float] | None]:
        """Each player's interval. A player with only one possible episode has none."""
        counts = np.array([sample.fewest for sample in samples])
        known = np.flatnonzero((counts > 1) & ~self.table.exact).tolist()
        intervals: dict[int, list[float]] = {}
        if known:
            stacked = Moments.stacked([samples[player] for player in known])
            errors = np.broadcast_to(error, self.count)[known]
            ends = np.transpose(means.interval(stacked, self.limits, errors))
            intervals = dict(zip(known, ends.tolist(), strict=True))
        return [intervals.get(player) for player in range(self.count)]

    def _floor(self, sample: Moments) -> float:
        return float(means.extremes(sample, self.limits)[0])

    def _tie_sentences(self, tied: Mask) -> list[str]:
        leader = self.table.leader(self.everyone)
        rivals = tied & (np.arange(self.count) != leader)
        if not rivals.any() or self.table.counts.min() < 2 * self.tasks:
            return []
        rival = self.table.leader(rivals)
        gap, more = self.table.against(leader).seeds_to_settle(rival, self.tie_error)
        return [ranking_sentences.tie(ranking_sentences.amount(gap), more, "episodes")]


def _finals(moments: Moments) -> Finals | None:
    return Finals(games=moments.count, mean_return=moments.mean) if moments.count else None
