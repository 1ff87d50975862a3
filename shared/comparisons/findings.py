"""From each training run's score to a comparison's findings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from scrimmage.shared.comparisons import statistics
from scrimmage.shared.comparisons.normalization import fixed_bounds, observed_bounds
from scrimmage.shared.comparisons.statistics import Estimate, Floats, Scores
from scrimmage.shared.contracts.parent_requests import ComparisonRequest
from scrimmage.shared.contracts.parent_results import (
    AlgorithmResult,
    ComparisonFindings,
    Curve,
    EnvResult,
    Improvement,
    MissingRun,
    RunScore,
    SeedMean,
    UnplayedCheckpoint,
)
from scrimmage.shared.contracts.wording import listed, natural

AGGREGATES: dict[str, Callable[[Scores], Estimate]] = {
    "iqm": statistics.interquartile_mean,
    "mean": statistics.mean,
    "median": statistics.median,
    "optimality_gap": statistics.optimality_gap,
}
PROFILE_POINTS = 101
CURVE_POINTS = (50, 1000)
"""Within these bounds, a curve has as many points as its longest run has checkpoints."""
FULL_LENGTH = 0.9
"""A run is named if it ends before this share of the steps of its environment's longest."""


def given_scores(request: ComparisonRequest) -> list[RunScore]:
    """The request's own scores, of which each training run's last is chosen."""
    ordered = sorted(request.scores, key=lambda s: np.inf if s.step is None else s.step)
    last = {(s.algorithm, s.env, str(s.seed)): s for s in ordered}
    return [
        RunScore.of(dict(s), seed=str(s.seed), chosen=last[s.algorithm, s.env, str(s.seed)] is s)
        for s in request.scores
    ]


def findings(
    request: ComparisonRequest, scores: list[RunScore], skipped: Sequence[UnplayedCheckpoint] = ()
) -> ComparisonFindings:
    """They do not depend on the order of `scores`."""
    scores = sorted(scores, key=lambda s: (*map(natural, _run_of(s)), s.step or 0))
    grid = _Grid(request, scores, skipped)
    algorithms = [grid.result(algorithm) for algorithm in grid.algorithms]
    algorithms.sort(key=lambda result: -grid.sign * (result.iqm or 0))
    pairs = permutations([result.algorithm for result in algorithms], 2) if grid.common else ()
    missing = grid.missing()
    return ComparisonFindings(
        algorithms=algorithms,
        improvements=[grid.improvement(*pair) for pair in pairs],
        envs=grid.common,
        normalize=request.normalize if isinstance(request.normalize, str) else "given",
        bounds={env: list(bounds) for env, bounds in grid.bounds.items()},
        scores=scores,
        missing=missing,
        skipped=list(skipped),
        checkpoint=request.checkpoint,
        warnings=grid.warnings(missing),
    )


class _Grid:
    """The chosen scores, in a cell for each algorithm and environment."""

    def __init__(
        self,
        request: ComparisonRequest,
        scores: list[RunScore],
        skipped: Sequence[UnplayedCheckpoint],
    ) -> None:
        self._request, self._skipped = request, skipped
        self._cells: dict[tuple[str, str], list[RunScore]] = {}
        self._histories: dict[tuple[str, str, str], list[RunScore]] = defaultdict(list)
        for score in scores:
            if score.chosen:
                self._cells.setdefault((score.algorithm, score.env), []).append(score)
            if score.step is not None:
                self._histories[_run_of(score)].append(score)
        self.algorithms = _sorted(algorithm for algorithm, _ in self._cells)
        self.envs = _sorted(env for _, env in self._cells)
        self.common = [e for e in self.envs if all((a, e) in self._cells for a in self.algorithms)]
        self._all: dict[str, list[float]] = {env: [] for env in self.envs}
        for (_, env), cell in self._cells.items():
            self._all[env] += (score.score for score in cell)
        self.bounds = fixed_bounds(request.normalize, self.envs, request.lower_is_better) or {
            env: observed_bounds(self._all[env], request.lower_is_better) for env in self.envs
        }
        # Other bounds run from worse to better, so they have already turned such scores around.
        self.sign = -1 if request.lower_is_better and request.normalize == "none" else 1
        self._normalized = {
            algorithm: [self._scaled(env, self._column(algorithm, env)) for env in self.common]
            for algorithm in self.algorithms
        }

    def result(self, algorithm: str) -> AlgorithmResult:
        scores, envs = self._normalized[algorithm], self._envs_of(algorithm)
        fields: dict[str, Any] = {"algorithm": algorithm}
        for name, aggregate in AGGREGATES.items():
            is_defined = scores and (self.sign > 0 or name != "optimality_gap")
            fields[name], fields[f"{name}_ci95"] = aggregate(scores) if is_defined else (None, None)
        fields["envs"] = [self._env_result(algorithm, env) for env in envs]
        fields["profile"] = self._profile(scores) if scores else None
        if self._request.curves:
            fields["curve"] = self._curve(algorithm, self.common, normalized=True)
            curves = {env: self._curve(algorithm, [env], normalized=False) for env in envs}
            fields["env_curves"] = {env: curve for env, curve in curves.items() if curve}
        return AlgorithmResult.of(fields)

    def improvement(self, algorithm: str, over: str) -> Improvement:
        signed = ([self.sign * s for s in self._normalized[name]] for name in (algorithm, over))
        probability, interval = statistics.improvement(*signed)
        return Improvement(algorithm=algorithm, over=over, probability=probability, ci95=interval)

    def missing(self) -> list[MissingRun]:
        """Where seeds have the same names throughout, each missing one is named."""
        seeds = {cell: {score.seed for score in scores} for cell, scores in self._cells.items()}
        expected = set.union(*seeds.values())
        expected = expected if expected in seeds.values() else set()
        unread = {(s.algorithm, s.env, s.seed) for s in self._skipped}
        missing = []
        for algorithm in _sorted([*self.algorithms, *(run[0] for run in unread)]):
            for env in _sorted([*self.envs, *(run[1] for run in unread)]):
                wanted = expected | {run[2] for run in unread if run[:2] == (algorithm, env)}
                present = seeds.get((algorithm, env))
                lacking: Sequence[str | None] = _sorted(wanted - present) if present else [None]
                missing += [MissingRun(algorithm=algorithm, env=env, seed=s) for s in lacking]
        return missing

    def warnings(self, missing: list[MissingRun]) -> list[str]:
        sizes = {f"{a} on {e}": len(scores) for (a, e), scores in self._cells.items()}
        most = max(sizes.values())
        causes = {
            "Missing: {}.": [
                f"{m.algorithm} on {m.env}" + (f" seed {m.seed}" if m.seed else "") for m in missing
            ],
            "The aggregates leave out what some algorithm lacks: {}.": [
                env for env in self.envs if env not in self.common
            ],
            f"Seeds are uneven, but environments count equally. Fewer than {most}: {{}}.": [
                f"{cell} ({size})" for cell, size in sizes.items() if size < most
            ],
            "These runs end at an earlier training step than others: {}.": self._short_runs(),
            "One training seed cannot show how seeds vary, so it gives no interval: {}.": [
                cell for cell, size in sizes.items() if size == 1
            ],
            "Seeds that all score the same give an interval with no width: {}.": [
                f"{algorithm} on {env}"
                for (algorithm, env), cell in self._cells.items()
                if len(cell) > 1 and len({score.score for score in cell}) == 1
            ],
            "All runs have the same score, which is normalised to 0.5, on {}.": [
                env
                for env, scores in self._all.items()
                if len(set(scores)) == 1 and self._request.normalize == "minmax"
            ],
            "A curve needs a range of training steps that all seeds cover. There is none for {}.": [
                f"{algorithm} on {env}"
                for algorithm, env in self._cells
                if self._request.curves and len(self._steps(algorithm, [env])) < 2
            ],
        }
        return [text.format(listed(names, 10)) for text, names in causes.items() if names]

    def _short_runs(self) -> list[str]:
        # In a file such as `seed_3.pt`, the number that was taken for a step is the seed.
        finals = [s for cell in self._cells.values() for s in cell if str(s.step) != s.seed]
        longest = {s.env: s.step or 0 for s in sorted(finals, key=lambda s: s.step or 0)}
        return [
            f"{s.algorithm} on {s.env} seed {s.seed} ({s.step:,} of {longest[s.env]:,})"
            for s in finals
            if self._request.checkpoint == "final"
            and s.step is not None
            and s.step < FULL_LENGTH * longest[s.env]
        ]

    def _envs_of(self, algorithm: str) -> list[str]:
        return [env for env in self.envs if (algorithm, env) in self._cells]

    def _column(self, algorithm: str, env: str) -> Floats:
        return np.array([score.score for score in self._cells[algorithm, env]])

    def _scaled(self, env: str, scores: Floats) -> Floats:
        low, high = self.bounds[env]
        return (scores - low) / (high - low)

    def _env_result(self, algorithm: str, env: str) -> EnvResult:
        cell = self._cells[algorithm, env]
        score = statistics.mean([self._column(algorithm, env)])
        return_ = statistics.mean([np.array([s.get("mean_return", s.score) for s in cell])])
        metrics = {}
        for name in cell[0].get("metrics", ()):
            if all(name in each.metrics for each in cell):
                value, interval = statistics.mean([np.array([s.metrics[name] for s in cell])])
                metrics[name] = SeedMean(mean=value, ci95=interval)
        return EnvResult(
            env=env,
            seeds=len(cell),
            mean_score=score.value,
            mean_score_ci95=score.ci95,
            mean_return=return_.value,
            mean_return_ci95=return_.ci95,
            metrics=metrics,
        )

    def _profile(self, scores: Scores) -> Curve:
        pooled = np.concatenate([seeds for each in self._normalized.values() for seeds in each])
        thresholds = np.linspace(min(pooled.min(), 0), pooled.max(), PROFILE_POINTS)
        return _curve(thresholds, (statistics.share_above(scores, t) for t in thresholds))

    def _runs(self, algorithm: str, env: str) -> list[list[RunScore]]:
        return [self._histories[_run_of(score)] for score in self._cells[algorithm, env]]

    def _steps(self, algorithm: str, envs: list[str]) -> Floats:
        """The saved steps that lie within every run, so that none is ever extrapolated."""
        runs = [[s.step for s in run] for env in envs for run in self._runs(algorithm, env)]
        if not runs or not all(runs):
            return np.empty(0)
        steps = np.unique(np.concatenate([np.array(run, float) for run in runs]))
        firsts, lasts = np.array([(run[0], run[-1]) for run in runs]).T
        steps = steps[(steps >= firsts.max()) & (steps <= lasts.min())]
        count = min(len(steps), int(np.clip(max(map(len, runs)), *CURVE_POINTS)))
        return steps[np.linspace(0, len(steps) - 1, count).round().astype(int)]

    def _curve(self, algorithm: str, envs: list[str], normalized: bool) -> Curve | None:
        if len(steps := self._steps(algorithm, envs)) < 2:
            return None
        tables = []
        for env in envs:
            runs = (
                np.array([(s.step, s.score) for s in run]) for run in self._runs(algorithm, env)
            )
            table = np.array([np.interp(steps, *run.T) for run in runs])
            tables.append(self._scaled(env, table) if normalized else table)
        aggregate = statistics.interquartile_mean if normalized else statistics.mean
        return _curve(steps, (aggregate([t[:, i] for t in tables]) for i in range(len(steps))))


def _curve(x: Floats, estimates: Iterable[Estimate]) -> Curve:
    y, intervals = zip(*estimates, strict=True)
    return Curve(x=x.tolist(), y=list(y), ci95=list(intervals))


def _run_of(score: RunScore) -> tuple[str, str, str]:
    return score.algorithm, score.env, score.seed


def _sorted(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=natural)
