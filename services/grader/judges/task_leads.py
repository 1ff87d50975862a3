"""A duel's lead on each task of a suite, and the tasks on which the new policy is worse."""

from collections.abc import Sequence
from typing import Any

from scrimmage.services.grader.judges.judge import STOPPED_ERROR
from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.contracts.results.ratings import TaskLead
from scrimmage.shared.limits import Limits

_WORSE_ERROR = 0.05
"""The chance of wrongly naming any task. The tasks share it equally, by Bonferroni's rule. Only one
end of each interval is used, which leaves half of it to spare for the duel's early stop."""


def task_findings(
    names: Sequence[str], samples: Sequence[Moments], limits: Limits, is_negated: bool = False
) -> dict[str, Any]:
    """The fields that a suite adds to a duel.

    `samples` are the new policy's values, the old one's and their differences. They are negated
    where less is better.
    """
    if not samples[0].tasks:
        return {}
    sign = -1 if is_negated else 1
    leads = []
    for index, name in enumerate(names):
        new, old, differences = (sample.tasks[index] for sample in samples)
        errors = [STOPPED_ERROR, _WORSE_ERROR / len(names)]
        own_limits = limits.of_tasks([index])
        low, high = means.difference_interval(new, old, differences, own_limits, errors)
        has_interval = differences.count > 1
        lead = TaskLead(
            task=name,
            seeds=differences.count,
            means=[sign * new.mean, sign * old.mean],
            lead=differences.mean,
            lead_ci95=[float(low[0]), float(high[0])] if has_interval else None,
            worse=bool(has_interval and high[1] < 0),
        )
        leads.append(lead)
    return {"tasks": leads, "worse_tasks": [lead.task for lead in leads if lead.worse]}
