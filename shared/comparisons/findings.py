"""From each training run's score to a comparison's findings."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import compress, permutations
from typing import Any

import numpy as np

from scrimmage.shared.comparisons import conclusions, statistics
from scrimmage.shared.comparisons.improvement import MOST_SEEDS, Improvements
from scrimmage.shared.comparisons.normalization import fixed_bounds, observed_bounds
from scrimmage.shared.comparisons.scores import Floats, Scores, Seeds, unseen_reach
from scrimmage.shared.comparisons.statistics import Estimate
from scrimmage.shared.contracts.requests.parents import ComparisonRequest
from scrimmage.shared.contracts.results.parents import (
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
from scrimmage.shared.wording import listed, natural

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
    request: ComparisonRequest,
    scores: list[RunScore],
    skipped: Sequence[UnplayedCheckpoint] = (),
    failures: Mapping[str, float] | None = None,
) -> ComparisonFindings:
    """A comparison's findings, which do not depend on the order of `scores`.

    `failures` has the score of a run that fails to learn, in the environments where that is known.
    """
    key = cache(natural)
    scores = sorted(scores, key=lambda s: (*map(key, _run_of(s)), s.step or 0))
    grid = _Grid(request, scores, skipped, failures or {})
    algorithms = [grid.result(algorithm) for algorithm in grid.algorithms]
    algorithms.sort(key=lambda result: -grid.sign * (result.iqm or 0))
    names = [result.algorithm for result in algorithms]
    improvements, winner = grid.improvements(names)
    missing = grid.missing()
    return ComparisonFindings(
        algorithms=algorithms,
        improvements=improvements,
        winner=winner,
        conclusions=conclusions.conclusions(names, winner, improvements) if improvements else [],
        unseen=grid.unseen,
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
        failures: Mapping[str, float],
    ) -> None:
        self._request = request
        self._skipped = skipped
        self._cells: dict[tuple[str, str], list[RunScore]] = {}
        self._histories: dict[tuple[str, str, str], list[RunScore]] = defaultdict(list)
        self._seeds: dict[tuple[str, str], set[str]] = defaultdict(set)
        counted = set()
        for score in scores:
            if score.chosen:
                self._seeds[score.algorithm, score.env].add(score.seed)
                # Copies of one policy are one training run, whatever their seeds are called.
                run = score.algorithm, score.env, score.get("policy_id") or score.seed
                if run not in counted:
                    self._cells.setdefault(run[:2], []).append(score)
                    counted.add(run)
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
        pooled = Seeds.of([np.array(self._all[env]) for env in self.envs])
        self._failures = failures
        reach = self._reach(pooled, self.envs)
        self.unseen = dict(zip(self.envs, reach.T.tolist(), strict=True))
        self._normalized = {
            algorithm: self._scaled(self._scores(algorithm, self.common), self.common)
            for algorithm in (self.algorithms if self.common else ())
        }

    def result(self, algorithm: str) -> AlgorithmResult:
        scores = self._normalized.get(algorithm)
        envs = self._envs_of(algorithm)
        fields: dict[str, Any] = {"algorithm": algorithm}
        for name, aggregate in AGGREGATES.items():
            fields[name] = fields[f"{name}_ci95"] = None
            if scores and (self.sign > 0 or name != "optimality_gap"):
                fields[name], fields[f"{name}_ci95"] = aggregate(scores).plain()
        fields["envs"] = self._env_results(algorithm, envs)
        fields["profile"] = self._profile(scores) if scores else None
        if self._request.curves:
            fields["curve"] = self._curve(algorithm, self.common, normalized=True)
            curves = {env: self._curve(algorithm, [env], normalized=False) for env in envs}
            fields["env_curves"] = {env: curve for env, curve in curves.items() if curve}
        return AlgorithmResult.of(fields)

    def improvements(self, names: list[str]) -> tuple[list[Improvement], str | None]:
        """Of each of `names` over each other, and the one that is shown to beat all the others."""
        if len(self._normalized) < 2:
            return [], None
        scores = [self._normalized[name] for name in names]
        matrix = Improvements([Seeds(self.sign * each.values, each.sizes) for each in scores])
        estimate = matrix.estimate()
        more_seeds = matrix.more_seeds().tolist()
        probabilities, intervals = estimate.plain()
        pairs = []
        for row, column in permutations(range(len(names)), 2):
            pair = Improvement(
                algorithm=names[row],
                over=names[column],
                probability=probabilities[row][column],
                ci95=intervals[row][column],
            )
            more = more_seeds[row][column]
            is_open = more < MOST_SEEDS and not conclusions.is_settled(pair)
            pairs.append(Improvement.of(pair, more_seeds=more if is_open else None))
        return pairs, next(compress(names, conclusions.winner(estimate.low)), None)

    def missing(self) -> list[MissingRun]:
        """Where seeds have the same names throughout, each missing one is named."""
        seeds = self._seeds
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
            "These paths do not match the pattern, and are left out: {}.": self._request.unmatched,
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

    def _scores(self, algorithm: str, envs: list[str]) -> Scores:
        columns = [np.array([run.score for run in self._cells[algorithm, env]]) for env in envs]
        return Scores.within(Seeds.of(columns), np.array([self.unseen[env] for env in envs]).T)

    def _reach(self, runs: Seeds, envs: list[str]) -> Floats:
        failures = np.array([self._failures.get(env, np.nan) for env in envs])
        return unseen_reach(runs, not self._request.lower_is_better, failures)

    def _scaled(self, scores: Scores, envs: list[str]) -> Scores:
        zero, one = np.array([self.bounds[env] for env in envs]).T
        return scores.normalized(zero, one, observed=self._request.normalize == "minmax")

    def _env_results(self, algorithm: str, envs: list[str]) -> list[EnvResult]:
        results = []
        means, intervals = statistics.env_means(self._scores(algorithm, envs)).plain()
        for env, mean, interval in zip(envs, means, intervals, strict=True):
            cell = self._cells[algorithm, env]
            score = SeedMean(mean=mean, ci95=interval)
            return_ = _other_mean(cell, [s.get("mean_return", s.score) for s in cell], score)
            metrics = {
                name: _other_mean(cell, [s.metrics[name] for s in cell], score)
                for name in cell[0].get("metrics", ())
                if all(name in each.metrics for each in cell)
            }
            results.append(
                EnvResult(
                    env=env,
                    seeds=len(cell),
                    mean_score=mean,
                    mean_score_ci95=interval,
                    mean_return=return_.mean,
                    mean_return_ci95=return_.ci95,
                    metrics=metrics,
                )
            )
        return results

    def _profile(self, scores: Scores) -> Curve:
        pooled = np.concatenate([each.values for each in self._normalized.values()])
        thresholds = np.linspace(min(pooled.min(), 0), pooled.max(), PROFILE_POINTS)
        return _curve(thresholds, statistics.profile(scores, thresholds))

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
            tables.append(np.column_stack([np.interp(steps, *run.T) for run in runs]))
        # At each step, the algorithm's own scores then say what an unseen seed may score.
        seeds = Seeds.of(tables)
        scores = Scores.within(seeds, self._reach(seeds, envs))
        if normalized:
            return _curve(steps, statistics.interquartile_mean(self._scaled(scores, envs)))
        return _curve(steps, statistics.mean(scores))


def _curve(x: Floats, estimate: Estimate) -> Curve:
    y, intervals = estimate.plain()
    return Curve(x=x.tolist(), y=y, ci95=intervals)


def _other_mean(cell: list[RunScore], values: list[float], score: SeedMean) -> SeedMean:
    """The mean of a return or a metric over the runs of `cell`, whose mean score is `score`."""
    if values == [run.score for run in cell]:
        return score
    seeds = Seeds.of([np.array(values, float)])
    mean, interval = statistics.mean(Scores.within(seeds, unseen_reach(seeds, False))).plain()
    return SeedMean(mean=mean, ci95=interval)


def _run_of(score: RunScore) -> tuple[str, str, str]:
    return score.algorithm, score.env, score.seed


def _sorted(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=natural)
