"""Users' own metrics: numbers from an environment's `info`, reduced to one for each episode."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.specs import Record

Reduction = Literal["last", "sum", "mean", "max"]
SUCCESS = "success"
SUCCESS_KEYS = ("is_success", SUCCESS)
"""Environments report success under either key. The first one counts if there are both."""
RETURN = "return"
LENGTH = "length"
"""Every episode has these, so a job can rank by them with no metric."""
MAX_METRICS = 32


class Metric(Record):
    name: str
    """Its column. It is the key, with the reduction only where the key alone would be ambiguous."""
    key: str
    reduction: Reduction = "last"

    def filled(self, values: NDArray[Any]) -> NDArray[Any]:
        """An episode in which the key never came holds NaN. Its sum is 0."""
        return np.nan_to_num(values) if self.reduction == "sum" else values


class Objective(Record):
    """What a job ranks by, in place of the return: a metric's name, `return` or `length`."""

    name: str
    lower_is_better: bool = False


def split_metric(text: str) -> tuple[str, Any]:
    """The key and the reduction of `KEY[:REDUCTION]`. Raises ValueError."""
    key, colon, reduction = text.rpartition(":")
    if not colon:
        return text, "last"
    if not key or reduction not in get_args(Reduction):
        raise ValueError(
            f"a metric is KEY, or KEY:last, KEY:sum, KEY:mean or KEY:max, not {text!r}"
        )
    return key, reduction


def parse_metrics(texts: Iterable[str]) -> tuple[Metric, ...]:
    asked = list(dict.fromkeys(map(split_metric, texts)))
    uses = Counter([RETURN, LENGTH, *(key for key, _ in asked)])
    return tuple(
        Metric(name=key if uses[key] == 1 else f"{key}:{reduction}", key=key, reduction=reduction)
        for key, reduction in asked
    )


def with_success_at_any_step(texts: Sequence[str]) -> list[str]:
    """These metrics, with `success` as its greatest value in an episode and not as its last."""
    others = (text for text in texts if split_metric(text)[0] != SUCCESS)
    return [*others, f"{SUCCESS}:max"]


def parse_objective(
    texts: Sequence[str], by: str | None, lower_is_better: bool
) -> tuple[tuple[Metric, ...], Objective | None]:
    """The metrics, to which `by` is added unless it names one of them, and the objective."""
    metrics = parse_metrics(texts)
    by = by or RETURN
    if by == RETURN and not lower_is_better:
        return metrics, None
    if by not in (RETURN, LENGTH, *(metric.name for metric in metrics)):
        metrics = parse_metrics([*texts, by])
        by = next(m.name for m in metrics if (m.key, m.reduction) == split_metric(by))
    return metrics, Objective(name=by, lower_is_better=lower_is_better)


def kept_metrics(asked: tuple[Metric, ...], trusted: bool) -> tuple[Metric, ...]:
    """The columns of `Outcomes.metrics`: those asked for, and `success` where there may be one."""
    if trusted or any(metric.name == SUCCESS for metric in asked):
        return asked
    return (*asked, Metric(name=SUCCESS, key=SUCCESS_KEYS[0]))
