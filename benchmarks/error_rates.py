"""Measures the error rates of the real judges and scheduler, on players of known strength.

It takes some minutes. Name any of `intervals`, `winners`, `duels` and `memory` to run only those.
"""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks.simulated import Simulator, elo_simulator, make_plan, play, return_simulator
from scrimmage.services.grader.judges.duel import EloDuelJudge, ReturnDuelJudge
from scrimmage.services.grader.judges.matchmakers import Fixtures
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.statistics import schedule
from scrimmage.shared.contracts.jobs.kinds import Round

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
    return play(RankingJudge(plan, **options), plan, elo_simulator(elos, seed))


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
    worlds = (elo_simulator([lead, 0], seed, first_side=0) for seed in range(trials))
    duels = (play(EloDuelJudge(plan, elo0, elo1, 10**6, 0.05, 0.05), plan, w) for w in worlds)
    return sum(duel["verdict"] == "accepted" for duel in duels) / trials


def return_duels(lead: float, margin: float | None, trials: int) -> float:
    plan = make_plan(2, sides=1)
    worlds = (return_simulator([lead, 0], seed) for seed in range(trials))
    duels = (play(ReturnDuelJudge(plan, margin, 10**6, 0.05, 0.05), plan, w) for w in worlds)
    return sum(duel["verdict"] == "accepted" for duel in duels) / trials


class _UniformJudge(RankingJudge):
    """The same first round and the same stopping rule, with every pairing as likely as any."""

    def next_round(self) -> Round | None:
        if not self.games:
            return super().next_round()
        widest = self.standings.ratings.excess(self.precision).max()
        if widest <= 1:
            return None
        pairings = np.argwhere(np.triu(np.ones((self.count, self.count)), 1))
        pairs = int(self.games / 2 * np.clip((widest - 1) / 2, 0.02, 1))
        # Two pairs at a time show a pairing's variance, and the least played go first.
        played = self.tally.square(self.tally.pairs, self.count)[tuple(pairings.T)]
        due = schedule.shortfall(np.ones(len(played)), played.astype(float), pairs) / 2
        drawn = 2 * (due + np.random.default_rng(self.games).random(len(due))).astype(int)
        return self.round(
            Fixtures(pairings, np.maximum(drawn, 2 * ~drawn.any())), "rating", np.iinfo(int).max
        )


def games_needed(players: int, simulator: Callable[[], Simulator]) -> tuple[int, int]:
    """To the default precision: adaptively, finals included, and uniformly."""
    plan = make_plan(players)
    adaptive, uniform = (
        play(kind(plan, max_games=10**8), plan, simulator())["games"]
        for kind in (RankingJudge, _UniformJudge)
    )
    return adaptive, uniform


def games_for_elos(elos: ArrayLike) -> tuple[int, int]:
    """`games_needed`, without draws."""
    return games_needed(np.size(elos), lambda: elo_simulator(elos, 0, draws=0, shared=0))


def peak_megabytes(players: int) -> float:
    """The peak memory of a fresh process that fits and schedules two rounds of a large pool."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_rank_briefly, players).result()


def _rank_briefly(players: int) -> float:
    rank(np.random.default_rng(0).normal(0, 200, players), seed=0, max_games=19 * players)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def _intervals() -> None:
    print("\n| Pool | Intervals | Covered | Games | With uniform pairing |\n|---|--:|--:|--:|--:|")
    for name, pool in POOLS.items():
        elos = pool(np.random.default_rng(0))
        trials = 4000 // len(elos)
        games = " | ".join(f"{count:,}" for count in games_for_elos(elos))
        print(f"| {name} | {trials * len(elos):,} | {coverage(pool, trials):.1%} | {games} |")


def _winners() -> None:
    print("\n| Pool | Trials | A sole winner |\n|---|--:|--:|")
    for players, trials in ((2, 1000), (200, 100)):
        named = trials - sole_winners(np.zeros(players), trials).count(None)
        print(f"| {players} equal | {trials} | {named / trials:.1%} |")
    found = sole_winners(np.eye(200)[0] * 100, 100).count("p0")
    print(f"| 200, one 100 Elo clear | 100 | {found / 100:.1%} |")


def _duels() -> None:
    print("\n| Duel | True lead | Trials | Accepted |\n|---|--:|--:|--:|")
    for elo0, elo1 in ((0, 10), (-30, 0)):
        for lead in (elo0, elo1):
            accepted = elo_duels(lead, elo0, elo1, 500)
            print(f"| {elo0} against {elo1} Elo | {lead} | 500 | {accepted:.1%} |")
    for lead, margin in ((-2, 2), (0, 2), (0, None)):
        name = f"no worse by {margin}" if margin else "better"
        print(f"| return, {name} | {lead} | 500 | {return_duels(lead, margin, 500):.1%} |")


def _memory() -> None:
    print(f"\nFitting and scheduling 2,000 players peaks at {peak_megabytes(2000):.0f} MB.")


if __name__ == "__main__":
    parts = {"intervals": _intervals, "winners": _winners, "duels": _duels, "memory": _memory}
    for part in sys.argv[1:] or parts:
        parts[part]()
