"""The ratings, order and cycles of a plan's players, computed from a tally of their games."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import pairs
from scrimmage.services.grader.statistics import cycles, elo
from scrimmage.services.grader.statistics.bradley_terry import sigmoid
from scrimmage.services.grader.statistics.leaders import outclassed
from scrimmage.services.grader.statistics.moments import Z95
from scrimmage.services.grader.statistics.ratings import rate
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.contracts.rating_results import (
    Leaderboard,
    NashWeight,
    Pairings,
    PlayerExtras,
    RankedPlayer,
)

_MIXTURE_LEADERS = 32


class Standings:
    def __init__(self, plan: Plan, tally: Tally, anchor: int | None = None) -> None:
        self._plan = plan
        self._played = tally
        self._count = len(plan.players)
        ids = [plan.policy_id(player) for player in range(self._count)]
        self._anchor = ids.index("random") if anchor is None and "random" in ids else anchor
        self.unvarying = pairs.unvarying(plan, tally)
        self.ratings = rate(tally, tally.between(self.unvarying), self._count)
        self.order = np.lexsort((-self.ratings.strength.round(9), self.ratings.links.group))
        """`[players]`: best first, group by group."""

    @cached_property
    def winners(self) -> NDArray[np.int64]:
        return cycles.winners(self.ratings.tally, self.ratings.deterministic)

    @cached_property
    def tied_for_best(self) -> NDArray[np.bool_]:
        """`[players]`: true where no one in the player's group is significantly better."""
        ratings, group = self.ratings, self.ratings.links.group
        below = outclassed(ratings.strength, ratings.covariance, self._count - 1)
        tied = ~(below & (group[:, None] == group)).any(axis=1)
        # A leader that won every game has an unbounded rating, so its games decide instead.
        beats = self._beats()
        for leader in self.order[np.unique(group[self.order], return_index=True)[1]]:
            if not beats[:, leader].any():
                tied &= ~self._swept(leader, beats)
        return tied & np.isin(np.arange(self._count), ratings.tally.players)

    def leaderboard(self, extras: Sequence[PlayerExtras] = ()) -> Leaderboard:
        """`extras` holds more fields for each of the plan's players, in its order."""
        ratings, names = self.ratings, [player.name for player in self._plan.players]
        side, half = ratings.side_effect, Z95 * ratings.side_error
        loops = [
            self.order[c].tolist() for c in cycles.cycles(self._beats()[self.order][:, self.order])
        ]
        players = self._players()
        for player, extra in zip(players, extras, strict=False):
            player.update(extra)
        return Leaderboard(
            anchor=None if self._anchor is None else names[self._anchor],
            games=2 * int(ratings.tally.pairs.sum()),
            first_side_elo=_elo(side),
            first_side_elo_ci95=[_elo(side - half), _elo(side + half)],
            players=[players[player] for player in self.order],
            cycles=[[names[player] for player in loop] for loop in loops],
            nash=[NashWeight(policy=names[i], weight=share) for i, share in self._mixture(loops)],
            pairings=self._pairings(),
            warnings=self._warnings(),
        )

    def _beats(self) -> NDArray[np.bool_]:
        return self.ratings.tally.square(self.winners, self._count, sign=-1) > 0

    def _swept(self, leader: int, beats: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """`[players]`: those that `leader` beat deterministically or always, and any weaker."""
        ratings, tier = self.ratings, self.ratings.links.tier
        exactly = self.unvarying & self.unvarying[leader]
        swept = beats[leader] & (exactly | (tier != tier[leader]))
        if not (swept & ~exactly).any():
            return swept
        highest = ratings.strength[swept & ~exactly].max()
        rivals = (tier != tier[leader]) & (ratings.links.group == ratings.links.group[leader])
        return swept | (rivals & (ratings.strength <= highest))

    def _players(self) -> list[RankedPlayer]:
        ratings, links, plan = self.ratings, self.ratings.links, self._plan
        strength = ratings.strength.copy()
        if self._anchor is not None:
            strength[links.group == links.group[self._anchor]] -= strength[self._anchor]
        centre = elo.START + elo.ELO_PER_UNIT * strength
        low = np.where(links.open_below, None, (centre - ratings.half_width).round(2))  # type: ignore[call-overload]
        high = np.where(links.open_above, None, (centre + ratings.half_width).round(2))  # type: ignore[call-overload]
        records = ratings.tally.records(self._count).tolist()
        return [
            RankedPlayer(
                policy=player.name,
                policy_id=plan.policy_id(i),
                index=i,
                step=player.step,
                elo=round(float(centre[i]), 2),
                elo_ci95=[low[i], high[i]],
                games=sum(records[i]),
                wins=records[i][2],
                draws=records[i][1],
                losses=records[i][0],
                tied_for_best=bool(self.tied_for_best[i]),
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

    def _mixture(self, loops: list[list[int]]) -> list[tuple[int, float]]:
        """The Nash mixture of the leaders and the cycles' players, heaviest first."""
        if not loops:
            return []
        ratings, tally = self.ratings, self.ratings.tally
        among = np.unique(np.concatenate([self.order[:_MIXTURE_LEADERS], *loops]))
        block = np.ix_(among, among)
        played = tally.square(tally.pairs, self._count)[block]
        margins = tally.square(tally.margin, self._count, sign=-1)[block]
        predicted = 2 * sigmoid(ratings.strength[among, None] - ratings.strength[among]) - 1
        # A pairing without a clear winner uses the ratings' prediction as a prior of eight pairs.
        prior = 8.0 * (tally.square(np.abs(self.winners), self._count)[block] == 0)
        weights = cycles.nash_mixture((margins + prior * predicted) / (played + prior)).round(4)
        return [(among[i], float(weights[i])) for i in np.argsort(-weights) if weights[i] > 0]

    def _warnings(self) -> list[str]:
        warnings = []
        if exact := int(self.ratings.deterministic.sum()):
            warnings.append(
                f"{exact:,} of {len(self._played):,} pairings are deterministic: each has only 2 "
                "distinct games, which count once. For narrower intervals, use seeded random "
                'openings (`openings=4`) or sampled actions (`actions="sample"`).'
            )
        if (groups := int((np.bincount(self.ratings.links.group) > 1).sum())) > 1:
            warnings.append(
                f"The players form {groups:,} groups that have not met. Ratings in different "
                "groups are not comparable."
            )
        return warnings


def _elo(log_odds: float) -> float:
    return round(log_odds * elo.ELO_PER_UNIT, 2)
