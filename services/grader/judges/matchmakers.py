"""Who plays whom in a ranking: pairings with two sides, and line-ups with more."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import determinism, pairs
from scrimmage.services.grader.judges.standings import Standings
from scrimmage.services.grader.statistics import cycles, elo, plackett_luce, schedule
from scrimmage.services.grader.statistics.bradley_terry import Floats, Indices
from scrimmage.services.grader.statistics.plackett_luce import Lineups
from scrimmage.services.grader.statistics.round_robin import opponents
from scrimmage.services.grader.statistics.schedule import Mask
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.ratings import EntryOptions

_MOST_EXACT_OPPONENTS = 24
_CHECKING_PAIRS = 4
"""Players who have only seemed to use no chance play this many pairs against a new opponent."""
_UPSETS = 8
_UPSET_PAIRS = 32


class Fixtures(NamedTuple):
    players: Indices
    """`[fixtures, positions]`"""
    rotations: Indices
    """`[fixtures]`"""


class Matchmaker(ABC):
    """Chooses one round's games. `wanted` `[players]` are those whose ratings must be precise."""

    def __init__(
        self, plan: Plan, standings: Standings, wanted: Mask, generator: np.random.Generator
    ) -> None:
        self._plan = plan
        self._standings = standings
        self._ratings = standings.ratings
        self._wanted = wanted
        self._generator = generator
        self._count = len(plan.players)

    @staticmethod
    @abstractmethod
    def tally_of(episodes: Episodes | None, plan: Plan) -> Any:
        """What the ratings need of `episodes`. Tallies can be added up."""

    @abstractmethod
    def first(self, most_games: int) -> Fixtures:
        """A few games for everyone."""

    @abstractmethod
    def refinement(self, precision: float) -> Fixtures:
        """The next games towards +/- `precision` Elo, if any."""

    @abstractmethod
    def final(self, leaders: Indices, games_each: int) -> Fixtures: ...

    @abstractmethod
    def focus(self, chosen: Mask, rotations: int) -> Fixtures:
        """About this many `rotations`, each with one of the `chosen` `[players]` or more."""

    @abstractmethod
    def without(self, winners: Mask) -> Any:
        """The tally without the games of the `winners` `[players]` that chance had a part in."""

    def replay(self, winners: Mask, rotations: int) -> Fixtures:
        """Games to take the place of those that `without` leaves out."""
        return self.focus(winners, rotations)

    @abstractmethod
    def entries(self, newcomers: Mask, eligible: Mask, options: EntryOptions) -> Fixtures:
        """Each of a league's `newcomers` against the `eligible` members who joined before it."""

    def founders(self) -> Mask:
        """`[players]`: the members who had too few opponents to play when they joined."""
        everyone = np.ones(self._count, np.bool_)
        positions = len(self._plan.spec.sides)
        return plackett_luce.strata(self._ratings.sides, everyone, positions) == 0

    def _grouped(self, players: Indices, rotations: Indices) -> Fixtures:
        """The fixtures in Z-order, so that neighbours share few policies and batches are large."""
        bits = np.sort(players)[:, None, :] >> np.arange(self._count.bit_length())[:, None] & 1
        order = np.lexsort(bits.reshape(len(players), bits.shape[1] * bits.shape[2]).T)
        return Fixtures(players[order], rotations[order])


class PairMatchmaker(Matchmaker):
    @staticmethod
    def tally_of(episodes: Episodes | None, plan: Plan) -> Tally:
        if episodes is None:
            return Tally(games_each=plan.rotation)
        return pairs.tally_of(episodes, rotation=plan.rotation)

    def first(self, most_games: int) -> Fixtures:
        most = max(most_games // self._plan.rotation, self._count)
        return self._fixtures(schedule.first_round(self._ratings.sides, most, self._generator))

    def refinement(self, precision: float) -> Fixtures:
        ratings = self._ratings
        allowed = self._allowed()
        eligible = self._eligible()
        sharper = schedule.sharpen(ratings, precision, self._wanted, eligible, self._generator)
        patience = max(elo.games_for(precision) // self._plan.rotation, 2 * schedule.FIRST_PAIRS)
        return self._fixtures(sharper + schedule.probe(ratings, patience, self._wanted, allowed))

    def final(self, leaders: Indices, games_each: int) -> Fixtures:
        total = len(leaders) * games_each // self._plan.rotation
        final = schedule.final(self._ratings, leaders, total, self._allowed(), self._generator)
        return self._fixtures(np.maximum(final, self._upsets()))

    def focus(self, chosen: Mask, rotations: int) -> Fixtures:
        eligible = self._eligible()
        return self._fixtures(
            schedule.focus(self._ratings, chosen, rotations, eligible, self._generator)
        )

    def without(self, winners: Mask) -> Tally:
        played = self._standings.played
        assert isinstance(played, Tally)
        return played.select(played.between(~winners) | self._ratings.deterministic)

    def replay(self, winners: Mask, rotations: int) -> Fixtures:
        ratings = replace(self._ratings, tally=self.without(winners))
        varying = self._allowed() & ~self._exact()
        return self._fixtures(schedule.focus(ratings, winners, rotations, varying, self._generator))

    def entries(self, newcomers: Mask, eligible: Mask, options: EntryOptions) -> Fixtures:
        ratings = self._ratings
        places = np.arange(self._count)
        wanted = np.zeros((self._count, self._count))
        rivals = opponents(ratings.sides) & eligible
        rated = ratings.records.any(axis=1)

        def enter(member: int, pool: Mask) -> None:
            # A snapshot is likely to be near the last one that was rated on its side.
            alike = ratings.strength[rated & (ratings.sides == ratings.sides[member])]
            guess = alike[-1] if len(alike) else 0.0
            total = options.games // self._plan.rotation
            if pool.any() and total:
                wanted[pool, member] = schedule.entry(
                    ratings.strength[pool], guess, options.opponents, total, self._generator
                )

        for member in np.flatnonzero(newcomers).tolist():
            enter(member, rivals[member] & (places < member))
        # Where sides are kept, members wait until the other side has someone to play.
        for member in np.flatnonzero(self.founders() & ~rated & ~wanted.any(axis=1)).tolist():
            enter(member, rivals[member] & newcomers)
        return self._fixtures(wanted + wanted.T)

    def _fixtures(self, wanted: Floats) -> Fixtures:
        declared = determinism.declared(self._plan)
        once = np.where(declared[:, None] & declared, 1, _CHECKING_PAIRS)
        wanted = np.where(self._exact(), once * (wanted > 0), wanted) * self._allowed()
        pairings = np.argwhere(np.triu(wanted) > 0)
        rotations = wanted[tuple(pairings.T)].astype(np.int64)
        by_side = np.argsort(self._ratings.sides[pairings], axis=1, kind="stable")
        return self._grouped(np.take_along_axis(pairings, by_side, axis=1), rotations)

    def _exact(self) -> Mask:
        return self._standings.unvarying[:, None] & self._standings.unvarying

    def _eligible(self) -> Mask:
        """The allowed pairings, but not so many deterministic ones as to fill the round robin."""
        exact = self._ratings.tally.per_player(self._ratings.deterministic, self._count)
        saturated = exact >= min(_MOST_EXACT_OPPONENTS, max(self._count / 3, schedule.SMALL_POOL))
        return self._allowed() & ~((saturated[:, None] | saturated) & self._exact())

    def _allowed(self) -> Mask:
        """`[players, players]`: the pairings in which more games could change a rating."""
        tally = self._ratings.tally
        wanted = self._wanted
        settled = (tally.square(tally.pairs, self._count) > 0) & self._exact()
        return opponents(self._ratings.sides) & ~settled & (wanted[:, None] | wanted)

    def _upsets(self) -> NDArray[np.float64]:
        """More pairs where the lower-rated player seems to win, since that may reveal a cycle."""
        tally = self._ratings.tally
        strength = self._ratings.strength
        favourite = np.sign(strength[tally.players[:, 0]] - strength[tally.players[:, 1]])
        surprise = -favourite * cycles.evidence(tally) * (self._standings.diagnosis.winners == 0)
        chosen = np.zeros(len(tally))
        chosen[np.argsort(-surprise, kind="stable")[:_UPSETS]] = _UPSET_PAIRS
        return tally.square(chosen * (surprise > 2), self._count)


class LineupMatchmaker(Matchmaker):
    """Line-ups and their seating are drawn at random, evenly within each of the fit's strata."""

    @staticmethod
    def tally_of(episodes: Episodes | None, plan: Plan) -> Lineups:
        if episodes is None:
            return Lineups()
        places = pairs.places(episodes).reshape(-1, plan.rotation, len(plan.spec.sides))
        hashes = episodes.digest.reshape(-1, plan.rotation).sum(axis=1)
        return Lineups(episodes.players[:: plan.rotation].astype(np.int64), places, hashes)

    def first(self, most_games: int) -> Fixtures:
        total = min(schedule.FIRST_PAIRS * self._count, most_games // self._plan.rotation)
        return self._spread(self._wanted, max(total, 1))

    def refinement(self, precision: float) -> Fixtures:
        ratings = self._ratings
        drawn = len(self._standings.played)
        games = ratings.records.sum(axis=1)
        excess = np.where(games > 0, ratings.excess(precision), 2)
        # A player who won or lost every game plays on a while, in case that was luck.
        unbounded = ratings.links.open_above | ratings.links.open_below
        if not self._standings.unvarying.all():
            excess[unbounded & (games < elo.games_for(precision))] = 2
        needy = self._wanted & (excess > 1)
        if not needy.any():
            return self._drawn(np.zeros(self._count, np.int64), needy)
        own = np.isin(self._standings.played.players, np.flatnonzero(self._wanted)).any(axis=1)
        growth = np.clip(excess[needy].max() / schedule.AIM - 1, schedule.LEAST_GROWTH, 1)
        total = growth * (own.sum() if drawn else 0)
        return self._spread(needy, max(int(total), schedule.FIRST_PAIRS))

    def final(self, leaders: Indices, games_each: int) -> Fixtures:
        """No games, since a final that favoured the leaders would make the line-ups uneven."""
        return self._drawn(np.zeros(self._count, np.int64), self._wanted)

    def focus(self, chosen: Mask, rotations: int) -> Fixtures:
        """Each line-up is drawn evenly from those that have one chosen player."""
        sides = self._ratings.sides
        positions = len(self._plan.spec.sides)
        count = 0 if self._standings.unvarying.all() else rotations
        own = self._generator.choice(np.flatnonzero(chosen), count)
        if self._plan.keeps_sides:
            pools = (np.flatnonzero(sides == side + 1) for side in range(positions))
            lineups = np.column_stack([self._generator.choice(pool, count) for pool in pools])
            lineups[np.arange(count), sides[own] - 1] = own
        else:
            lineups = own[:, None]
            for taken in range(1, positions):
                # The next player is drawn from the rest, by stepping over those who are seated.
                drawn = self._generator.integers(self._count - taken, size=count)
                for seated in np.sort(lineups).T:
                    drawn += drawn >= seated
                lineups = np.column_stack([lineups, drawn])
            lineups = self._generator.permuted(lineups, axis=1)
        return self._grouped(*np.unique(lineups, axis=0, return_counts=True))

    def without(self, winners: Mask) -> Lineups:
        played = self._standings.played
        assert isinstance(played, Lineups)
        return played.select(np.flatnonzero(~winners[played.players].any(axis=1)))

    def entries(self, newcomers: Mask, eligible: Mask, options: EntryOptions) -> Fixtures:
        playing = newcomers & (self._strata(eligible) > 0)
        return self._drawn(playing * max(options.games // self._plan.rotation, 1), eligible)

    def _strata(self, present: Mask) -> Floats:
        return plackett_luce.strata(self._ratings.sides, present, len(self._plan.spec.sides))

    def _spread(self, needy: Mask, total: int) -> Fixtures:
        """`total` line-ups, from each stratum by its size and by how much it involves the needy."""
        present = self._wanted | self._ratings.records.any(axis=1)
        sizes = self._strata(present)
        shape = np.sqrt(sizes * (sizes - self._strata(present & ~needy)))
        if not shape.any():
            return self._drawn(np.zeros(self._count, np.int64), present)
        drawn = np.bincount(self._standings.played.players.max(axis=1), minlength=self._count)
        due = np.cumsum(schedule.shortfall(shape, drawn.astype(float), total))
        return self._drawn(np.diff(np.rint(due * total / due[-1]), prepend=0).astype(int), present)

    def _drawn(self, counts: Indices, present: Mask) -> Fixtures:
        """`counts` `[players]` line-ups with each player as their latest."""
        sides = self._ratings.sides
        positions = len(self._plan.spec.sides)
        generator = self._generator
        lineups = [np.empty((0, positions), np.int64)]
        for latest in np.flatnonzero(counts):
            earlier = np.flatnonzero(present[:latest])
            count = counts[latest]
            if self._plan.keeps_sides:
                pools = [earlier[sides[earlier] == side + 1] for side in range(positions)]
                pools[sides[latest] - 1] = np.array([latest])
                lineups.append(np.column_stack([generator.choice(pool, count) for pool in pools]))
            else:
                lots = generator.random((count, len(earlier)))
                others = earlier[np.argpartition(lots, positions - 2)[:, : positions - 1]]
                lineup = np.column_stack([others, np.full(count, latest)])
                lineups.append(generator.permuted(lineup, axis=1))
        return self._grouped(*np.unique(np.concatenate(lineups), axis=0, return_counts=True))


def matchmaker_for(plan: Plan) -> type[Matchmaker]:
    return LineupMatchmaker if len(plan.spec.sides) > 2 else PairMatchmaker
