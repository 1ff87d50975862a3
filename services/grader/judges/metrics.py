"""Users' metrics in a job of any kind: their means, and judging by one in place of the return."""

from collections import defaultdict
from dataclasses import replace
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges.judge import STOPPED_ERROR
from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.contracts.environments.metrics import LENGTH, RETURN, SUCCESS, kept_metrics
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.kinds import WINNER_STAGE, Round
from scrimmage.shared.contracts.jobs.plans import Plan, random_mean_key
from scrimmage.shared.contracts.results.runs import MetricGrade, Summary, TaskGrade
from scrimmage.shared.limits import RATE, Limits
from scrimmage.shared.suites import task_indices

EPISODES_TO_APPEAR = 1000
"""After this many episodes, or at its end, a job fails if a metric has never appeared."""
_BLOCK = 1024
Grades = dict[str, dict[int, MetricGrade]]
"""By name, and then by player."""


def judged_plan(plan: Plan) -> Plan:
    """The plan as its judge must see it: with the objective's limits in place of the return's."""
    if plan.objective is None:
        return plan
    limits = plan.limits(plan.objective.name)
    if plan.objective.lower_is_better:
        limits = limits.negated()
    spec = plan.spec.model_copy(update={"return_bounds": limits.bounds})
    random_means = {} if limits.random is None else {RETURN: limits.random}
    for task, own in zip(plan.spec.suite, limits.tasks, strict=True):
        if own.random is not None:
            random_means[random_mean_key(RETURN, task)] = own.random
    update = {"spec": spec, "bounds": limits.bounds, "random_means": random_means}
    return plan.model_copy(update=update)


def _with_metrics(episodes: Episodes) -> NDArray[np.uint64]:
    """Digests that also tell apart episodes which differ in their metrics alone."""
    digest = episodes.digest
    for name, values in episodes.metrics.items():
        bits = np.nan_to_num(values).astype(np.float64).view(np.uint64).sum(axis=1)
        # A missing value adds nothing, so it does not matter whether its batch has the column.
        digest = digest + (bits ^ bits >> np.uint64(32)) * np.uint64(2 * crc32(name.encode()) + 1)
    return digest


def _without_interval(grade: MetricGrade) -> MetricGrade:
    return MetricGrade(mean=grade.mean, ci95=None, episodes=grade.episodes)


def _task_grade(task: str, grades: Grades, player: int, metrics: list[str]) -> TaskGrade:
    own = {name: by_player[player] for name, by_player in grades.items() if player in by_player}
    returns = own.get(RETURN)
    return TaskGrade(
        task=task,
        episodes=returns.episodes if returns else 0,
        mean_return=returns.mean if returns else None,
        mean_return_ci95=returns.ci95 if returns else None,
        return_floor=returns.get("floor") if returns else None,
        metrics={name: own[name] for name in metrics if name in own},
    )


class _Sample:
    """The means of rotations, since the episodes of one rotation share a seed.

    It sums in blocks of one size, so that rounding does not depend on how values arrive.
    """

    def __init__(self) -> None:
        self.episodes = 0
        self._blocks = Moments()
        self._rest = np.empty(0)

    def extend(self, values: NDArray[np.float64], episodes: int) -> None:
        self.episodes += episodes
        self._rest = np.concatenate([self._rest, values])
        while len(self._rest) >= _BLOCK:
            self._blocks += Moments.of(self._rest[:_BLOCK])
            self._rest = self._rest[_BLOCK:]

    def moments(self) -> Moments:
        return self._blocks + Moments.of(self._rest)


class MetricTally:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._kept = {m.name: m for m in kept_metrics(plan.metrics, plan.spec.trusted)}
        self._episodes = 0
        self._fresh = len(plan.players)
        """Episodes of a race's winner on fresh seeds count under its number plus this."""
        self._played = np.zeros(2 * len(plan.players), np.int64)
        self._samples: dict[tuple[str, int], list[_Sample]] = {}
        """By name and player, one for each task."""
        self._appeared: set[str] = set()
        self._not_binary: set[str] = set()
        self._info_keys: set[str] = set()

    def add(self, round_: Round, episodes: Episodes) -> Episodes:
        """Count the episodes. Returns them as the judge must see them."""
        self._episodes += len(episodes)
        self._appeared |= episodes.metrics.keys()
        self._info_keys.update(episodes.info_keys)
        columns = self._columns(episodes)
        if round_.stage != "final":  # Only the leaders play these, so means leave them out.
            players = episodes.players + self._fresh * (round_.stage == WINNER_STAGE)
            self._played += np.bincount(players.ravel(), minlength=len(self._played))
            tasks = task_indices(episodes.seed, self._plan.spec.task_count)
            for name, values in columns.items():
                self._count(name, values, players, tasks)
        episodes = replace(episodes, digest=_with_metrics(episodes))
        if (objective := self._plan.objective) is None:
            return episodes
        values = columns.get(objective.name, np.full(episodes.returns.shape, np.nan))
        if np.isnan(values).any():
            self.check(is_last=objective.name not in self._appeared)
            row = episodes.start + int(np.isnan(values).any(axis=1).argmax())
            message = f"Episode {row} has no {objective.name}, so it cannot be ranked by that."
            raise ScrimmageError("missing_metric", message, 422)
        values = -values if objective.lower_is_better else values
        best = values == values.max(axis=1, keepdims=True)
        is_won = (best.sum(axis=1) == 1) & (values.shape[1] > 1)
        winner = np.where(is_won, best.argmax(axis=1), NO_WINNER).astype(np.int8)
        return replace(episodes, returns=values, winner=winner)

    def check(self, is_last: bool) -> None:
        """Fail the job if a metric that was asked for has still not appeared."""
        lacking = [m.key for m in self._plan.metrics if m.name not in self._appeared]
        if lacking and self._episodes >= (1 if is_last else EPISODES_TO_APPEAR):
            keys = sorted(self._info_keys)
            known = f"It has {', '.join(keys)}." if keys else "It has no numbers."
            where = f"{self._episodes:,} episodes of {self._plan.spec.id}"
            message = f"{lacking[0]!r} never appears in the info of {where}. {known}"
            raise ScrimmageError("unknown_metric", message + suggest(lacking[0], keys), 422)

    def describe(self, summary: Summary) -> Summary:
        """The judge's summary, with each player's metrics and true returns.

        In a job that is judged by a metric, the judge has seen that metric in place of the return.
        """
        if not (self._samples or self._plan.objective):
            return summary
        names = {name for name, _ in self._samples}
        grades = {name: self._grades(name) for name in names}
        by_task = [
            {name: self._grades(name, task) for name in names}
            for task in range(len(self._plan.spec.suite))
        ]
        players = [
            self._player(place, dict(player), grades, by_task)
            for place, player in enumerate(summary["players"])
        ]
        described = {**summary, "players": players, "warnings": summary.warnings + self._warnings()}
        if self._plan.objective and "return_difference" in described:
            if described["mean_returns"]:
                described["mean_returns"] = [grades[RETURN][player].mean for player in (0, 1)]
            described.pop("return_floor", None)  # It is the objective's, which `metrics` states.
            described["lead"] = described.pop("return_difference")
            described["lead_ci95"] = described.pop("return_difference_ci95")
        return summary.of(described)

    def _columns(self, episodes: Episodes) -> dict[str, NDArray[np.float64]]:
        columns = dict(episodes.metrics)
        for metric in self._plan.metrics:
            values = columns.get(metric.name, np.full(episodes.returns.shape, np.nan))
            columns[metric.name] = metric.filled(values)
        if SUCCESS in self._kept and len(self._plan.spec.sides) == 1 and episodes.forfeited.any():
            # Left out, forfeited episodes would raise the rate of a player that gives up.
            successes = columns.get(SUCCESS, np.full(episodes.returns.shape, np.nan))
            columns[SUCCESS] = np.where(episodes.forfeited[:, None], 0.0, successes)
        objective = self._plan.objective
        if objective or self._plan.spec.suite:
            columns[RETURN] = episodes.returns
        if objective and objective.name == LENGTH:
            columns[LENGTH] = episodes.length[:, None] * np.ones_like(episodes.returns)
        return columns

    def _count(
        self,
        name: str,
        values: NDArray[np.float64],
        players: NDArray[np.int32],
        tasks: NDArray[np.int64],
    ) -> None:
        rotation = self._plan.rotation
        values = values.reshape(-1, rotation, values.shape[1])
        present = ~np.isnan(values)
        if name in (RETURN, LENGTH) or not np.isin(values[present], (0, 1)).all():
            self._not_binary.add(name)
        counts = present.sum(axis=1)
        players = players[::rotation]
        rotations = np.nansum(values, axis=1) / np.maximum(counts, 1)
        task_count = self._plan.spec.task_count
        cells = players * task_count + tasks[::rotation, None]
        for cell in np.unique(cells[counts > 0]).tolist():
            player, task = divmod(cell, task_count)
            if (name, player) not in self._samples:
                self._samples[name, player] = [_Sample() for _ in range(task_count)]
            own = (cells == cell) & (counts > 0)
            self._samples[name, player][task].extend(rotations[own], int(counts[own].sum()))

    def _player(
        self, place: int, player: dict[str, Any], grades: Grades, by_task: list[Grades]
    ) -> dict[str, Any]:
        index = player.get("index", place)
        objective = self._plan.objective
        if self._plan.roster.race and player.get("finals"):
            index += self._fresh
        own = {name: by_player[index] for name, by_player in grades.items() if index in by_player}
        # Where the judge gives no interval, every episode was the same one.
        if player.get("mean_return_ci95", True) is None:
            own = {name: _without_interval(grade) for name, grade in own.items()}
        names = [*self._shown(), *([objective.name] if objective else [])]
        metrics = {name: own[name] for name in names if name in own}
        if objective and "mean_return" in player:
            returns = own.get(RETURN)
            player["mean_return"] = returns and returns.mean
            player["mean_return_ci95"] = returns and returns.ci95
            player["return_floor"] = returns and returns.get("floor")
            if finals := player.get("finals"):
                mean = finals["mean_return"] * (-1 if objective.lower_is_better else 1)
                player["finals"] = {"games": finals["games"], "mean": mean}
        if by_task:
            tasks = zip(self._plan.spec.suite, by_task, strict=True)
            player["tasks"] = [_task_grade(task, each, index, names) for task, each in tasks]
        return player | {"metrics": metrics}

    def _shown(self) -> list[str]:
        """The metrics to report. `success` is left out if only forfeits have given it values."""
        return [name for name in self._kept if name != SUCCESS or name in self._appeared]

    def _of(self, name: str) -> dict[int, list[_Sample]]:
        return {player: own for (each, player), own in self._samples.items() if each == name}

    def _grades(self, name: str, task: int | None = None) -> dict[int, MetricGrade]:
        """By player, over one task or over all the tasks in which that player has the metric."""
        limits = self._plan.limits(name)
        if name not in self._not_binary and 0 <= (limits.random or 0) <= 1:
            limits = RATE  # A rotation's mean may lie between 0 and 1, which would hide the rate.
        groups: dict[tuple[int, ...], dict[int, list[_Sample]]] = defaultdict(dict)
        for player, own in self._of(name).items():
            tasks = tuple(k for k, each in enumerate(own) if each.episodes and task in (None, k))
            if tasks:
                groups[tasks][player] = [own[k] for k in tasks]
        grades: dict[int, MetricGrade] = {}
        for tasks, group in groups.items():
            grades |= self._graded(group, limits.of_tasks(tasks))
        return grades

    def _graded(self, group: dict[int, list[_Sample]], limits: Limits) -> dict[int, MetricGrade]:
        """Each player's grade, all computed together, since a ranking may have hundreds."""
        players = list(group)
        samples = Moments.stacked(
            [Moments.of_suite([sample.moments() for sample in own]) for own in group.values()]
        )
        stopped = self._plan.roster.race & (np.array(players) < self._fresh)
        low, high = means.interval(samples, limits, np.where(stopped, STOPPED_ERROR, 0.05))
        floor, ceiling = means.extremes(samples, limits)
        grades = {}
        for row, player in enumerate(players):
            grade = MetricGrade(
                mean=float(samples.mean[row]),
                ci95=[float(low[row]), float(high[row])],
                episodes=sum(sample.episodes for sample in group[player]),
                floor=float(floor[row]),
                ceiling=float(ceiling[row]),
            )
            grades[player] = grade if samples.fewest[row] > 1 else _without_interval(grade)
        return grades

    def _warnings(self) -> list[str]:
        played = int(self._played.sum())
        counts = {
            name: sum(sample.episodes for own in self._of(name).values() for sample in own)
            for name in self._shown()
        }
        return [
            f"Only {count / played:.1%} of episodes have {name}, and its mean is over those."
            for name, count in counts.items()
            if 0 < count < played
        ]
