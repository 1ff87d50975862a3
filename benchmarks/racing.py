"""What `rank --best` saves, and how often it errs. These trials drive the real judges.

Name any of `checkpoints`, `rare` and `ratings` to run only those. BENCH_TRIALS sets the trials.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from benchmarks import pools
from benchmarks.mean_intervals import RANDOM_EPISODES
from benchmarks.simulated import Simulator, make_plan, play
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.rating_race import RatingRaceJudge
from scrimmage.services.grader.judges.return_race import ReturnRaceJudge
from scrimmage.services.grader.judges.return_ranking import ReturnRankingJudge
from scrimmage.shared.contracts.environments.metrics import RETURN
from scrimmage.shared.contracts.jobs.plans import Roster

Floats = NDArray[np.float64]

TRIALS = int(os.environ.get("BENCH_TRIALS", "1000"))
RACE = Roster(race=True)


def resampled(returns: Floats, seed: int) -> Simulator:
    """Each seed replays one of the columns of `returns` `[players, seeds]`, drawn at random."""
    columns = np.random.default_rng([seed, 4]).integers(returns.shape[1], size=2**17)
    return lambda players, _, counters: (returns[players, columns[counters, None]], None)


def released_episodes(returns: Floats, seed: int) -> int:
    """The episodes of the rule that the race replaced, without its finals.

    That rule doubled everyone's episodes from 32 to at most 1,024, until Student's interval of
    each mean was within 2% of the range of returns.
    """
    drawn = np.random.default_rng([seed, 4]).choice(returns, 1024, axis=1)
    for seeds in (32, 64, 128, 256, 512, 1024):
        played = drawn[:, :seeds]
        if stats.t.ppf(0.975, seeds - 1) * stats.sem(played, axis=1).max() <= 0.02 * np.ptp(played):
            break
    return played.size


def return_race(returns: Floats, random: Floats, seed: int) -> dict[str, float]:
    """One race among the rows of `returns`, whose means are the truth. `random` is random play."""
    floor = np.random.default_rng([seed, 5]).choice(random, RANDOM_EPISODES).mean()
    plan = make_plan(len(returns), sides=1, roster=RACE, random_means={RETURN: float(floor)})
    race = play(ReturnRaceJudge(plan), plan, resampled(returns, seed))
    truth = returns.mean(axis=1)[[player["index"] for player in race["players"]]]
    low, high = np.transpose([player["mean_return_ci95"] for player in race["players"]])
    held = (low - 1e-6 <= truth) & (truth <= high + 1e-6)
    return {
        "episodes": race["games"],
        "within": truth.max() - truth[0] <= race["margin"],
        "dropped hold": held[1:].mean(),
        "winner holds": held[0],
    }


def rare_sole_winners(trials: int, episodes: int | None) -> float:
    """How often the worse of two bots is the sole best. It leads by 2, but 1% of the time fails."""
    plan = make_plan(2, sides=1, random_means={RETURN: -92.0})
    wrong = 0
    for seed in range(trials):
        generator = np.random.default_rng([seed, 6])
        risky = np.where(np.arange(10_000) < 100, -100, 300)
        returns = generator.normal([risky, np.full(len(risky), 298)], 2)
        judge = ReturnRankingJudge(plan, episodes=episodes) if episodes else ReturnRaceJudge(plan)
        players = play(judge, plan, resampled(returns, seed))["players"]
        wrong += [player["policy"] for player in players if player["tied_for_best"]] == ["p0"]
    return wrong / trials


def rating_race(elos: Floats, simulator: Simulator, sides: int, seed: int) -> dict[str, float]:
    """One race among players whose true ratings are `elos`."""
    plan = make_plan(len(elos), sides, seed=seed, roster=RACE)
    race = play(RatingRaceJudge(plan), plan, simulator)
    truth = 1000 + elos[[player["index"] for player in race["players"]]] - elos.mean()
    low, high = np.array([player["elo_ci95"] for player in race["players"]], float).T
    held = ~(truth < low) & ~(truth > high)  # An open end is NaN.
    return {
        "games": race["games"],
        "within": truth.max() - truth[0] <= race["margin"],
        "dropped hold": held[1:].mean(),
        "winner holds": held[0],
    }


def by_ratings(elos: Floats, seed: int) -> Simulator:
    """Games of any number of sides, in which places follow `elos` as Plackett and Luce say."""
    generator = np.random.default_rng([seed, 7])
    return lambda players, *_: (
        elos[players] / pools.ELO + generator.gumbel(size=players.shape),
        None,
    )


def averaged(trials: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([trial[name] for trial in trials])) for name in trials[0]}


def _print_row(name: str, trials: int, without: float, figures: dict[str, float]) -> None:
    played, *shares = figures.values()
    cells = [name, f"{trials:,}", f"{without:,.0f}", f"{played:,.0f}", f"{without / played:.1f}"]
    print("|", " | ".join(cells + [f"{share:.1%}" for share in shares]), "|", flush=True)


def _print_heading(name: str, without: str) -> None:
    print(
        f"\n| {name} | Trials | {without} | Race | Times fewer | Winner within the margin "
        "| Dropped players' intervals hold | Winner's interval holds |\n|---|" + "--:|" * 7
    )


def checkpoints() -> None:
    from benchmarks import training_runs  # It imports torch, which the tests of this module skip.

    _print_heading("100 checkpoints", "Everyone to one precision")
    for env in training_runs.RECIPES:
        run = training_runs.played(env)
        returns = run["returns"].astype(float)
        races = [return_race(returns, run["random"], seed) for seed in range(TRIALS)]
        without = np.mean([released_episodes(returns, seed) for seed in range(TRIALS)])
        _print_row(env, TRIALS, float(without), averaged(races))


def rare() -> None:
    print("\n| A rare failure | The worse bot is the sole best |\n|---|--:|")
    for name, episodes in (("100 episodes each", 100), ("Race", None)):
        print(f"| {name} | {rare_sole_winners(TRIALS, episodes):.1%} |", flush=True)


POOLS: dict[str, tuple[Callable[[np.random.Generator], Any], int, int]] = {
    "2, 26 Elo apart": (lambda _: np.array([0.0, 26]), 2, TRIALS),
    "12, one 26 Elo ahead": (lambda _: np.eye(12)[3] * 26, 2, TRIALS // 2),
    "200, spread 200": (lambda generator: generator.normal(0, 200, 200), 2, TRIALS // 20),
    "200, over 2,000 Elo": (lambda generator: generator.uniform(0, 2000, 200), 2, TRIALS // 20),
    "30 on three sides": (lambda generator: generator.normal(0, 200, 30), 3, TRIALS // 10),
}
"""For each pool: how to draw its ratings, its number of sides, and its trials."""


def ratings() -> None:
    _print_heading("Simulated players", "Everyone to +/-25 Elo")
    for name, (pool, sides, trials) in POOLS.items():
        drawn = [pool(np.random.default_rng([seed, 3])) for seed in range(max(trials, 1))]
        races = [rating_race(e, by_ratings(e, seed), sides, seed) for seed, e in enumerate(drawn)]
        plan = make_plan(len(drawn[0]), sides)
        full = [play(RankingJudge(plan), plan, by_ratings(e, s)) for s, e in enumerate(drawn[:5])]
        _print_row(name, len(drawn), np.mean([each["games"] for each in full]), averaged(races))


def main() -> None:
    parts = {part.__name__: part for part in (checkpoints, rare, ratings)}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
