"""A race for the best mean return, in which only those who may still be the best play on.

Every round compares each player with the leader. A player who was dropped comes back if the leader
is no longer so surely ahead of it.
"""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import ranking_sentences
from scrimmage.services.grader.judges.judge import STOPPED_ERROR
from scrimmage.services.grader.judges.return_judge import DEFAULT_SEEDS, ReturnJudge
from scrimmage.services.grader.statistics import leaders, means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.contracts.jobs.kinds import WINNER_STAGE, Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.ratings import RankingSummary

MARGIN = 0.02
"""The margin, as a share of the leader's lead over random play."""
_FIRST_SEEDS = 8
"""In a suite, each task gets this many."""
_DEFAULT_PASSES = 64
_LEAST_FRESH_SEEDS = 100
_FAR_MARGINS = 3
_SPARE_PLAYERS = 4
"""The default budget counts this many more players, so that a small pool can finish its race."""


class ReturnRaceJudge(ReturnJudge):
    """In a comparison the winner plays no fresh seeds, because the comparison scores it itself."""

    looks = leaders.RACE_LOOKS

    def __init__(self, plan: Plan, max_games: int | None = None) -> None:
        super().__init__(plan)
        default = max(DEFAULT_SEEDS, _DEFAULT_PASSES * self.tasks) * (self.count + _SPARE_PLAYERS)
        self._budget = max_games or default
        self._replays_winner = plan.parent is None
        reserved = int(self._budget * leaders.FINALS_SHARE) if self._replays_winner else 0
        least = 2 * self.count * plan.rotation * self.tasks
        self._race_budget = max(self._budget - reserved, least)
        self._leader = 0
        self._margin: float | None = None
        self._rivals = np.arange(self.count) != self._leader
        """`[players]`: those who must play on against the leader."""
        self._margin_reached = False
        self._fresh = np.empty(0)
        """The winner's returns on seeds that had no part in choosing it."""

    def next_round(self) -> Round | None:
        if not self.games:
            affordable = self._race_budget // (self.count * self.plan.rotation)
            seeds = min(_FIRST_SEEDS * self.tasks, self.at_most(affordable))
            return self.round(np.arange(self.count), seeds, "rating")
        return None if len(self._fresh) else self._racing_round() or self._winner_round()

    def record(self, stage: str, returns: dict[int, NDArray[np.float64]]) -> None:
        if stage == WINNER_STAGE:
            (self._fresh,) = returns.values()
            return
        for player, own in returns.items():
            self.table.extend(player, own)
        self._leader = self.table.leader(self.everyone)
        self._margin = self._margin_of(self.moments(self.table.returns[self._leader]))
        leads = self.table.against(self._leader)
        tied = self.not_behind(leads)
        threats = leads.greatest(leaders.margin_error(int(tied.sum()) - 1)) > self._margin
        self._margin_reached = not threats.any()
        # A player who looks far behind plays until that is sure, or the table would call it tied.
        gaps = self.table.means[self._leader] - self.table.means
        self._rivals = threats | (tied & (gaps > _FAR_MARGINS * self._margin))

    def summarize(self) -> RankingSummary:
        samples = list(self.table.returns)
        fresh = [np.empty(0)] * self.count
        errors = np.full(self.count, STOPPED_ERROR)
        if len(self._fresh):
            samples[self._leader] = fresh[self._leader] = self._fresh
            errors[self._leader] = 0.05
        board = self.board(samples, fresh, errors)
        winner = board.players[self._leader]
        winner["games"] = int(self.table.counts[self._leader] + len(self._fresh))
        others = np.argsort(-self.table.means, kind="stable")
        board.update(
            players=[winner, *(board.players[i] for i in others if i != self._leader)],
            margin=self._margin,
            margin_reached=self._margin_reached,
        )
        if self._margin is None or self.count == 1:
            return board
        margin = ranking_sentences.amount(self._margin)
        if self._margin_reached:
            fresh_episodes = len(self._fresh)
            board.conclusions.insert(
                0, ranking_sentences.winner(margin, fresh_episodes, "episodes")
            )
        elif self._racing_round() is None:
            board.warnings.append(ranking_sentences.budget_spent(self._budget, margin))
        return board

    def _margin_of(self, leader: Moments) -> float:
        """A share of the leader's lead over random play or, if it has none, of the full range."""
        if self.limits.random is not None and leader.mean > self.limits.random:
            return float(MARGIN * (leader.mean - self.limits.random))
        floor, ceiling = means.extremes(leader, self.limits)
        worst = min(returns.min(initial=float(floor)) for returns in self.table.returns)
        return float(MARGIN * (ceiling - worst))

    def _racing_round(self) -> Round | None:
        """Each rival's seeds grow by half, but not beyond those of the median rival.

        The leader is in every comparison, so it plays more: by the square root of the number of
        its rivals, which is Dunnett's rule for a control group.
        """
        if not self._rivals.any():
            return None
        counts = self.table.counts
        grown = np.ceil(1.5 * counts)
        usual = np.quantile(grown[self._rivals], 0.5, method="lower")
        targets = np.minimum(grown, usual) * self._rivals
        targets[self._leader] = usual * np.sqrt(self._rivals.sum())
        seeds = self.plan.spec.whole_passes(np.maximum(targets.astype(np.int64) - counts, 0))
        left = (self._race_budget - self.games) // self.plan.rotation
        if seeds.sum() > left:
            # The last round shrinks to fit the budget. Under a fifth of it is not worth the wait.
            seeds = self.at_most(seeds * left // seeds.sum()) * (5 * left >= seeds.sum())
        players = np.flatnonzero(seeds)
        return self.round(players, seeds[players], "rating") if len(players) else None

    def _winner_round(self) -> Round | None:
        if not self._replays_winner or self.table.exact[self._leader]:
            return None
        wanted = max(self.table.counts[self._leader] // 2, _LEAST_FRESH_SEEDS)
        seeds = self.at_most(min(wanted, self._budget - self.games))
        if seeds < 2 * self.tasks:
            return None
        return self.round(np.array([self._leader]), seeds, WINNER_STAGE)
