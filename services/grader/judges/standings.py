"""The ratings and order of a plan's players, computed from a tally of their games."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from scrimmage.services.grader.judges import determinism, pairs, ranking_sentences
from scrimmage.services.grader.judges.diagnosis import Diagnosis
from scrimmage.services.grader.statistics import elo, leaders, means, plackett_luce, round_robin
from scrimmage.services.grader.statistics.moments import Z95, difference_variances
from scrimmage.services.grader.statistics.plackett_luce import Lineups
from scrimmage.services.grader.statistics.ratings import from_means
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.ratings import (
    Leaderboard,
    Pairings,
    PlayerExtras,
    RankedPlayer,
)

Mask = NDArray[np.bool_]


class Standings:
    def __init__(
        self,
        plan: Plan,
        played: Tally | Lineups,
        anchor: int | None = None,
        density: NDArray[np.float64] | None = None,
        winners: Mask | None = None,
    ) -> None:
        """A race gives the `density` of its line-ups, and its `winners`, who are listed first."""
        self._plan = plan
        self.played = played
        self._count = len(plan.players)
        self._sides = sides = np.array([0 if p.side is None else p.side + 1 for p in plan.players])
        self._anchors = self._anchors_by_side(anchor)
        self.unvarying = determinism.unvarying(plan, played)
        if isinstance(played, Tally):
            self.ratings = round_robin.rate(played, played.between(self.unvarying), sides)
        else:
            self.ratings = plackett_luce.rate(played, bool(self.unvarying.all()), sides, density)
        self._looks = leaders.RACE_LOOKS if plan.roster.race else leaders.LOOKS
        merit = np.where(False if winners is None else winners, np.inf, self.ratings.strength)
        self.order = np.lexsort((-merit.round(9), self.ratings.division))
        """`[players]`: best first, side by side and group by group."""
        self.diagnosis = Diagnosis(self.ratings, self.order, [p.name for p in plan.players])

    @cached_property
    def tied_for_best(self) -> Mask:
        return self._unbeaten(np.ones(self._count, np.bool_))

    @cached_property
    def leader_of(self) -> NDArray[np.int64]:
        """`[players]`: the first in the order on each one's side."""
        sides, first = np.unique(self._sides[self.order], return_index=True)
        return self.order[first][np.searchsorted(sides, self._sides)]

    def _tie_sentences(self) -> list[str]:
        """For each side with a tie for best: what it would take to settle its first two."""
        tied = self.order[self.tied_for_best[self.order]]
        by_side = (tied[self._sides[tied] == side] for side in np.unique(self._sides))
        return [self._tie_sentence(own[:2]) for own in by_side if len(own) > 1]

    def _tie_sentence(self, pair: NDArray[np.int64]) -> str:
        ratings = self.ratings
        gap = abs(float(np.diff(ratings.strength[pair])[0]))
        rivals = int(np.bincount(self._sides).max()) - 1
        critical = -ndtri(leaders.error_each(rivals, self._looks))
        variance, reducible = (
            difference_variances(matrix[np.ix_(pair, pair)])[0, 1]
            for matrix in (ratings.covariance, ratings.reducible)
        )
        # More games do not shrink the variance that comes from deterministic pairings.
        allowed = (gap / critical) ** 2 - (variance - reducible)
        more = None
        if allowed > 0 and reducible > 0 and _elo(gap):
            games = int(ratings.records[pair].sum()) // 2
            more = means.more_needed(games, reducible**0.5, allowed**0.5)
        side = self._plan.side_name(self._plan.players[pair[0]])
        return ranking_sentences.tie(
            f"{ranking_sentences.amount(_elo(gap))} Elo", more, "games", side
        )

    def leaderboard(self, extras: Sequence[PlayerExtras] = ()) -> Leaderboard:
        """`extras` holds more fields for each of the plan's players, in its order."""
        ratings = self.ratings
        diagnosis = self.diagnosis
        players = self._players()
        for player, extra in zip(players, extras, strict=False):
            player.update(extra)
        board = Leaderboard(
            anchor=self._plan.players[self._anchors[0]].name if self._anchors else None,
            games=ratings.games,
            first_side_elo=None,
            players=[players[player] for player in self.order],
            cycles=diagnosis.cycles(),
            misfits=diagnosis.misfits,
            nash=diagnosis.mixture(),
            pairings=self._pairings(),
            warnings=self._warnings() + diagnosis.warnings(),
            conclusions=self._tie_sentences(),
        )
        if (side := ratings.side_effect) is not None:
            interval = [_elo(side + way * Z95 * ratings.side_error) for way in (-1, 1)]
            board.update(first_side_elo=_elo(side), first_side_elo_ci95=interval)
        return board

    def _anchors_by_side(self, anchor: int | None) -> list[int]:
        """Who is rated 1000: the policy of `anchor`, or else `random`, on each side that has it."""
        ids = [self._plan.policy_id(player) for player in range(self._count)]
        wanted = "random" if anchor is None else ids[anchor]
        return [player for player, own in enumerate(ids) if own == wanted]

    def _unbeaten(self, among: Mask) -> Mask:
        """`[players]`: those of `among` that no other of `among` in their division surely beats."""
        ratings = self.ratings
        beats = self.diagnosis.beats & among[:, None]
        rivals = (ratings.division[:, None] == ratings.division) & among
        most = np.bincount(self._sides, among).max()
        below = leaders.outclassed(ratings.strength, ratings.covariance, int(most) - 1, self._looks)
        tied = among & ratings.records.any(axis=1) & ~(below & rivals).any(axis=1)
        # A leader that won every game has an unbounded rating, so its games decide instead.
        order = self.order[among[self.order]]
        for leader in order[np.unique(ratings.division[order], return_index=True)[1]]:
            if not beats[:, leader].any():
                tied &= ~self._swept(leader, beats[leader] & rivals[leader])
        return tied

    def _swept(self, leader: int, beaten: Mask) -> Mask:
        """`[players]`: those that `leader` beat deterministically or always, and any weaker."""
        ratings = self.ratings
        tier = self.ratings.tier
        exactly = self.unvarying & self.unvarying[leader]
        swept = beaten & (exactly | (tier != tier[leader]))
        if not (swept & ~exactly).any():
            return swept
        highest = ratings.strength[swept & ~exactly].max()
        rivals = (tier != tier[leader]) & (ratings.division == ratings.division[leader])
        return swept | (rivals & (ratings.strength <= highest))

    def _players(self) -> list[RankedPlayer]:
        ratings = self.ratings
        links = self.ratings.links
        plan = self._plan
        everyone = np.ones(self._count, np.bool_)
        strength = from_means(ratings.strength[:, None], ratings.division, everyone)[:, 0]
        for anchor in self._anchors:
            strength[ratings.division == ratings.division[anchor]] -= strength[anchor]
        centre = elo.START + elo.ELO_PER_UNIT * strength
        low = np.where(links.open_below, None, (centre - ratings.half_width).round(2))  # type: ignore[call-overload]
        high = np.where(links.open_above, None, (centre + ratings.half_width).round(2))  # type: ignore[call-overload]
        records = ratings.records.tolist()
        best_checkpoints = self._unbeaten(pairs.checkpoints(plan))
        return [
            RankedPlayer(
                policy=player.name,
                policy_id=plan.policy_id(i),
                index=i,
                step=player.step,
                side=plan.side_name(player),
                elo=round(float(centre[i]), 2),
                elo_ci95=[low[i], high[i]],
                games=sum(records[i]),
                wins=records[i][2],
                draws=records[i][1],
                losses=records[i][0],
                tied_for_best=bool(self.tied_for_best[i]),
                tied_for_best_checkpoint=bool(best_checkpoints[i]),
                group=int(links.group[i]),
            )
            for i, player in enumerate(plan.players)
        ]

    def _pairings(self) -> Pairings:
        player, opponent = np.argsort(self.order)[self.ratings.tally.players].T.tolist()
        losses, draws, wins = self.ratings.tally.record.T.tolist()
        exact = self.ratings.deterministic.tolist()
        return Pairings(
            player=player,
            opponent=opponent,
            wins=wins,
            draws=draws,
            losses=losses,
            deterministic=exact,
        )

    def _warnings(self) -> list[str]:
        ratings = self.ratings
        warnings = []
        if exact := int(ratings.deterministic.sum()):
            warnings.append(
                f"{exact:,} of {len(ratings.tally):,} pairings are deterministic: more seeds only "
                "repeat their games, which count once. For narrower intervals, use seeded random "
                'openings (`openings=4`) or sampled actions (`actions="sample"`).'
            )
        if (groups := int((np.bincount(ratings.links.group) > 1).sum())) > 1:
            warnings.append(
                f"The players form {groups:,} groups that have not met. Ratings in different "
                "groups are not comparable."
            )
        links = ratings.links
        # An open end shows that a gap is unbounded, but the middle of a strict order has none.
        if (
            ~links.open_above & ~links.open_below & (np.bincount(links.tier) == 1)[links.tier]
        ).any():
            warnings.append(
                "Each player won every game against those below it that it met. That settles "
                "their order, but no gap has an upper bound, so the ratings and intervals are only "
                "placeholders."
            )
        if self._plan.keeps_sides and ratings.games:
            wins = np.bincount(self._sides - 1, ratings.records[:, 2])
            warnings += [
                f"Side {side.name} never won, which takes the higher return where the game names "
                "no winner. So the ratings only tell how often it avoids losing. To compare two "
                "policies by their returns, duel them on their side."
                for side, won in zip(self._plan.spec.sides, wins, strict=False)
                if not won
            ]
        return warnings


def _elo(log_odds: float) -> float:
    return round(log_odds * elo.ELO_PER_UNIT, 2)
