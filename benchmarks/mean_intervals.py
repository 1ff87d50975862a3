"""How often intervals of a mean return cover it, and how often duels and precisions are wrong.

Each figure is over 1,000 trials. Real returns are resampled from `training_runs`, and duels and
runs to a precision go through the real judges. Nothing is timed.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from benchmarks.simulated import Simulator, make_plan, play
from scrimmage.services.grader.judges.duel import ReturnDuelJudge
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.limits import RATE, Limits

TRIALS = 1000
EPISODES = (10, 30, 100)
RANDOM_EPISODES = 8
"""The floor is the mean of this many episodes of random play, as in the product."""


class Returns(NamedTuple):
    """A distribution of returns, and what the product would know of it beforehand."""

    draw: Callable[[np.random.Generator, Any], NDArray[np.float64]]
    mean: float
    limits: Limits


def failing(top: float, bad: float, chance: float, noise: float = 0) -> Returns:
    """Returns of `top`, but of `bad` with this `chance`. Random play gets `bad`."""

    def draw(generator: np.random.Generator, shape: Any) -> NDArray[np.float64]:
        failed = generator.random(shape) < chance
        return np.where(failed, bad, top) + noise * generator.normal(size=shape)

    return Returns(draw, top - chance * (top - bad), Limits(random=bad))


def rate(success: float) -> Returns:
    return failing(1, 0, 1 - success)._replace(limits=RATE)


def resampled(returns: NDArray[np.float64], random: float) -> Returns:
    return Returns(lambda g, shape: g.choice(returns, shape), returns.mean(), Limits(random=random))


def normal(mean: float, deviation: float, random: float) -> Returns:
    return Returns(lambda g, shape: g.normal(mean, deviation, shape), mean, Limits(random=random))


MADE_UP = {
    "500, but 50 in 3%": failing(500, 50, 0.03),
    "300 +/- 2, but -100 in 1%": failing(300, -100, 0.01, noise=2),
    "A rate of 97%": rate(0.97),
    "Log-normal, sigma 1": Returns(
        lambda g, shape: g.lognormal(size=shape), np.exp(0.5), Limits(random=0)
    ),
    "Normal, 3000 +/- 150, floor -280": normal(3000, 150, -280),
}
DUELS = {
    "500 but 50 in 3%, against 500": (failing(500, 50, 0.03), failing(500, 50, 0), 5),
    "500 but 50 in 1.1%, against 500": (failing(500, 50, 5 / 450), failing(500, 50, 0), 5),
    "500 but 50 in 3%, both": (failing(500, 50, 0.03), failing(500, 50, 0.03), 5),
    "Success of 97% against 99%": (rate(0.97), rate(0.99), 0.02),
    "Success of 99%, both": (rate(0.99), rate(0.99), 0.02),
}
"""The new policy, the old one, and `not_worse`."""


def coverage(returns: Returns, episodes: int, seed: int = 0) -> tuple[float, float, float]:
    """The coverage of Student's interval and of ours, and our mean width over Student's."""
    sample = Moments.of(returns.draw(np.random.default_rng(seed), (TRIALS, episodes)))
    low, high = means.interval(sample, returns.limits)
    half = stats.t.ppf(0.975, episodes - 1) * np.sqrt(sample.variance / episodes)
    student = np.abs(sample.mean - returns.mean) <= half
    ours = (low <= returns.mean) & (returns.mean <= high)
    with np.errstate(divide="ignore"):
        return student.mean(), ours.mean(), (high - low).mean() / (2 * half.mean())


def duels(
    new: Returns, old: Returns, margin: float | None, trials: int = TRIALS
) -> list[dict[str, Any]]:
    plan = _plan(2, new.limits)
    return [
        play(ReturnDuelJudge(plan, margin, 100_000, 0.05, 0.05), plan, _simulator([new, old], seed))
        for seed in range(trials)
    ]


def precise_runs(returns: Returns, precision: float, trials: int = TRIALS) -> list[dict[str, Any]]:
    plan = _plan(1, returns.limits)
    return [
        play(RunJudge(plan, 100_000, precision), plan, _simulator([returns], seed))
        for seed in range(trials)
    ]


def _plan(players: int, limits: Limits) -> Plan:
    random_means = {} if limits.random is None else {"return": limits.random}
    return make_plan(players, sides=1, bounds=limits.bounds, random_means=random_means)


def _simulator(players: list[Returns], seed: int) -> Simulator:
    generator = np.random.default_rng(seed)

    def simulate(lineups: NDArray[Any], *_: Any) -> Any:
        return np.choose(lineups, [each.draw(generator, lineups.shape) for each in players]), None

    return simulate


def _checkpoints(env: str) -> list[Returns]:
    """Each checkpoint has a floor from other episodes, so that no one floor's luck decides."""
    from benchmarks import training_runs  # It imports torch, which tests of this module never need.

    run = training_runs.played(env)
    shape = (len(run["returns"]), RANDOM_EPISODES)
    floors = np.random.default_rng(0).choice(run["random"], shape).mean(axis=1, dtype=float)
    return list(map(resampled, run["returns"].astype(float), floors))


def _share_holding(intervals: list[list[float]], truth: float) -> str:
    return f"{np.mean([low <= truth <= high for low, high in intervals]):.1%}"


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _report_coverage(runs: dict[str, list[Returns]]) -> None:
    _row("Coverage: Student's, then ours", "10 episodes", "30", "100", "Worst at 100", "Width")
    for name, group in ({name: [each] for name, each in MADE_UP.items()} | runs).items():
        figures = np.array(
            [[coverage(each, n, seed) for n in EPISODES] for seed, each in enumerate(group)]
        )
        cells = [f"{student:.1%}, {ours:.1%}" for student, ours, _ in figures.mean(axis=0)]
        _row(name, *cells, f"{figures[:, -1, 1].min():.1%}", f"{np.median(figures[:, -1, 2]):.2f}")


def _report_duels(runs: dict[str, list[Returns]]) -> None:
    _row("Duel", "Margin", "True lead", "Accepted", "Rejected", "Median games", "Interval holds")
    cases = dict(DUELS)
    for env, checkpoints in runs.items():
        old, new = sorted(checkpoints, key=lambda each: -each.mean)[0:21:20]
        if old.mean > new.mean:
            cases[f"{env}: 21st best against best"] = (new, old, old.mean - new.mean)
            cases[f"{env}: best against itself"] = (old, old, old.mean - new.mean)
    for name, (new, old, margin) in cases.items():
        results = duels(new, old, margin)
        verdicts = np.array([result["verdict"] for result in results])
        lead = new.mean - old.mean
        _row(
            name,
            f"{margin:.3g}",
            f"{lead:.3g}",
            *(f"{(verdicts == verdict).mean():.1%}" for verdict in ("accepted", "rejected")),
            f"{np.median([result['games'] for result in results]):,.0f}",
            _share_holding([result["return_difference_ci95"] for result in results], lead),
        )


def _report_precision(runs: dict[str, list[Returns]]) -> None:
    """The precision is 2% of the lead over random play."""
    _row("Run to a precision", "Precision", "Median episodes", "Interval holds")
    cases = {"500, but 50 in 3%": MADE_UP["500, but 50 in 3%"]}
    cases |= {f"{env}: last checkpoint": checkpoints[-1] for env, checkpoints in runs.items()}
    for name, returns in cases.items():
        precision = 0.02 * abs(returns.mean - (returns.limits.random or 0))
        players = [run["players"][0] for run in precise_runs(returns, precision)]
        episodes = np.median([sum(player["return_histogram"]["counts"]) for player in players])
        holding = _share_holding([player["mean_return_ci95"] for player in players], returns.mean)
        _row(name, f"{precision:.3g}", f"{episodes:,.0f}", holding)


def main() -> None:
    envs = sys.argv[1:] or ("LunarLander-v3", "Hopper-v5", "CartPole-v1")
    runs = {env: _checkpoints(env) for env in envs}
    for report in (_report_coverage, _report_duels, _report_precision):
        print()
        report(runs)


if __name__ == "__main__":
    main()
