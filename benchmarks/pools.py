"""Pools of players that break the rating models, and their true ratings by independent code.

A pool of two sides is a table `[first, second, 3]`: the chances that the first side loses, draws
and wins. Nothing here uses the grader's statistics.
"""

from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from benchmarks import round_robins
from benchmarks.simulated import Simulator

Floats = NDArray[np.float64]
Generator = np.random.Generator
ELO = 400 / np.log(10)


def snapshots(name: str, players: int) -> Callable[[Generator], Floats]:
    """A random choice of real snapshots, in the order of training."""

    def pool(generator: Generator) -> Floats:
        table = round_robins.load(name)
        chosen = np.sort(generator.choice(len(table), players, replace=False))
        return table[np.ix_(chosen, chosen)]

    return pool


def table_of(lead: Floats, draws: float = 0.05) -> Floats:
    """From the row's `lead` in Elo. The first side is worth 40, and equals draw `draws`."""
    score = expit((lead + 40) / ELO)
    drawn = draws * 2 * np.minimum(score, 1 - score)
    return np.stack([1 - score - drawn / 2, drawn, score - drawn / 2], axis=2)


def transitive(generator: Generator, players: int, spread: float = 200) -> Floats:
    elos = generator.normal(0, spread, players)
    return elos[:, None] - elos


def cycles(generator: Generator, players: int) -> Floats:
    """Styles lie on a circle, and each is worth up to 300 Elo against those that follow it."""
    angles = generator.uniform(0, 2 * np.pi, players)
    return table_of(transitive(generator, players) + 300 * np.sin(angles[:, None] - angles))


def clusters(generator: Generator, players: int) -> Floats:
    """Four styles. Skill counts double within a style, and styles have random leads."""
    style = generator.integers(0, 4, players)
    leads = generator.normal(0, 150, (4, 4))
    skill = transitive(generator, players, 150) * (1 + (style[:, None] == style))
    return table_of(skill + (leads - leads.T)[np.ix_(style, style)])


def many_draws(generator: Generator, players: int) -> Floats:
    """Four games in five are drawn, whatever the gap."""
    return 0.2 * table_of(transitive(generator, players, 400)) + [0, 0.8, 0]


def sweeps(generator: Generator, players: int) -> Floats:
    """In three pairings of ten, one player wins every game. It is mostly the stronger."""
    lead = transitive(generator, players)
    winner = np.sign(lead + generator.normal(0, 200, lead.shape))
    swept = np.triu(winner * (generator.random(lead.shape) < 0.3), 1)
    return table_of(lead + 1e5 * (swept - swept.T))


def equals_in_a_cycle(players: int, styles: int, lead: float) -> Floats:
    """Equally many of each style. Each has `lead` Elo over the half of the circle that follows."""
    style = np.arange(players) % styles
    ahead = (style - style[:, None]) % styles
    return table_of(lead * np.sign(styles - 2 * ahead) * (ahead > 0))


def table_simulator(table: Floats, seed: int) -> Simulator:
    generator = np.random.default_rng([seed, 4])
    limits = table.cumsum(axis=2)

    def simulate(players: NDArray[Any], sides: NDArray[Any], _: NDArray[Any]) -> Any:
        first, second = np.take_along_axis(players, sides.argsort(axis=1), axis=1).T
        result = (generator.random((len(players), 1)) > limits[first, second, :2]).sum(axis=1) - 1.0
        return result[:, None] * (1 - 2 * sides), None

    return simulate


def true_elos(table: Floats, sides: NDArray[Any] | None = None) -> Floats:
    """The Bradley-Terry fit to the whole table, or to side 0's rows against side 1's columns."""
    score = table @ [0, 0.5, 1]
    meet = 1 - np.eye(len(table)) if sides is None else sides[:, None] < sides

    def loss(x: Floats) -> tuple[float, Floats]:
        odds = x[:-1, None] - x[:-1] + x[-1]
        error = meet * (expit(odds) - score)
        value = -(meet * (score * log_expit(odds) + (1 - score) * log_expit(-odds))).sum()
        return value, np.append(error.sum(axis=1) - error.sum(axis=0), error.sum())

    return ELO * _minimum(loss, len(table) + 1)[:-1]


class FreeForAll:
    """Three seats and normal luck. Players gain from some neighbours, and close results tie."""

    def __init__(self, generator: Generator, players: int) -> None:
        self.skill = generator.normal(0, 0.7, players)
        self.affinity = generator.normal(0, 0.5, (players, players))

    def simulator(self, seed: int) -> Simulator:
        generator = np.random.default_rng([seed, 5])

        def simulate(players: NDArray[Any], sides: NDArray[Any], _: NDArray[Any]) -> Any:
            merit = self.skill[players] + self.affinity[players, np.roll(players, 1, axis=1)]
            return np.rint(2 * (merit + 0.3 * sides + generator.normal(size=players.shape))), None

        return simulate

    def true_elos(self, games: int = 600_000) -> Floats:
        """The Plackett-Luce fit to about `games`, shared evenly among all seatings."""
        seatings = np.array(list(permutations(range(len(self.skill)), 3)))
        each = -(-games // len(seatings))
        players = np.repeat(seatings, each, axis=0)
        returns = self.simulator(2**31)(players, np.arange(3), players)[0]
        first = returns == returns.max(axis=1, keepdims=True)
        second = ~first & (returns > returns.min(axis=1, keepdims=True))
        # Second place is a choice between two, so it is kept by the seat of the winner.
        firsts = (first / first.sum(axis=1, keepdims=True)).reshape(-1, each, 3).mean(axis=1)
        seconds = (first[:, :, None] & second[:, None]).reshape(-1, each, 3, 3).mean(axis=1)
        shares = np.concatenate([firsts[:, None], seconds], axis=1)
        gone = np.vstack([np.zeros(3), -1e3 * np.eye(3)])

        def loss(x: Floats) -> tuple[float, Floats]:
            chances = softmax(x[seatings][:, None] + gone, axis=2)
            error = (shares.sum(axis=2, keepdims=True) * chances - shares).sum(axis=1)
            value = -(shares * np.log(chances + 1e-300)).sum()
            return value, np.bincount(seatings.ravel(), error.ravel()).astype(float)

        return ELO * _minimum(loss, len(self.skill))


def _minimum(loss: Callable[[Floats], tuple[float, Floats]], size: int) -> Floats:
    return minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", tol=1e-13).x
