"""Admission of comparisons and sweeps: the runs that they are made of, each with its plan."""

import asyncio
from collections import defaultdict
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from scrimmage.shared.comparisons.normalization import fixed_bounds
from scrimmage.shared.comparisons.tables import setting_text
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.parent_requests import (
    ALL_TASKS,
    ComparisonRequest,
    ParentRequest,
    SweepRequest,
    TrainedPolicy,
)
from scrimmage.shared.contracts.parent_results import UnplayedCheckpoint
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.contracts.requests import Entrant, RunRequest

if TYPE_CHECKING:
    from scrimmage.shared.admission.jobs import Admission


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


async def admit(admission: "Admission", request: ParentRequest) -> SweepPlan | ComparisonPlan:
    if isinstance(request, SweepRequest):
        return await _admit_sweep(admission, request)
    assert isinstance(request, ComparisonRequest)
    return await _admit_comparison(admission, request)


async def _admit_sweep(admission: "Admission", request: SweepRequest) -> SweepPlan:
    values: dict[str, list[Any]] = dict(request.sweep)
    if request.task == ALL_TASKS:
        choice = request.choice.model_copy(update={"task": None})
        spec = await admission.catalogs.describe(choice, request.plugins)
        if not spec.tasks:
            message = f"{spec.id} has no tasks. Sweep its arguments instead, with `sweep=K=V1,V2`."
            raise ScrimmageError("bad_option", message, 422, "sweep")
        values = {"task": list(spec.tasks)} | values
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


async def _admit_comparison(admission: "Admission", request: ComparisonRequest) -> ComparisonPlan:
    given_envs = [run.env for run in request.policies] + [score.env for score in request.scores]
    envs = dict.fromkeys(env or request.env or "" for env in given_envs)
    fixed_bounds(request.normalize, envs)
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

    skipped = [UnplayedCheckpoint.of(dict(each), seed=str(each.seed)) for each in request.skipped]
    training_runs = defaultdict(list)
    children = await asyncio.gather(*map(alone, request.policies))
    for given, child in zip(request.policies, children, strict=True):
        key = given.algorithm, given.env or request.env or "", str(given.seed)
        if isinstance(child, ChildRun):
            training_runs[key].append(child)
        else:
            named = dict(zip(("algorithm", "env", "seed"), key, strict=True))
            skipped.append(
                UnplayedCheckpoint(**named, policy=given.name or given.policy, reason=child)
            )
    if request.policies and not training_runs:
        reasons = "".join(f"\n  {each.policy}: {each.reason}" for each in skipped[-10:])
        raise ScrimmageError("nothing_to_compare", f"No checkpoint can play.{reasons}", 422)
    for runs in training_runs.values():
        if all(run.plan.players[0].step is not None for run in runs):
            runs.sort(key=lambda run: run.plan.players[0].step or 0)
    return ComparisonPlan(dict(training_runs), skipped)


async def _baseline(admission: "Admission", request: ComparisonRequest, env: str) -> None:
    try:
        await admission.plan(request.run(env=env, policies=["random", *request.opponents]))
    except ScrimmageError as error:
        if error.code != "wrong_policy_count":
            raise
        message = (
            f"{error} Each checkpoint plays one; name who plays the others: `opponents=POLICY`."
        )
        raise ScrimmageError(error.code, message, 422, "opponents") from None
