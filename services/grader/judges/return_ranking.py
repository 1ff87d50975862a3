"""A ranking of players with one side: by mean return, all on the same seeds."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import pairs, repeats
from scrimmage.services.grader.judges.common_seeds import CommonSeeds
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.leaders import FINALISTS, FINALS, FINALS_SHARE, outclassed
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.contracts.episodes import Episodes
from scrimmage.shared.contracts.jobs import Round
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.contracts.rating_results import (
    Finals,
    RankedPlayer,
    RankingSummary,
    skipped_policies,
)

_FIRST_SEEDS = 32
_DEFAULT_SEEDS, _MOST_SEEDS = 1024, 2**16
_DEFAULT_PRECISION = 0.02
"""As a share of the range of returns."""


class ReturnRankingJudge(Judge):
    """`precision` is half the interval of a mean return. `episodes` fixes each player's count."""

    def __init__(
        self,
        plan: Plan,
        precision: float | None = None,
        max_games: int | None = None,
        episodes: int | None = None,
    ) -> None:
        self._episodes = episodes
        self._plan = plan
        self._asked_precision = precision
        count = len(plan.players)
        self._budget = max_games or count * _DEFAULT_SEEDS * (1 + FINALS)
        share = int(max_games * (1 - FINALS_SHARE)) // count if max_games else _DEFAULT_SEEDS
        self._most_seeds = min(max(share, 2), _MOST_SEEDS)
        self._common = np.empty((count, 0))
        """`[players, seeds]`: returns on the seeds that everyone played."""
        self._finals: list[tuple[NDArray[np.int32], NDArray[np.float64]]] = []
        self._pending = CommonSeeds()
        self._games = 0
        self._distinct = Distinct()
        self._digests = np.tile(np.array([[2**64 - 1], [0]], np.uint64), count)
        """`[2, players]`: each player's least and greatest episode digest."""

    def next_round(self) -> Round | None:
        seeds = self._common.shape[1]
        if self._episodes:
            everyone = np.arange(len(self._common))
            return None if seeds else self._round(everyone, self._episodes, "rating")
        if seeds < self._most_seeds and not self._precise():
            more = min(max(seeds, _FIRST_SEEDS), self._most_seeds - seeds)
            return self._round(np.arange(len(self._common)), more, "rating")
        order = self._order()
        leaders = order[~self._outclassed()[order].any(axis=1)][:FINALISTS]
        if len(self._finals) >= (FINALS if len(leaders) > 1 else 1) or self._repeated().all():
            return None
        leaders = leaders if len(leaders) > 1 else order[:2]
        more = min(seeds, (self._budget - self._games) // len(leaders))
        return self._round(leaders, more, "final") if more > 1 and len(leaders) > 1 else None

    def add(self, round_: Round, episodes: Episodes) -> None:
        self._games += len(episodes)
        self._distinct = self._distinct.including(repeats.fingerprints(episodes))
        np.minimum.at(self._digests[0], episodes.players[:, 0], episodes.digest)
        np.maximum.at(self._digests[1], episodes.players[:, 0], episodes.digest)
        self._pending.add(episodes, episodes.returns[:, 0])
        if self._pending.episodes >= len(round_):
            self._end_round(round_)

    def cut_short(self, round_: Round) -> None:
        if self._pending.episodes:
            self._end_round(round_)

    def _end_round(self, round_: Round) -> None:
        players, returns = self._pending.take(round_)
        if round_.stage == "final" and returns.size:
            self._finals.append((players, returns))
        elif returns.size:
            self._common = np.hstack([self._common, returns])
        self.__dict__.pop("_summary", None)

    def summary(self) -> RankingSummary:
        return self._summary

    def _round(self, players: NDArray[np.int64], seeds: int, stage: str) -> Round:
        used = self._common.shape[1] + sum(returns.shape[1] for _, returns in self._finals)
        games, counters = np.full(len(players), seeds), np.full(len(players), used)
        return Round(players[:, None].astype(np.int32), games, counters, stage)

    def _order(self) -> NDArray[np.int64]:
        return np.argsort(-self._common.sum(axis=1), kind="stable")

    def _repeated(self) -> NDArray[np.bool_]:
        """`[players]`: who played one and the same episode on every seed."""
        return self._digests[0] == self._digests[1]

    def _precision(self) -> float | None:
        if self._asked_precision or not self._common.size:
            return self._asked_precision
        low, high = self._plan.bounds or (self._common.min(), self._common.max())
        return _DEFAULT_PRECISION * float(high - low)

    def _intervals(self) -> list[tuple[float, float] | None]:
        bounds = self._plan.spec.return_bounds
        return [
            None if repeated else Moments.of(returns).interval(bounds)
            for returns, repeated in zip(self._common, self._repeated(), strict=True)
        ]

    def _precise(self) -> bool:
        widest = max((high - low for low, high in filter(None, self._intervals())), default=0)
        return self._common.size > 0 and widest / 2 <= (self._precision() or 0)

    def _outclassed(self) -> NDArray[np.bool_]:
        """`[players, players]`: where the row is surely below the column, on their common seeds."""
        count = len(self._common)
        below = np.zeros((count, count), np.bool_)
        players, returns = np.arange(count, dtype=np.int32), self._common
        rounds: list[tuple[NDArray[Any], NDArray[Any]]] = [(players, returns[:, :0]), *self._finals]
        for finalists, fresh in rounds:
            kept = np.isin(finalists, players)
            rows = [players.tolist().index(player) for player in finalists[kept]]
            players, returns = finalists[kept], np.hstack([returns[rows], fresh[kept]])
            if len(players) > 1 and (seeds := returns.shape[1]) > 1:
                means, covariance = returns.mean(axis=1), np.cov(returns) / seeds
                below[np.ix_(players, players)] = outclassed(
                    means, covariance, count - 1, seeds - 1
                )
        return below

    @cached_property
    def _summary(self) -> RankingSummary:
        seeds, below, intervals = self._common.shape[1], self._outclassed(), self._intervals()
        checkpoints = pairs.checkpoints(self._plan)
        players = [
            RankedPlayer(
                policy=player.name,
                policy_id=self._plan.policy_id(i),
                index=i,
                step=player.step,
                mean_return=Moments.of(self._common[i]).mean if seeds else None,
                mean_return_ci95=list(interval) if interval else None,
                games=seeds,
                tied_for_best=not below[i].any(),
                tied_for_best_checkpoint=bool(checkpoints[i] and not below[i, checkpoints].any()),
                side=None,
                finals=self._final_result(i),
            )
            for i, (player, interval) in enumerate(zip(self._plan.players, intervals, strict=True))
        ]
        distinct = min(self._distinct.count, self._games)
        return RankingSummary(
            games=self._games,
            first_side_elo=None,
            players=[players[player] for player in self._order()],
            cycles=[],
            misfits=[],
            warnings=self._warnings(distinct),
            skipped=skipped_policies(self._plan),
            distinct_episodes=distinct,
            precision=None if self._episodes else self._precision(),
            precision_reached=None if self._episodes else self._precise(),
        )

    def _final_result(self, player: int) -> Finals | None:
        fresh = [returns[finalists == player].ravel() for finalists, returns in self._finals]
        moments = sum(map(Moments.of, fresh), Moments())
        return Finals(games=moments.count, mean_return=moments.mean) if moments.count else None

    def _warnings(self, distinct: int) -> list[str]:
        warnings = []
        if self._games and repeats.are_few(distinct, self._games, len(self._common)):
            warnings.append(repeats.warning(self._plan, distinct, self._games))
        if not self._episodes and self._common.shape[1] >= self._most_seeds and not self._precise():
            warnings.append(
                f"The budget ran out at {self._most_seeds:,} episodes for each player, before "
                f"every interval was within +/-{self._precision():.3g}. Raise `max_games=N`."
            )
        return warnings
