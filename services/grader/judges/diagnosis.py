"""What one number for each player cannot show: cycles, misfits and the Nash mixture."""

from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics import cycles, misfits
from scrimmage.services.grader.statistics.bradley_terry import Indices, sigmoid
from scrimmage.services.grader.statistics.ratings import Ratings
from scrimmage.shared.contracts.results.ratings import MisfitPairing, NashWeight

_MIXTURE_LEADERS = 32
_MOST_MISFITS = 10
_NOTABLE_MISFIT = 0.05
"""A smaller error in a predicted score is listed if it is sure, but brings no warning."""


class Diagnosis:
    def __init__(self, ratings: Ratings, order: Indices, names: list[str]) -> None:
        self._ratings = ratings
        self._order = order
        self._names = names
        self.winners = cycles.winners(ratings.tally, ratings.deterministic)
        self.beats: NDArray[np.bool_] = ratings.tally.square(self.winners, len(order), -1) > 0
        """`[players, players]`: where the row surely beats the column."""

    @cached_property
    def _loops(self) -> list[list[int]]:
        order = self._order
        return [order[loop].tolist() for loop in cycles.cycles(self.beats[order][:, order])]

    def cycles(self) -> list[list[str]]:
        return [[self._names[player] for player in loop] for loop in self._loops]

    @cached_property
    def misfits(self) -> list[MisfitPairing]:
        """The worst of the pairings that surely differ from their prediction, and all in cycles."""
        tally = self._ratings.tally
        (observed, expected) = misfits.scores(self._ratings)
        circular = np.zeros(self.beats.shape, np.bool_)
        for one, other in (pair for loop in self._loops for pair in pairwise([*loop, loop[0]])):
            circular[one, other] = circular[other, one] = True
        in_cycle = circular[tuple(tally.players.T)]
        worst_first = np.argsort(-np.abs(observed - expected).round(9), kind="stable")
        listed = in_cycle.copy()
        listed[worst_first[misfits.significant(self._ratings)[worst_first]][:_MOST_MISFITS]] = True
        found = []
        for row in worst_first[listed[worst_first]]:
            player, opponent = tally.players[row]
            score = float(observed[row])
            predicted = float(expected[row])
            if score < predicted:
                player, opponent, score, predicted = opponent, player, 1 - score, 1 - predicted
            found.append(
                MisfitPairing(
                    player=self._names[player],
                    opponent=self._names[opponent],
                    games=int(tally.record[row].sum()),
                    score=round(score, 4),
                    expected=round(predicted, 4),
                    cycle=bool(in_cycle[row]),
                )
            )
        return found

    def warnings(self) -> list[str]:
        worst = self.misfits[0] if self.misfits else None
        if worst and (self._loops or worst.score - worst.expected >= _NOTABLE_MISFIT):
            evidence = (
                f"{worst.player} scores {worst.score:.0%} against {worst.opponent}, where the "
                f"ratings predict {worst.expected:.0%}"
            )
        elif (typical := misfits.typical(self._ratings)) >= _NOTABLE_MISFIT:
            evidence = (
                f"a pairing's score typically lies {100 * typical:.0f} points off the ratings"
            )
        else:
            return []
        return [
            f"One number for each player does not describe this pool: {evidence}. The ratings "
            "and intervals hold for play against the whole pool, not for single pairings."
        ]

    def mixture(self) -> list[NashWeight]:
        """The Nash mixture of the leaders and the cycles' players, heaviest first.

        It is defined only where two sides swap, which makes the game symmetric.
        """
        ratings = self._ratings
        tally = self._ratings.tally
        count = len(self._order)
        if not self._loops or tally.games_each == 1:
            return []
        among = np.unique(np.concatenate([self._order[:_MIXTURE_LEADERS], *self._loops]))
        block = np.ix_(among, among)
        played = tally.square(tally.pairs, count)[block]
        margins = tally.square(tally.margin, count, sign=-1)[block]
        predicted = 2 * sigmoid(ratings.strength[among, None] - ratings.strength[among]) - 1
        # A pairing without a clear winner uses the ratings' prediction as a prior of eight pairs.
        prior = 8.0 * ~(self.beats | self.beats.T)[block]
        weights = cycles.nash_mixture((margins + prior * predicted) / (played + prior)).round(4)
        return [
            NashWeight(policy=self._names[among[i]], weight=float(weights[i]))
            for i in np.argsort(-weights)
            if weights[i] > 0
        ]
