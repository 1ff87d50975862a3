"""The Plackett-Luce model for three or more sides, fitted to an endless round robin of line-ups.

Each place goes to one of the players that are left, with chances in proportion to `exp(strength)`.
Players who tie share that one choice, so with two sides a draw is half a win. Those who tie for
last, behind someone, tell nothing about each other.
"""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import comb

from scrimmage.services.grader.statistics.bradley_terry import Floats, Indices, laplacian, maximize
from scrimmage.services.grader.statistics.links import Links
from scrimmage.services.grader.statistics.ratings import MODEL_SAMPLES, Ratings
from scrimmage.services.grader.statistics.tally import Tally


@dataclass(frozen=True)
class Lineups:
    """Rotations: a line-up's games on one seed, in which its players take each seat in turn."""

    players: Indices = field(default_factory=lambda: np.empty((0, 1), np.int64))
    """`[rotations, positions]`"""
    places: NDArray[np.int8] = field(default_factory=lambda: np.empty((0, 1, 1), np.int8))
    """`[rotations, games, positions]`: how many finished ahead of each."""
    hashes: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))
    """`[rotations]`: equal where the same games were played, in any order."""

    def __len__(self) -> int:
        return len(self.players)

    def __add__(self, other: "Lineups") -> "Lineups":
        if not len(self) or not len(other):
            return self if len(self) else other
        players = np.concatenate([self.players, other.players])
        places = np.concatenate([self.places, other.places])
        return Lineups(players, places, np.concatenate([self.hashes, other.hashes]))

    @property
    def games(self) -> int:
        return len(self) * self.places.shape[1]

    def select(self, kept: NDArray[np.bool_] | Indices) -> "Lineups":
        return Lineups(self.players[kept], self.places[kept], self.hashes[kept])

    def first_alike(self) -> Indices:
        """`[rotations]`: the first rotation with the same players in the same cyclic order."""
        positions = np.arange(self.players.shape[1])
        turned = (positions + self.players.argmin(axis=1)[:, None]) % len(positions)
        orders = np.take_along_axis(self.players, turned, axis=1)
        _, first, alike = np.unique(orders, axis=0, return_index=True, return_inverse=True)
        return first[alike.ravel()]

    def counted_once(self) -> "Lineups":
        """Without the repeats of any line-up in the same order around the table."""
        return self.select(np.unique(self.first_alike()))

    def records(self, players: int) -> NDArray[np.int64]:
        """`[players, 3]`: games lost, with first place shared, and won."""
        first = self.places == 0
        outcomes = first * (1 + (first.sum(axis=2, keepdims=True) == 1))
        cells = 3 * self.players[:, None] + outcomes
        return np.bincount(cells.ravel(), minlength=3 * players).reshape(players, 3)

    def head_to_head(self) -> Tally:
        """Who finished ahead of whom, except where both tied for last behind someone."""
        tally = Tally(games_each=1)
        games = self.places.shape[1]
        players = np.repeat(self.players, games, axis=0)
        places = self.places.reshape(players.shape)
        last = np.maximum(places.max(axis=1), 1)
        for positions in map(list, combinations(range(players.shape[1]), 2)):
            told = places[:, positions].min(axis=1) < last
            both = players[told][:, positions]
            (one, other) = places[told][:, positions].T
            outcomes = 1 + np.sign(other - one) * np.sign(both[:, 1] - both[:, 0])
            tally += Tally.of(np.sort(both), outcomes[:, None], np.zeros(len(both), np.uint64))
        return tally


class Choices:
    """The weighted choices of games `[games, positions]`, each the award of one place."""

    def __init__(self, players: Indices, places: NDArray[np.int8], weights: Floats) -> None:
        awarded = (places[:, :, None] == np.arange(places.shape[1])).any(axis=1)
        awarded &= np.arange(places.shape[1]) < np.maximum(places.max(axis=1), 1)[:, None]
        self.game, place = np.nonzero(awarded)
        self.players = players[self.game]
        self.weights = weights[self.game]
        self.left = places[self.game] >= place[:, None]
        chosen = places[self.game] == place[:, None]
        self.shares = chosen / chosen.sum(axis=1, keepdims=True)

    def chances(self, strength: Floats) -> Floats:
        """`[choices, positions]`"""
        logits = np.where(self.left, strength[self.players], -np.inf)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def information(self, chances: Floats, weights: Floats, players: int) -> Floats:
        one, other = np.triu_indices(chances.shape[1], 1)
        products = weights[:, None] * chances[:, one] * chances[:, other]
        return laplacian(self.players[:, one], self.players[:, other], products, players)

    def fit(self, groups: Indices) -> tuple[Floats, Floats]:
        """The likeliest strengths and their information. The mean of each group is held at zero."""
        players = len(groups)

        def objective(strength: Floats) -> float:
            logs = np.log(np.maximum(self.chances(strength), 1e-300))
            return float(self.weights @ (self.shares * logs).sum(axis=1))

        def derivatives(strength: Floats) -> tuple[Floats, Floats]:
            chances = self.chances(strength)
            surprise = self.weights[:, None] * (self.shares - chances)
            information = self.information(np.maximum(chances, 1e-9), self.weights, players)
            gradient = np.bincount(self.players.ravel(), surprise.ravel(), players)
            return gradient.astype(float), information + (groups[:, None] == groups)

        return maximize(objective, derivatives, np.zeros(players))


def strata(sides: Indices, present: NDArray[np.bool_], positions: int) -> Floats:
    """`[players]`: how many line-ups of the `present` players have each as their latest.

    Line-ups are drawn evenly within each such stratum, as a league's newcomer draws them.
    """
    if not sides.any():
        return present * comb(np.cumsum(present) - 1, positions - 1)
    own = sides[:, None] == 1 + np.arange(positions)
    return present * np.where(own, 1.0, np.cumsum(own & present[:, None], axis=0)).prod(axis=1)


def rate(
    lineups: Lineups, deterministic: bool, sides: Indices, density: Floats | None = None
) -> Ratings:
    """`deterministic` says that a line-up always plays the same games, which then count once.

    Line-ups are taken to be drawn evenly within `strata`, unless `density` `[rotations]` says how
    likely each was to be drawn. Each then weighs the inverse of that (Horvitz and Thompson).
    """
    lineups = lineups.counted_once() if deterministic else lineups
    players = len(sides)
    rotations, turns, positions = lineups.places.shape
    tally = lineups.head_to_head()
    records = lineups.records(players)
    links = Links.of(tally, players)
    latest = lineups.players.max(axis=1)
    drawn = np.bincount(latest, minlength=players)
    weights = strata(sides, records.sum(axis=1) > 0, positions)[latest] / drawn[latest]
    if density is not None and not deterministic:
        weights = 1 / density
        latest = np.zeros_like(latest)
    weights *= rotations / max(weights.sum(), 1)

    # Each tier's games against other tiers gain about one tie of all, which keeps the gaps finite.
    tiers = links.tier[lineups.players]
    mixed = (tiers != tiers[:, :1]).any(axis=1)
    outside = np.bincount(tiers[mixed].ravel(), minlength=players)[tiers[mixed]].min(axis=1)
    rotation = np.concatenate([np.repeat(np.arange(rotations), turns), np.flatnonzero(mixed)])
    ties = np.zeros((len(outside), positions), np.int8)
    shares = np.concatenate([np.ones(lineups.games), 1 / outside])
    places = np.concatenate([lineups.places.reshape(-1, positions), ties])
    choices = Choices(lineups.players[rotation], places, weights[rotation] * shares)
    strength, information = choices.fit(links.group)

    rotation = rotation[choices.game]
    chances = choices.chances(strength)
    seen = np.bincount(lineups.players.ravel(), minlength=players)[lineups.players].min(axis=1)
    trust = (seen / (seen + MODEL_SAMPLES) * (not deterministic))[rotation]
    surprise = (choices.weights * np.sqrt(trust))[:, None] * (choices.shares - chances)
    cells = np.repeat(rotation, positions), choices.players.ravel()
    scatter = _scatter(csr_array((surprise.ravel(), cells), shape=(rotations, players)), latest)
    squared = choices.weights * weights[rotation]
    scatter += choices.information(chances, squared * (1 - trust), players)
    # Between tiers no upset has been seen, so only the model can say how they vary.
    between = choices.information(chances, squared * trust, players)
    between *= links.tier[:, None] != links.tier
    scatter += between - np.diag(between.sum(axis=1))
    inverse = np.linalg.inv(information).astype(np.float64, copy=False)
    covariance = inverse @ scatter @ inverse
    return Ratings(
        tally,
        np.full(len(tally), deterministic),
        links,
        sides,
        games=lineups.games,
        records=records,
        strength=strength,
        influence=inverse,
        covariance=covariance,
        reducible=covariance * (not deterministic),
    )


def _scatter(gradients: csr_array, stratum: Indices) -> Floats:
    """The variance of the sum of `gradients` `[rotations, players]`, drawn stratum by stratum."""
    rotations, players = gradients.shape
    drawn = np.bincount(stratum, minlength=players)
    spread = drawn / np.maximum(drawn - 1, 1)
    members = csr_array((np.ones(rotations), (stratum, np.arange(rotations))), (players, rotations))
    sums = (members @ gradients).toarray()
    centring = (drawn > 1) / np.maximum(drawn - 1, 1)
    squares = (gradients.T @ (gradients * spread[stratum, None])).toarray()
    return squares - sums.T @ (centring[:, None] * sums)
