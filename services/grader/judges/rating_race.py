"""A race for the best rating, on two or more sides.

Games go to the leaders and to the rivals who may still beat them by the margin. Everyone else plays
only as their opponent, since a rating is about the whole pool. At the end each winner's games are
played again on fresh seeds, and replace those that made it the winner.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from scrimmage.services.grader.judges import ranking_sentences
from scrimmage.services.grader.judges.judge import STOPPED_ERROR
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.standings import Mask, Standings
from scrimmage.services.grader.statistics import elo, leaders, schedule
from scrimmage.services.grader.statistics.bradley_terry import Floats
from scrimmage.services.grader.statistics.moments import Z95, difference_variances
from scrimmage.services.grader.statistics.plackett_luce import Lineups
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts.jobs.kinds import WINNER_STAGE, Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.ratings import Finals, Leaderboard, RankingSummary

_GROWTH = 1 / 4
"""A round has this share of the contenders' games so far. Many count for two of them."""
_FIELD_MARGINS = 2.75
"""Even a hopeless player is rated to within this many margins. Ratings from fewer games spread
too widely, which would flatter the leaders' distance from the pool."""
_MOST_FRESH = 4
"""A winner replays its games, up to this many times what measures two equals to the margin."""
_WIDENING = float(-ndtri(STOPPED_ERROR / 2)) / Z95


class RatingRaceJudge(RankingJudge):
    """`margin` is in Elo."""

    def __init__(
        self, plan: Plan, margin: float | None = None, max_games: int | None = None
    ) -> None:
        super().__init__(plan, margin, max_games)
        self._has_goal = False
        self._sides = np.array([player.side or 0 for player in plan.players])
        self._draws = np.zeros(self.count)
        """`[players]`: with three or more sides, how many line-ups were drawn for each."""

    @cached_property
    def standings(self) -> Standings:
        """The standings of the race, without the winners' fresh games."""
        density = self._density(self.tally, self._draws)
        return Standings(self.plan, self.tally, self.plan.roster.anchor, density)

    def next_round(self) -> Round | None:
        if self._finals_played:
            return None
        left = self.budget - self.games
        matchmaker = self.matchmaker()
        if not self.games:
            return self.round(matchmaker.first(int(self._unreserved())), "rating", left)
        games = self.standings.ratings.records.sum(axis=1)
        contenders = self._contenders()
        if contenders.any():
            more = max(_GROWTH * games[contenders].sum() / self.plan.rotation, schedule.FIRST_PAIRS)
            fixtures = matchmaker.focus(contenders, int(more))
            if round_ := self.round(fixtures, "rating", self._unreserved()):
                return round_
        winners = self._leaders()
        least = elo.games_for(self.precision)
        fresh = np.clip(games[winners], least, _MOST_FRESH * least).sum() // self.plan.rotation
        return self.round(matchmaker.replay(winners, int(fresh)), WINNER_STAGE, left)

    def count_round(self, round_: Round) -> None:
        if round_.stage == WINNER_STAGE:
            self._finals = self._pending
            self._finals_played = 1
            return
        if len(self.tally):
            contenders = self._contenders()
            self._draws = self._draws + contenders * len(self._pending) / contenders.sum()
        else:
            sides = self._sides
            self._draws = len(self._pending) / np.bincount(sides)[sides] / len(np.unique(sides))
        self.tally += self._pending

    def leaderboard(self) -> Leaderboard:
        raced = self.standings.leaderboard()
        board = self._replayed().leaderboard() if self._finals_played else raced
        board.update(games=raced.games + self._finals.games, conclusions=raced.conclusions)
        verdicts = {player.index: player for player in raced.players}
        replayed = self._leaders() & bool(self._finals_played)
        records = self._finals.records(self.count).tolist()
        for player in board.players:
            lost, drawn, won = records[player.index]
            for verdict in ("tied_for_best", "tied_for_best_checkpoint"):
                player[verdict] = verdicts[player.index][verdict]
            finals = Finals(losses=lost, draws=drawn, wins=won)
            player["finals"] = finals if replayed[player.index] else None
            # The winner's interval is widened too, since it was measured against stopped players.
            player["elo_ci95"] = [
                end and round(player.elo + _WIDENING * (end - player.elo), 2)
                for end in player.elo_ci95
            ]
        return board

    def summarize(self) -> RankingSummary:
        summary = super().summarize()
        reached = bool(self.games) and not self._rivals().any()
        summary.update(margin=self.precision, margin_reached=reached)
        margin = f"{self.precision:g} Elo"
        if reached:
            summary.conclusions.insert(
                0, ranking_sentences.winner(margin, self._finals.games, "games")
            )
        elif self.games and self._unreserved() < self.plan.rotation:
            summary.warnings.append(ranking_sentences.budget_spent(self.budget, margin))
        return summary

    def _unreserved(self) -> float:
        """How many games the race may still play."""
        return self.budget * (1 - leaders.FINALS_SHARE) - self.games

    def _leaders(self) -> Mask:
        """`[players]`: the leader of each side that has more than one player."""
        sides = self._sides
        return (self.standings.leader_of == np.arange(self.count)) & (np.bincount(sides)[sides] > 1)

    def _reach(self, covariance: Floats) -> Floats:
        """`[players]`: how many Elo each one's lead over its leader may be above the estimate."""
        standings = self.standings
        sides = self._sides
        tied = np.bincount(sides, standings.tied_for_best).astype(int)
        critical = -ndtri([leaders.margin_error(count - 1) for count in tied])
        variances = difference_variances(covariance)[np.arange(self.count), standings.leader_of]
        return np.asarray(elo.ELO_PER_UNIT * critical[sides] * np.sqrt(variances))

    def _rivals(self) -> Mask:
        """`[players]`: those who may be ahead of their side's leader by more than the margin."""
        standings = self.standings
        ratings = standings.ratings
        leader = standings.leader_of
        leads = elo.ELO_PER_UNIT * (ratings.strength - ratings.strength[leader])
        close = standings.tied_for_best & (leads + self._reach(ratings.covariance) > self.precision)
        return np.asarray(close | (ratings.division != ratings.division[leader]))

    def _contenders(self) -> Mask:
        """`[players]`: the rivals about whom more games would tell more, their leaders, and those
        whose ratings are still too rough to measure others against.
        """
        uncertain = self._reach(self.standings.ratings.reducible) > self.precision / 2
        contenders = self._rivals() & uncertain
        contenders[self.standings.leader_of[contenders]] = True
        rough = self.standings.ratings.excess(_FIELD_MARGINS * self.precision) > 1
        return np.asarray(contenders | rough)

    def _replayed(self) -> Standings:
        """The standings in which the winners' fresh games replace their games in the race."""
        winners = self._leaders()
        anchor = self.plan.roster.anchor
        fresh_draws = winners * len(self._finals) / winners.sum()
        played = self.matchmaker().without(winners) + self._finals
        # A line-up with a winner in it now comes only from the winners' draws.
        fresh = self._density(played, fresh_draws)
        density = np.where(fresh > 0, fresh, self._density(played, self._draws))
        replayed = Standings(self.plan, played, anchor, density, winners)
        if replayed.ratings.links.group.max() <= self.standings.ratings.links.group.max():
            return replayed
        # A tiny budget may leave players whose only games were against the winner.
        played = self.tally + self._finals
        density = self._density(played, self._draws + fresh_draws)
        return Standings(self.plan, played, anchor, density, winners)

    def _density(self, played: Tally | Lineups, draws: Floats) -> Floats:
        """`[rotations]`: in proportion to how often each line-up was due to be drawn.

        A draw for a player falls evenly on the line-ups that have it. Where sides are kept, a
        player has fewer of those the larger its own side is. Pairings need no density.
        """
        sides = self._sides
        return np.asarray((draws * np.bincount(sides)[sides])[played.players].sum(axis=1))
