"""Admission of comparisons and sweeps: the runs that they are made of, each with its plan."""

from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.shared.admission.checkpoint_order import (
    OrderedCheckpoint,
    check_curve,
    check_final,
    training_order,
)
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.comparisons.normalization import fixed_bounds
from scrimmage.shared.contracts import migrations, wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.parents import (
    ComparisonRequest,
    ParentRequest,
    SweepRequest,
    TrainedPolicy,
    UnreadRun,
)
from scrimmage.shared.contracts.requests.runs import Entrant, RunRequest
from scrimmage.shared.contracts.results.parents import UnplayedCheckpoint
from scrimmage.shared.contracts.skipped import refusal
from scrimmage.shared.reports.comparisons import setting_text
from scrimmage.shared.run_folders.steps import step_in_name
from scrimmage.shared.suites import ALL_TASKS


class ChildRun(NamedTuple):
    label: str
    """What errors and warnings call it."""
    request: RunRequest
    plan: Plan


class SweepPlan(NamedTuple):
    values: dict[str, list[Any]]
    runs: list[ChildRun]
    """One for each combination of `values`, in the order of `itertools.product`."""


class ComparisonPlan(NamedTuple):
    training_runs: dict[tuple[str, str, str], list[ChildRun]]
    """By algorithm, environment and seed: a run for each checkpoint, with the final one last."""
    skipped: list[UnplayedCheckpoint]


async def admit(
    admission: Admission, request: ParentRequest, request_format: int = wire.FORMAT
) -> SweepPlan | ComparisonPlan:
    """`request_format` is the format in which a stored request was written."""
    if isinstance(request, SweepRequest):
        values = await _swept_values(admission, request, request_format)
        return await _admit_sweep(admission, request, values)
    assert isinstance(request, ComparisonRequest)
    return await _admit_comparison(admission, request)


async def _swept_values(
    admission: Admission, request: SweepRequest, request_format: int
) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = dict(request.sweep)
    if migrations.has_a_run_for_each_task(request_format):
        if request.task == ALL_TASKS:
            choice = request.choice.model_copy(update={"task": None})
            spec = await admission.directory.describe(choice, request.plugins)
            return {"task": list(spec.tasks)} | values
    elif not values or "task" in values:
        message = (
            "A sweep takes arguments of the environment, as in `sweep=K=V1,V2`. To play several "
            "tasks, start a run with `task=all` or `task=A,B,C`."
        )
        raise ScrimmageError("invalid_request", message, 422, "sweep")
    return values


async def _admit_sweep(
    admission: Admission, request: SweepRequest, values: dict[str, list[Any]]
) -> SweepPlan:
    runs = []
    combinations = list(product(*values.values()))
    share = request.max_tokens and max(request.max_tokens // len(combinations), 1)
    for combination in combinations:
        settings = dict(zip(values, combination, strict=True))
        label = ", ".join(f"{key}={setting_text(value)}" for key, value in settings.items())
        task = settings.pop("task", request.task)
        run = request.run(task=task, env_args=request.env_args | settings, max_tokens=share)
        try:
            runs.append(ChildRun(label, run, await admission.admit(run)))
        except ScrimmageError as error:
            raise error.reworded(f"With {label}: {error}") from None
    return SweepPlan(values, runs)


async def _admit_comparison(admission: Admission, request: ComparisonRequest) -> ComparisonPlan:
    given_envs = [run.env for run in request.policies] + [score.env for score in request.scores]
    envs = dict.fromkeys(env or request.env or "" for env in given_envs)
    fixed_bounds(request.normalize, envs, request.lower_is_better)
    for env in envs if request.policies else ():
        # `random` fits every environment, so any error here is the request's and not a policy's.
        await _baseline(admission, request, env)

    async def alone(given: TrainedPolicy) -> ChildRun | str:
        entrant = Entrant(policy=given.policy, name=given.name, step=given.step)
        run = request.run(env=given.env or request.env, policies=[entrant, *request.opponents])
        try:
            return ChildRun(given.name or given.policy, run, await admission.admit(run))
        except ScrimmageError as error:
            if error.status != 422:
                raise
            return error.message.replace(f"Policy {given.name or given.policy!r}", "It", 1)

    unread = list(request.skipped)
    training_runs = defaultdict(list)
    children = await admission.directory.gather(map(alone, request.policies))
    for given, child in zip(request.policies, children, strict=True):
        key = given.algorithm, given.env or request.env or "", str(given.seed)
        if isinstance(child, ChildRun):
            training_runs[key].append(child)
        else:
            named: dict[str, Any] = dict(zip(("algorithm", "env", "seed"), key, strict=True))
            named |= {"policy": given.name or given.policy, "step": given.step}
            unread.append(UnreadRun.model_construct(**named, reason=child))
    for runs in training_runs.values():
        _refuse_joined(runs)
        runs[:] = [runs[index] for index in training_order(list(map(_checkpoint, runs)))]
    for each in unread if request.checkpoint == "final" else ():
        key = each.algorithm, each.env, str(each.seed)
        if key in training_runs and _is_final(each, training_runs[key]):
            del training_runs[key]
    for runs in training_runs.values():
        if request.checkpoint == "final":
            check_final(list(map(_checkpoint, runs)))
        if request.curves:
            check_curve(list(map(_checkpoint, runs)))
    skipped = [
        UnplayedCheckpoint.of(each.model_dump(exclude={"step"}), seed=str(each.seed))
        for each in unread
    ]
    if request.policies and not training_runs:
        reasons = [(each.policy, each.reason) for each in skipped]
        raise refusal("nothing_to_compare", "No checkpoint can play.", reasons)
    return ComparisonPlan(dict(training_runs), skipped)


def _step(run: ChildRun) -> int | None:
    return run.plan.players[0].step


def _checkpoint(run: ChildRun) -> OrderedCheckpoint:
    return OrderedCheckpoint(run.label, run.plan.policy_id(0) or run.label, _step(run))


def _refuse_joined(runs: list[ChildRun]) -> None:
    """One training run does not save two files of one name at one step."""
    first: dict[tuple[str, int | None], str] = {}
    for run in runs:
        twin = first.setdefault((Path(run.label).name, _step(run)), run.label)
        if _step(run) is not None and twin != run.label:
            message = f"{twin} and {run.label} look like two training runs, but have one seed."
            raise ScrimmageError("duplicate_run", f"{message} Tell them apart with {{seed}}.", 422)


def _is_final(unread: UnreadRun, runs: list[ChildRun]) -> bool:
    """Whether it is later than all of these, which would flatter a run that diverged at its end."""
    if unread.step is not None:
        steps, last = [_step(run) for run in runs], unread.step
    else:
        steps = [step_in_name(Path(run.label)) for run in runs]
        last = step_in_name(Path(unread.policy)) or 0
    return all(step is not None and step < last for step in steps)


async def _baseline(admission: Admission, request: ComparisonRequest, env: str) -> None:
    try:
        run = request.run(env=env, policies=["random", *request.opponents])
        plan = await admission.plan(run)
    except ScrimmageError as error:
        if error.code != "wrong_policy_count":
            raise
        message = (
            f"{error} Each checkpoint plays one; name who plays the others: `opponents=POLICY`."
        )
        raise ScrimmageError(error.code, message, 422, "opponents") from None
    if plan.pairings_vary:
        message = f"{env} has one side, so there is no opponent. Leave out `opponents=POLICY`."
        raise ScrimmageError("wrong_policy_count", message, 422, "opponents")
