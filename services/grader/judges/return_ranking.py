"""A ranking of players with one side, in which everyone plays the same number of common seeds."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges.return_judge import DEFAULT_SEEDS, ReturnJudge
from scrimmage.services.grader.statistics.leaders import FINALISTS, FINALS, FINALS_SHARE
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.ratings import RankingSummary

_FIRST_SEEDS = 32
_FIRST_PASSES = 8
_MOST_SEEDS = 2**16
_DEFAULT_PRECISION = 0.02
"""As a share of the range of returns."""


class ReturnRankingJudge(ReturnJudge):
    """`precision` is half the interval of a mean return. `episodes` fixes each player's count."""

    def __init__(
        self,
        plan: Plan,
        precision: float | None = None,
        max_games: int | None = None,
        episodes: int | None = None,
    ) -> None:
        super().__init__(plan)
        self._episodes = episodes and episodes * self.tasks
        self._asked_precision = precision
        self._budget = max_games or self.count * DEFAULT_SEEDS * (1 + FINALS)
        share = int(max_games * (1 - FINALS_SHARE)) // self.count if max_games else DEFAULT_SEEDS
        self._most_seeds = max(self.at_most(min(share, _MOST_SEEDS)), 2 * self.tasks)
        self._seeds = 0
        """How many seeds everyone has played. The finals take the seeds that follow."""
        self._finals_played = 0

    def next_round(self) -> Round | None:
        seeds = self._seeds
        everyone = np.arange(self.count)
        if self._episodes:
            return None if seeds else self.round(everyone, self._episodes, "rating")
        if seeds < self._most_seeds and not self._precise():
            first = self.plan.spec.whole_passes(max(_FIRST_SEEDS, _FIRST_PASSES * self.tasks))
            more = min(max(seeds, first), self._most_seeds - seeds)
            return self.round(everyone, more, "rating")
        order = self._order()
        leaders = order[self.tied_for_best(self.everyone)[order]][:FINALISTS]
        if self._finals_played >= (FINALS if len(leaders) > 1 else 1) or self.table.exact.all():
            return None
        leaders = leaders if len(leaders) > 1 else order[:2]
        more = min(seeds, self.at_most((self._budget - self.games) // len(leaders)))
        return (
            self.round(leaders, more, "final") if more > self.tasks and len(leaders) > 1 else None
        )

    def record(self, stage: str, returns: dict[int, NDArray[np.float64]]) -> None:
        for player, own in returns.items():
            self.table.extend(player, own)
        if stage == "final":
            self._finals_played += 1
        else:
            self._seeds = int(self.table.counts.min())

    def summarize(self) -> RankingSummary:
        replayed = self.table.returns if self._finals_played else [np.empty(0)] * self.count
        board = self.board(list(self._common()), [returns[self._seeds :] for returns in replayed])
        board.update(players=[board.players[player] for player in self._order()])
        if self._episodes:
            return board
        precise = self._precise()
        board.update(precision=self._precision(), precision_reached=precise)
        if self._seeds >= self._most_seeds and not precise:
            board.warnings.append(
                f"The budget ran out at {self._most_seeds:,} episodes for each player, before "
                f"every interval was within +/-{self._precision():.3g}. Raise `max_games=N`."
            )
        return board

    def _common(self) -> NDArray[np.float64]:
        """`[players, seeds]`: the returns on the seeds that everyone played."""
        return np.array([returns[: self._seeds] for returns in self.table.returns])

    def _order(self) -> NDArray[np.int64]:
        return np.argsort(-self._common().sum(axis=1), kind="stable")

    def _precision(self) -> float | None:
        if self._asked_precision or not self._seeds:
            return self._asked_precision
        low, high = self.plan.bounds or (self._common().min(), self._common().max())
        return _DEFAULT_PRECISION * float(high - low)

    def _precise(self) -> bool:
        intervals = self.intervals([self.moments(returns) for returns in self._common()])
        widest = max((high - low for low, high in filter(None, intervals)), default=0)
        return self._seeds > 0 and widest / 2 <= (self._precision() or 0)
