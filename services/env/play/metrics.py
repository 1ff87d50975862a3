"""Reads users' metrics from each step's `info`, and reduces them over an episode."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Environment, Indices
from scrimmage.shared.contracts.environments.metrics import (
    SUCCESS,
    SUCCESS_KEYS,
    Metric,
    kept_metrics,
)
from scrimmage.shared.scores import MAX_RETURN

MAX_KEYS = 100
MAX_DEPTH = 4
"""Limits on the keys that are listed when a metric never appears."""


class MetricTracker:
    """Metrics that were asked for are read at every step, and `success` only at the last."""

    def __init__(self, env: Environment, asked: tuple[Metric, ...]) -> None:
        self._env = env
        self._asked = asked
        self._metrics = kept_metrics(asked, env.spec.trusted)
        shape = (*env.frame.acting.shape, len(self._metrics))
        self._totals = np.zeros(shape)
        self._counts = np.zeros(shape, np.int64)
        self._unseen = set(range(len(asked)))
        self.info_keys: dict[str, None] = {}
        """The keys of the numbers in `info`, gathered until every metric has appeared."""

    def start(self, slots: Indices) -> None:
        if self._asked:
            self._totals[slots] = self._counts[slots] = 0

    def step(self, slots: Indices) -> list[tuple[int, str]]:
        """Returns each slot and key whose value could not be used."""
        if not self._asked:
            return []
        columns = self._env.info_columns(slots)
        if columns and all(np.ndim(columns.get(metric.key, 0)) == 1 for metric in self._asked):
            return self._add_columns(slots, columns)
        faults = []
        for slot in slots.tolist():
            for seat in range(len(self._env.spec.seat_sides)):
                if not (info := self._env.seat_info(slot, seat)):
                    continue
                if self._unseen and len(self.info_keys) < MAX_KEYS:
                    self.info_keys.update(dict.fromkeys(islice(self._keys(info, seat), MAX_KEYS)))
                for column, metric in enumerate(self._asked):
                    if (value := self._read(info, metric.key, seat)) is None:
                        continue
                    if abs(value) <= MAX_RETURN:
                        self._add((slot, seat, column), value)
                    else:
                        faults.append((slot, metric.key))
        return faults

    def outcomes(self, ended: Indices) -> NDArray[np.float64] | None:
        """`[episodes, sides, metrics]`: means over each side's seats, or NaN where none had one."""
        if not self._metrics:
            return None
        sides = self._env.spec.sides
        successes = self._successes(ended) if len(self._metrics) > len(self._asked) else []
        if not self._asked and not successes:
            return np.full((len(ended), len(sides), 1), np.nan)
        totals = self._totals[ended]
        counts = self._counts[ended]
        for row, seat, value in successes:
            totals[row, seat, -1] = value
            counts[row, seat, -1] = 1
        reductions = np.array([metric.reduction for metric in self._metrics])
        values = totals / np.where(reductions == "mean", np.maximum(counts, 1), 1)
        by_side = np.full((len(ended), len(sides), len(self._metrics)), np.nan)
        for index, side in enumerate(sides):
            seats = list(side.seats)
            present = (counts[:, seats] > 0).sum(axis=1)
            shares = np.where(reductions == "sum", len(seats), present)
            np.divide(values[:, seats].sum(axis=1), shares, by_side[:, index], where=present > 0)
        return by_side

    def _successes(self, ended: Indices) -> list[tuple[int, int, float]]:
        """The row, the seat and the value of each success in these episodes' last step."""
        columns = self._env.info_columns(ended)
        if columns is not None and columns.keys().isdisjoint(SUCCESS_KEYS):
            return []
        seats = range(len(self._env.spec.seat_sides))
        seat_info = self._env.seat_info
        return [
            (row, seat, value)
            for row, slot in enumerate(ended.tolist())
            for seat in seats
            if (info := seat_info(slot, seat))
            and (value := self._success(info, seat)) is not None
            and math.isfinite(value)
        ]

    def _add_columns(
        self, slots: Indices, columns: Mapping[str, NDArray[Any]]
    ) -> list[tuple[int, str]]:
        """What `step` does, for all slots at once."""
        faults = []
        for column, metric in enumerate(self._asked):
            values = columns[metric.key].astype(np.float64)
            usable = np.abs(values) <= MAX_RETURN
            faults += [(slot, metric.key) for slot in slots[~usable].tolist()]
            cells = (slots[usable], slice(None), column)
            values = values[usable, None]
            if metric.reduction != "last":
                combine = np.maximum if metric.reduction == "max" else np.add
                values = np.where(self._counts[cells], combine(self._totals[cells], values), values)
            self._totals[cells] = values
            self._counts[cells] += 1
        return faults

    def _add(self, cell: tuple[int, int, int], value: float) -> None:
        reduction = self._asked[cell[2]].reduction
        if not self._counts[cell] or reduction == "last":
            self._totals[cell] = value
        elif reduction == "max":
            self._totals[cell] = max(self._totals[cell], value)
        else:
            self._totals[cell] += value
        self._counts[cell] += 1
        self._unseen.discard(cell[2])

    def _read(self, info: Mapping[str, Any], key: str, seat: int) -> float | None:
        return self._success(info, seat) if key == SUCCESS else self._number(_find(info, key), seat)

    def _success(self, info: Mapping[str, Any], seat: int) -> float | None:
        return next((self._number(info[key], seat) for key in SUCCESS_KEYS if key in info), None)

    def _number(self, value: Any, seat: int) -> float | None:
        """A number, or this seat's among one for each seat or for each side's name."""
        spec = self._env.spec
        if isinstance(value, np.ndarray | np.generic):
            value = value.ravel().tolist() if value.size != 1 else value.item()
        if isinstance(value, list | tuple) and len(value) == len(spec.seat_sides):
            return self._number(value[seat], seat)
        if isinstance(value, Mapping):
            return self._number(value.get(spec.sides[spec.seat_sides[seat]].name), seat)
        return float(value) if isinstance(value, Real) else None

    def _keys(self, value: Any, seat: int, path: tuple[str, ...] = ()) -> Iterator[str]:
        if path and self._number(value, seat) is not None:
            yield ".".join(path)[:200]
        elif len(path) < MAX_DEPTH and _is_container(value):
            items = value.items() if isinstance(value, Mapping) else enumerate(value[:4])
            for key, item in items:
                yield from self._keys(item, seat, (*path, str(key)))


def _find(value: Any, key: str) -> Any:
    """The value at a dotted key, such as `stats.hits.0`. A mapping's own key may hold dots too."""
    if isinstance(value, Mapping):
        if key in value:
            return value[key]
        for name, inner in value.items():
            rest = key.removeprefix(f"{name}.")
            if rest != key and (found := _find(inner, rest)) is not None:
                return found
    elif _is_container(value):
        index, dot, rest = key.partition(".")
        if index.isdecimal() and int(index) < len(value):
            return _find(value[int(index)], rest) if dot else value[int(index)]
    return None


def _is_container(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes)
