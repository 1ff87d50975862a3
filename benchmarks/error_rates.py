"""Are the error bars honest? The real judges and scheduler, on players of known strength."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks.simulated import elo_world, make_plan, play, return_world
from scrimmage.services.grader.judge import Round
from scrimmage.services.grader.judges.duel import EloDuelJudge, ReturnDuelJudge
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.statistics import schedule

Pool = Callable[[np.random.Generator], NDArray[np.float64]]

POOLS: dict[str, Pool] = {
    "200 equal": lambda _: np.zeros(200),
    "200, spread 200": lambda generator: generator.normal(0, 200, 200),
    "200, over 2,000 Elo": lambda generator: generator.uniform(0, 2000, 200),
    "30, spread 200": lambda generator: generator.normal(0, 200, 30),
    "8, 150 apart": lambda _: np.arange(8) * 150.0,
}


def rank(elos: ArrayLike, seed: int, **options: Any) -> dict[str, Any]:
    plan = make_plan(np.size(elos), seed=seed)
    return play(RankingJudge(plan, **options), plan, elo_world(elos, seed))


def coverage(pool: Pool, trials: int) -> float:
    """The share of 95% intervals that hold the true distance from the pool's mean."""
    held = []
    for seed in range(trials):
        elos = pool(np.random.default_rng([seed, 3]))
        for player in rank(elos, seed)["players"]:
            low, high = player["elo_ci95"]
            held.append(low <= 1000 + elos[int(player["policy"][1:])] - elos.mean() <= high)
    return float(np.mean(held))


def sole_winners(elos: ArrayLike, trials: int) -> list[str | None]:
    """For each trial, the one player tied for best, or None where there are several."""
    rankings = (rank(elos, seed)["players"] for seed in range(trials))
    tied = ([p["policy"] for p in players if p["tied_for_best"]] for players in rankings)
    return [names[0] if len(names) == 1 else None for names in tied]


def elo_duels(lead: float, elo0: float, elo1: float, trials: int) -> float:
    """The share of duels accepted, where the new policy is truly `lead` Elo ahead."""
    plan = make_plan(2)
    worlds = (elo_world([lead, 0], seed, first_side=0) for seed in range(trials))
    duels = (play(EloDuelJudge(plan, elo0, elo1, 10**6, 0.05, 0.05), plan, w) for w in worlds)
    return sum(duel["verdict"] == "accepted" for duel in duels) / trials


def return_duels(lead: float, margin: float | None, trials: int) -> float:
    plan = make_plan(2, sides=1)
    worlds = (return_world([lead, 0], seed) for seed in range(trials))
    duels = (play(ReturnDuelJudge(plan, margin, 10**6, 0.05, 0.05), plan, w) for w in worlds)
    return sum(duel["verdict"] == "accepted" for duel in duels) / trials


class _UniformJudge(RankingJudge):
    """The same first round and the same stopping rule, with every pairing as likely as any."""

    def next_round(self) -> Round | None:
        if not self.games:
            return super().next_round()
        widest = schedule.imprecision(self.standings.ratings, self.precision).max()
        if widest <= 1:
            return None
        cells = np.triu(np.ones((self.count, self.count)), 1)
        pairs = int(self.games / 2 * np.clip((widest - 1) / 2, 0.02, 1))
        drawn = self.generator().multinomial(pairs, cells.ravel() / cells.sum())
        return self.round(drawn.reshape(cells.shape), "rating", 2 * pairs)


def uniform_games(elos: ArrayLike, seed: int = 0) -> int:
    """How many games uniform pairing takes to reach the default precision."""
    plan = make_plan(np.size(elos), seed=seed)
    return play(_UniformJudge(plan), plan, elo_world(elos, seed))["games"]
