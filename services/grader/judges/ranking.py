"""A ranking of players on two or more sides: rate until precise, then play the leaders again."""

from functools import cached_property

import numpy as np

from scrimmage.services.grader.judges import repeats
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.matchmakers import Fixtures, Matchmaker, matchmaker_for
from scrimmage.services.grader.judges.standings import Standings
from scrimmage.services.grader.statistics import elo
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.leaders import FINALISTS, FINALS, FINALS_SHARE
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.ratings import (
    Finals,
    Leaderboard,
    PlayerExtras,
    RankingSummary,
    skipped_policies,
)

DEFAULT_PRECISION = 25.0
_OUT_OF_REACH = 0.5
"""A precision in Elo that is never reached, so that the whole budget is played."""
_BUDGET_FACTOR = 10
_QUICK_BUDGET_FACTOR = 100
"""The default budget is this many times what equals would need: more where games cost little."""


class RankingJudge(Judge):
    def __init__(
        self,
        plan: Plan,
        precision: float | None = None,
        max_games: int | None = None,
        episodes: int | None = None,
    ) -> None:
        """`episodes` for each player is a budget to be spent, with no precision to stop at."""
        self._has_goal = episodes is None
        if episodes:
            precision = _OUT_OF_REACH
            max_games = episodes * plan.spec.task_count * len(plan.players) // len(plan.spec.sides)
            max_games = max(max_games, plan.rotation * plan.spec.task_count * len(plan.players))
        self.plan = plan
        self.precision = precision or DEFAULT_PRECISION
        self.count = len(plan.players)
        self.budget = max_games or self.default_budget(self.count)
        self.wanted = np.ones(self.count, np.bool_)
        """`[players]`: true where the rating must reach the precision."""
        self.first_counter = 0
        self.matchmaking = matchmaker_for(plan)
        self.tally = self._pending = self._finals = self.matchmaking.tally_of(None, plan)
        """The games of all finished rounds."""
        self.games = 0
        self._finals_played = 0
        self._distinct = Distinct()
        self._summary: RankingSummary | None = None

    def default_budget(self, players: int) -> int:
        factor = _QUICK_BUDGET_FACTOR if self.plan.step_cost == "compiled" else _BUDGET_FACTOR
        return factor * players * max(elo.games_for(self.precision) // 2, 64)

    @cached_property
    def standings(self) -> Standings:
        return Standings(self.plan, self.tally, self.plan.roster.anchor)

    def next_round(self) -> Round | None:
        left = self.budget - self.games
        matchmaker = self.matchmaker()
        if not self.games:
            return self.round(matchmaker.first(int(left * (1 - FINALS_SHARE))), "rating", left)
        unreserved = left - self.budget * FINALS_SHARE
        rating = self.round(matchmaker.refinement(self.precision), "rating", unreserved)
        return rating or self._final(matchmaker, left)

    def add(self, round_: Round, episodes: Episodes) -> None:
        self.games += len(episodes)
        self._distinct = self._distinct.including(repeats.fingerprints(episodes))
        self._pending += self.matchmaking.tally_of(episodes, self.plan)
        if self._pending.games >= len(round_):
            self._end_round(round_)

    def cut_short(self, round_: Round) -> None:
        if self._pending.games:
            self._end_round(round_)

    def count_round(self, round_: Round) -> None:
        """Move the games of a round that has ended into the tallies."""
        if round_.stage == "final":
            self._finals += self._pending
            self._finals_played += 1
        self.tally += self._pending

    def _end_round(self, round_: Round) -> None:
        self.count_round(round_)
        self._pending = self.matchmaking.tally_of(None, self.plan)
        self.__dict__.pop("standings", None)
        self._summary = None

    def summary(self) -> RankingSummary:
        self._summary = self._summary or self.summarize()
        return self._summary

    def leaderboard(self) -> Leaderboard:
        return self.standings.leaderboard(self.extras())

    def extras(self) -> list[PlayerExtras]:
        """How each player did in the final rounds."""
        return [
            PlayerExtras(
                finals=Finals(losses=lost, draws=drawn, wins=won) if lost + drawn + won else None
            )
            for lost, drawn, won in self._finals.records(self.count).tolist()
        ]

    def matchmaker(self) -> Matchmaker:
        generator = np.random.default_rng([self.plan.seed % 2**64, self.first_counter + self.games])
        return self.matchmaking(self.plan, self.standings, self.wanted, generator)

    def round(self, fixtures: Fixtures, stage: str, most_games: float) -> Round | None:
        """A round on fresh seeds, scaled down to `most_games`.

        In a suite, each pairing plays every task equally often.
        """
        games_in_a_pass = self.plan.rotation * self.plan.spec.task_count
        counts = -(-fixtures.rotations // self.plan.spec.task_count)
        most = max(int(most_games) // games_in_a_pass, 0)
        if counts.sum() > most:
            counts = np.diff(np.cumsum(counts) * most // counts.sum(), prepend=0)
        if not counts.any():
            return None
        games = games_in_a_pass * counts[counts > 0]
        first = self.first_counter + -self.first_counter % self.plan.rotation + self.games
        players = fixtures.players[counts > 0].astype(np.int32)
        return Round(players, games, first + np.cumsum(games) - games, stage)

    def _final(self, matchmaker: Matchmaker, most_games: int) -> Round | None:
        """The next final among each side's tied leaders. A sole leader plays the second, once."""
        standings = self.standings
        sides = self.standings.ratings.sides
        orders = [standings.order[sides[standings.order] == side] for side in np.unique(sides)]
        tied = [order[standings.tied_for_best[order]][:FINALISTS] for order in orders]
        contested = [leaders for leaders in tied if len(leaders) > 1]
        if self._finals_played >= (FINALS if contested else 1):
            return None
        games = elo.games_for(self.precision) * (self._finals_played + 1) // 2
        if not contested:
            contested = [order[:2] for order in orders]
            games = max(games // 4, 64)
        return self.round(matchmaker.final(np.concatenate(contested), games), "final", most_games)

    def summarize(self) -> RankingSummary:
        board = self.leaderboard()
        ratings = self.standings.ratings
        distinct = min(self._distinct.count, self.games)
        exact = ratings.deterministic.any()
        if self.games and not exact and repeats.are_few(distinct, self.games, len(ratings.tally)):
            board.warnings.append(repeats.warning(self.plan, distinct, self.games))
        widest = ratings.excess(self.precision)[self.wanted].max(initial=0)
        if (
            self._has_goal
            and widest > 1
            and self.games + self.plan.rotation >= self.budget * (1 - FINALS_SHARE)
        ):
            board.warnings.append(
                f"The budget of {self.budget:,} games ran out with the widest interval at "
                f"+/-{self.precision * widest**0.5:.0f} Elo. Raise `max_games=N` to narrow it."
            )
        bounded = ~ratings.links.open_above & ~ratings.links.open_below
        precise = bounded & (ratings.half_width <= self.precision)
        return RankingSummary(
            **board,
            skipped=skipped_policies(self.plan),
            distinct_episodes=distinct,
            precision=self.precision if self._has_goal else None,
            precision_reached=bool(precise[self.wanted].all()) if self._has_goal else None,
        )
