"""How often a suite's interval covers its mean, and how often a duel on a suite is wrong.

Each figure is over 1,000 trials, and duels go through the real judge. Nothing is timed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.mean_intervals import TRIALS, Returns, failing, normal, rate
from benchmarks.simulated import make_plan, play
from scrimmage.services.grader.judges.duel import ReturnDuelJudge
from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.contracts.jobs.plans import Plan, random_mean_key
from scrimmage.shared.limits import Limits

EPISODES = (2, 5, 10, 20, 50)
"""For each task."""
MAX_GAMES = 20_000


def skewed(scale: float) -> Returns:
    """Log-normal returns with a sigma of 1."""
    return Returns(
        lambda g, shape: scale * g.lognormal(size=shape), scale * np.exp(0.5), Limits(random=0)
    )


SUITES = {
    "Ten success rates, from 0% to 100%": [
        rate(success) for success in (0, 0.05, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99, 1, 1)
    ],
    "Ten success rates of 97%": [rate(0.97)] * 10,
    "Five tasks with two humps": [
        failing(100 * k, 10 * k, chance, noise=2)
        for k, chance in enumerate((0.5, 0.3, 0.2, 0.1, 0.05), 1)
    ],
    "Five log-normal tasks, of scales 1 to 5": [skewed(scale) for scale in range(1, 6)],
    "Normal, skewed and two-humped, far apart": [
        normal(-1000, 5, -1050),
        skewed(10),
        failing(500, 400, 0.2, noise=2),
        normal(3000, 30, 2900),
    ],
}
DUELS = ("Ten success rates, from 0% to 100%", "Normal, skewed and two-humped, far apart")
OPPOSITES = (
    [rate(0.9), rate(0.3), rate(0.6), rate(0.6)],
    [rate(0.3), rate(0.9), rate(0.6), rate(0.6)],
)
"""Two policies that are equal over the suite, although each is far better on one task."""


def suite_plan(tasks: list[Returns], players: int) -> Plan:
    names = tuple(f"t{index}" for index in range(len(tasks)))
    floors = {
        random_mean_key("return", name): task.limits.random
        for name, task in zip(names, tasks, strict=True)
        if task.limits.random is not None
    }
    if floors:
        floors["return"] = float(np.mean(list(floors.values())))
    plan = make_plan(players, sides=1, bounds=tasks[0].limits.bounds, random_means=floors)
    return plan.model_copy(update={"spec": plan.spec.model_copy(update={"suite": names})})


def coverage(tasks: list[Returns], episodes: int, seed: int = 0) -> tuple[float, float]:
    """The share of intervals that hold, and their width over that of one that ignores the tasks."""
    generator = np.random.default_rng(seed)
    returns = np.stack([task.draw(generator, (TRIALS, episodes)) for task in tasks], axis=-1)
    returns = returns.reshape(TRIALS, -1)
    limits = suite_plan(tasks, 1).limits()
    low, high = means.interval(Moments.of(returns, len(tasks)), limits)
    pooled_low, pooled_high = means.interval(Moments.of(returns), limits)
    truth = np.mean([task.mean for task in tasks])
    holds = (low <= truth) & (truth <= high)
    return holds.mean(), (high - low).mean() / (pooled_high - pooled_low).mean()


def duels(new: list[Returns], old: list[Returns], trials: int = TRIALS) -> list[dict[str, Any]]:
    plan = suite_plan(new, 2)
    generator = np.random.default_rng(0)

    def simulate(players: NDArray[Any], _: NDArray[Any], counters: NDArray[Any]) -> Any:
        returns = np.empty(players.shape)
        for player, tasks in enumerate((new, old)):
            for index, task in enumerate(tasks):
                rows = (players[:, 0] == player) & (counters % len(tasks) == index)
                returns[rows, 0] = task.draw(generator, rows.sum())
        return returns, None

    return [
        play(ReturnDuelJudge(plan, None, MAX_GAMES, 0.05, 0.05), plan, simulate)
        for _ in range(trials)
    ]


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    _row("Coverage", *(f"{count} episodes" for count in EPISODES), "Width")
    for name, tasks in SUITES.items():
        figures = [coverage(tasks, count) for count in EPISODES]
        _row(name, *(f"{share:.1%}" for share, _ in figures), f"{figures[-1][1]:.2f}")
    print()
    _row("Duel of equals", "Accepted", "Names a task", "Median games", "The interval covers")
    pairs = {name: (SUITES[name], SUITES[name]) for name in DUELS}
    for name, (new, old) in (pairs | {"Each far better on one task": OPPOSITES}).items():
        results = duels(new, old)
        intervals = (result["return_difference_ci95"] for result in results)
        _row(
            name,
            f"{np.mean([result['verdict'] == 'accepted' for result in results]):.1%}",
            f"{np.mean([bool(result['worse_tasks']) for result in results]):.1%}",
            f"{np.median([result['games'] for result in results]):,.0f}",
            f"{np.mean([low <= 0 <= high for low, high in intervals]):.1%}",
        )


if __name__ == "__main__":
    main()
