"""A ranking of players on two sides: rate until precise, then play the leaders again."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import pairs, repeats
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.standings import Standings
from scrimmage.services.grader.statistics import cycles, elo, schedule
from scrimmage.services.grader.statistics.bradley_terry import Floats
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.leaders import FINALISTS, FINALS, FINALS_SHARE
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts.episodes import Episodes
from scrimmage.shared.contracts.jobs import Round
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.contracts.rating_results import (
    Finals,
    PlayerExtras,
    RankingSummary,
    skipped_policies,
)

DEFAULT_PRECISION = 25.0
_BUDGET_FACTOR = 10
"""The default budget is this many times what equally strong players would need."""
_MOST_EXACT_OPPONENTS = 24
_UPSETS, _UPSET_PAIRS = 8, 32


class RankingJudge(Judge):
    def __init__(
        self, plan: Plan, precision: float | None = None, max_games: int | None = None
    ) -> None:
        self.plan = plan
        self.precision = precision or DEFAULT_PRECISION
        self.count = len(plan.players)
        self.budget = max_games or self.default_budget(self.count)
        self.wanted = np.ones(self.count, np.bool_)
        """`[players]`: true where the rating must reach the precision."""
        self.first_counter = 0
        self.tally = Tally()
        """The games of all finished rounds."""
        self.games = 0
        self._pending = Tally()
        self._finals = Tally()
        self._finals_played = 0
        self._distinct = Distinct()

    def default_budget(self, players: int) -> int:
        return _BUDGET_FACTOR * players * max(elo.games_for(self.precision) // 2, 64)

    @cached_property
    def standings(self) -> Standings:
        return Standings(self.plan, self.tally, self.plan.roster.anchor)

    def next_round(self) -> Round | None:
        left = self.budget - self.games
        if not self.games:
            most_pairs = max(int(left * (1 - FINALS_SHARE)) // 2, self.count)
            first = schedule.first_round(self.count, most_pairs, self.generator())
            return self.round(first, "rating", left)
        rating = self.round(self.refinement(), "rating", left - self.budget * FINALS_SHARE)
        return rating or self.round(self._final(), "final", left)

    def add(self, round_: Round, episodes: Episodes) -> None:
        self.games += len(episodes)
        self._distinct = self._distinct.including(repeats.fingerprints(episodes))
        self._pending += pairs.tally_of(episodes)
        if 2 * self._pending.pairs.sum() < len(round_):
            return
        if round_.stage == "final":
            self._finals += self._pending
            self._finals_played += 1
        self.tally, self._pending = self.tally + self._pending, Tally()
        for stale in ("standings", "_summary"):
            self.__dict__.pop(stale, None)

    def summary(self) -> RankingSummary:
        return self._summary

    def extras(self) -> list[PlayerExtras]:
        """How each player did in the final rounds."""
        return [
            PlayerExtras(
                finals=Finals(losses=lost, draws=drawn, wins=won) if lost + drawn + won else None
            )
            for lost, drawn, won in self._finals.records(self.count).tolist()
        ]

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed % 2**64, self.first_counter + self.games])

    def refinement(self) -> Floats:
        """The games still needed to rate the wanted players to the precision."""
        ratings, allowed = self.standings.ratings, self._allowed()
        # Deterministic pairings would otherwise fill the whole round robin.
        exact = ratings.tally.per_player(ratings.deterministic, self.count)
        saturated = exact >= min(_MOST_EXACT_OPPONENTS, max(self.count / 3, schedule.SMALL_POOL))
        eligible = allowed & ~((saturated[:, None] | saturated) & self._exact())
        sharper = schedule.sharpen(ratings, self.precision, self.wanted, eligible, self.generator())
        return sharper + schedule.probe(ratings, self.wanted, allowed)

    def round(self, wanted_pairs: Floats, stage: str, most_games: float) -> Round | None:
        """A round on fresh seeds, from pairs `[players, players]`, scaled down to `most_games`."""
        wanted_pairs = (
            np.where(self._exact(), np.minimum(wanted_pairs, 1), wanted_pairs) * self._allowed()
        )
        pairings = np.argwhere(np.triu(wanted_pairs) > 0)
        counts = wanted_pairs[tuple(pairings.T)].astype(np.int64)
        most = max(int(most_games) // 2, 0)
        if counts.sum() > most:
            counts = np.diff(np.cumsum(counts) * most // counts.sum(), prepend=0)
        if not counts.any():
            return None
        games = 2 * counts[counts > 0]
        counters = self.first_counter + self.games + np.cumsum(games) - games
        return Round(pairings[counts > 0].astype(np.int32), games, counters, stage)

    def _exact(self) -> NDArray[np.bool_]:
        return self.standings.unvarying[:, None] & self.standings.unvarying

    def _allowed(self) -> NDArray[np.bool_]:
        """`[players, players]`: the pairings in which more games could change a rating."""
        met = self.tally.square(self.tally.pairs, self.count) > 0
        useless = (met & self._exact()) | np.eye(self.count, dtype=np.bool_)
        return ~useless & (self.wanted[:, None] | self.wanted)

    def _final(self) -> Floats:
        """Pairs for a final among the leaders. A sole leader plays one, against the second."""
        order = self.standings.order
        leaders = order[self.standings.tied_for_best[order]][:FINALISTS]
        games = elo.games_for(self.precision) * (self._finals_played + 1) // 2
        if self._finals_played >= (FINALS if len(leaders) > 1 else 1):
            return np.zeros((self.count, self.count))
        if len(leaders) == 1:
            leaders, games = order[:2], max(games // 4, 64)
        final = schedule.final(self.standings.ratings, leaders, games, self.generator())
        return np.maximum(final, self._upsets())

    def _upsets(self) -> Floats:
        """More pairs where the lower-rated player seems to win, since that may reveal a cycle."""
        tally, strength = self.standings.ratings.tally, self.standings.ratings.strength
        favourite = np.sign(strength[tally.players[:, 0]] - strength[tally.players[:, 1]])
        surprise = -favourite * cycles.evidence(tally) * (self.standings.winners == 0)
        chosen = np.zeros(len(tally))
        chosen[np.argsort(-surprise, kind="stable")[:_UPSETS]] = _UPSET_PAIRS
        return tally.square(chosen * (surprise > 2), self.count)

    @cached_property
    def _summary(self) -> RankingSummary:
        board = self.standings.leaderboard(self.extras())
        ratings, distinct = self.standings.ratings, min(self._distinct.count, self.games)
        widest = schedule.imprecision(ratings, self.precision)[self.wanted].max(initial=0)
        exact = ratings.deterministic.any()
        if self.games and not exact and repeats.are_few(distinct, self.games, len(self.tally)):
            board.warnings.append(repeats.warning(self.plan, distinct, self.games))
        if widest > 1 and self.games + 2 >= self.budget * (1 - FINALS_SHARE):
            board.warnings.append(
                f"The budget of {self.budget:,} games ran out with the widest interval at "
                f"+/-{self.precision * widest**0.5:.0f} Elo. Raise `max_games=N` to narrow it."
            )
        return RankingSummary(
            **board,
            skipped=skipped_policies(self.plan),
            distinct_episodes=distinct,
            precision=self.precision,
            precision_reached=bool(len(self.tally) and widest <= 1),
        )
