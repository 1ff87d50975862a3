"""Which of a comparison's checkpoints are played, and which stands for its training run."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from scrimmage.services.grader.judges.checkpoint_races import TrainingRun
from scrimmage.shared.admission.parents import ChildRun, ComparisonPlan
from scrimmage.shared.contracts.environments.metrics import LENGTH, RETURN
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.parents import ComparisonRequest
from scrimmage.shared.contracts.results.parents import RunScore
from scrimmage.shared.contracts.results.runs import RunDocument
from scrimmage.shared.wording import listed


class ReportedCheckpoint(NamedTuple):
    training_run: TrainingRun
    child: ChildRun
    chosen: bool


def reported(
    request: ComparisonRequest, plan: ComparisonPlan, winners: Mapping[TrainingRun, int]
) -> list[ReportedCheckpoint]:
    """`winners` has the place of each best checkpoint. Other runs are judged by their last."""
    checkpoints = []
    for key, children in plan.training_runs.items():
        best = winners.get(key, len(children) - 1)
        for place in range(len(children)) if request.curves else [best]:
            checkpoints.append(ReportedCheckpoint(key, children[place], place == best))
    return checkpoints


def scores(
    request: ComparisonRequest, checkpoints: list[ReportedCheckpoint], runs: list[RunDocument]
) -> list[RunScore]:
    return [
        RunScore(
            algorithm=algorithm,
            env=env,
            seed=seed,
            step=child.plan.players[0].step,
            score=_score(request, run),
            chosen=chosen,
            mean_return=run.players[0]["mean_return"],
            metrics={name: each.mean for name, each in run.players[0].metrics.items()},
            policy=child.label,
            policy_id=run.players[0].policy_id,
            run=run.id,
        )
        for ((algorithm, env, seed), child, chosen), run in zip(checkpoints, runs, strict=True)
    ]


def failure_scores(
    request: ComparisonRequest, checkpoints: list[ReportedCheckpoint]
) -> dict[str, float]:
    """By environment, what a run that fails to learn may score: the worse bound, or random play."""
    _, objective = request.measures()
    found = {}
    for (_, env, _), child, _ in checkpoints:
        limits = child.plan.limits(objective.name if objective else RETURN)
        score = limits.bounds[request.lower_is_better] if limits.bounds else limits.random
        if score is not None:
            found[env] = score
    return found


def warnings(request: ComparisonRequest, plan: ComparisonPlan) -> list[str]:
    unordered = []
    copies = defaultdict(list)
    arguments = defaultdict(set)
    for (algorithm, env, _), children in plan.training_runs.items():
        if len(children) > 1 and any(child.plan.players[0].step is None for child in children):
            unordered.append(children[-1].label)
        copies[algorithm, env, children[-1].plan.policy_id(0)].append(children[-1].label)
        arguments[env].add(json.dumps(children[-1].plan.env.args, sort_keys=True))
    mixed = [f"{env} ({' or '.join(sorted(s))})" for env, s in arguments.items() if len(s) > 1]
    same = [label for labels in copies.values() if len(labels) > 1 for label in labels]
    causes = {
        "Not all checkpoints have a training step, so these were taken as final: {}.": unordered,
        "Different seeds have the same policy, which counts as one training run: {}.": same,
        "Each run plays with the arguments that it was trained with, and they differ: {}.": mixed,
    }
    return [text.format(listed(labels)) for text, labels in causes.items() if labels]


def _score(request: ComparisonRequest, run: RunDocument) -> float:
    player = run.players[0]
    (_, objective) = request.measures()
    if objective is None or objective.name == RETURN:
        return player["mean_return"]
    if objective.name == LENGTH:
        return run.steps / run.episodes_done
    grade = player.metrics[objective.name]
    if lacking := run.episodes_done - grade["episodes"]:
        message = (
            f"{player.policy}: {lacking:,} of {run.episodes_done:,} episodes have no "
            f"{objective.name}, so it cannot be compared by that."
        )
        raise ScrimmageError("missing_metric", message, 422)
    return grade["mean"]
