"""Coordinate a comparison or a sweep: start its runs, wait for them, and conclude from them.

A run's id follows from its parent's and its number, so a grader that takes the parent over goes
through the same steps, and finds the runs that were already started.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence
from importlib import import_module
from itertools import product
from typing import Any

from scrimmage.services.grader.judges import checkpoint_races, trained_policies
from scrimmage.services.grader.judges.checkpoint_races import Race
from scrimmage.services.grader.judges.judge import NO_FLOOR
from scrimmage.services.grader.reuse import may_reuse
from scrimmage.shared.admission import parents
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.admission.parents import ChildRun, ComparisonPlan, SweepPlan
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobKind, JobStatus
from scrimmage.shared.contracts.jobs.plans import Plan, Reuse
from scrimmage.shared.contracts.requests.parents import ComparisonRequest, ParentRequest
from scrimmage.shared.contracts.results.parents import SweepFindings, SweepPoint
from scrimmage.shared.contracts.results.runs import MachineKind, RunDocument, Summary
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import run_until_first, wait_or_timeout
from scrimmage.shared.store.jobs.notifier import JobNotifier
from scrimmage.shared.store.jobs.queues import Commit, JobProgress, JobQueue, StaleJob
from scrimmage.shared.store.jobs.records import Job, JobStore, job_id_for
from scrimmage.shared.wording import listed

EPISODES_PER_WORKER, MOST_RUNS = 16, 32
COMMIT_SECONDS = 0.25
SECONDS_PER_POLICY = 0.0005
"""Reporting progress reads every run, and the gateway reads the whole request. So a comparison of
many checkpoints reports less often, or its time would grow with the square of their number."""


class ParentCoordinator:
    def __init__(self, node: Node, admission: Admission, notifier: JobNotifier, job: Job) -> None:
        assert isinstance(job.request, ParentRequest)
        self._node, self._admission, self._notifier = node, admission, notifier
        self._job, self._request = job, job.request
        self._jobs, self._queue = JobStore(node), JobQueue(node.store, node.id)
        self._progress = JobProgress(job.episodes_done, job.episodes_released)
        """For a parent, `released` counts the runs that may have started, so that all are found."""
        self._runs: dict[int, RunDocument] = {}
        self._started = self._expected = 0
        self._episodes: int | None = None
        """How many episodes it will play in all, once that is known."""
        self._sweep_plan: SweepPlan | None = None
        self._committing = asyncio.Lock()
        self._changed_envs: set[str] = set()
        """The ids of the environments in which some stored episodes have failed a spot check."""

    async def run(self) -> None:
        """Return when the job is done. Raises StaleJob."""
        plan = await parents.admit(self._admission, self._request, self._job.request_format)
        try:
            conclude = self._sweep(plan) if isinstance(plan, SweepPlan) else self._compare(plan)
            await self._commit(await conclude)
        except StaleJob:
            # A run that was started just as the parent was stopped would be left behind.
            if (job := await self._jobs.find(self._job.id)) is None or job.finished:
                await self._jobs.stop_runs(self._job, self._started, delete=job is None)
            raise

    async def _sweep(self, plan: SweepPlan) -> SweepFindings:
        self._expected = len(plan.runs)
        self._sweep_plan = plan
        runs = await self._play(plan.runs)
        return SweepFindings.of(self._finished_points(), warnings=_warnings(plan.runs, runs))

    def _finished_points(self) -> dict[str, Any]:
        """A sweep's rows so far. Each commit has them, so they outlast a cancel or a failure."""
        if self._sweep_plan is None:
            return {}
        values = self._sweep_plan.values
        points = []
        for number, combination in enumerate(product(*values.values())):
            run = self._runs.get(number)
            if run and run.status == JobStatus.DONE:
                settings = dict(zip(values, combination, strict=True))
                points.append(SweepPoint(settings=settings, run=run.id, players=run.players))
        return {"sweep": values, "points": points}

    async def _compare(self, plan: ComparisonPlan) -> Summary:
        request = self._request
        assert isinstance(request, ComparisonRequest)
        races = checkpoint_races.races(request, plan)
        if races:
            await self._pass_earlier_runs()
        scored = len(trained_policies.reported(request, plan, {}))
        self._expected = self._started + len(races) + scored
        # Importing scipy is slow, so only comparisons do it, and while their runs are played.
        module = "scrimmage.shared.comparisons.findings"
        importing = asyncio.get_running_loop().run_in_executor(None, import_module, module)
        measure = self._admission.directory.with_random_means
        races = [race._replace(plan=await measure(race.plan)) for race in races]
        raced = await self._play(races)
        winners = checkpoint_races.winners(races, raced)
        reported = trained_policies.reported(request, plan, winners)
        children = [checkpoint.child for checkpoint in reported]
        runs = await self._play(children)
        library = await importing
        scores = library.given_scores(request) + trained_policies.scores(request, reported, runs)
        failures = trained_policies.failure_scores(request, reported)
        found = await asyncio.to_thread(library.findings, request, scores, plan.skipped, failures)
        found.warnings.extend(trained_policies.warnings(request, plan))
        found.warnings.extend(checkpoint_races.warnings(races, raced))
        # A comparison shows no interval over episodes.
        found.warnings.extend(w for w in _warnings(children, runs) if NO_FLOOR not in w)
        return found

    async def _pass_earlier_runs(self) -> None:
        """A stored comparison may have begun with a run for each checkpoint, in place of races.

        Those runs keep their numbers and their episodes, and the races come after them.
        """
        while run := await self._jobs.find(job_id_for(self._job.run_key(self._started))):
            if run.kind is not JobKind.RUN:
                return
            if run.finished:
                self._runs[self._started] = RunDocument.of(run.document())
                self._started += 1
            else:
                await asyncio.sleep(COMMIT_SECONDS)

    async def _play(self, children: Sequence[ChildRun | Race]) -> list[RunDocument]:
        numbers = range(self._started, self._started + len(children))
        self._started = numbers.stop
        if children:
            each = children[0].request.scheduled(children[0].plan)
            played = sum(run.episodes_done for run in self._runs.values())
            self._episodes = each and played + each * len(children)
        await self._commit()
        await self._check_stored_episodes(children)
        waiting = zip(numbers, children, strict=True)

        async def play_some() -> None:
            for number, child in waiting:
                await self._play_one(number, child)

        async def play_all() -> None:
            try:
                async with asyncio.TaskGroup() as tasks:
                    for _ in range(self._runs_at_once()):
                        tasks.create_task(play_some())
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None

        await run_until_first(play_all(), self._report_progress())
        return [self._runs[number] for number in numbers]

    async def _check_stored_episodes(self, children: Sequence[ChildRun | Race]) -> None:
        """Check all before any starts, since one's sample may show a change that others miss."""
        waiting = iter(children)

        async def check_some() -> None:
            for child in waiting:
                if self._reuse(child) is not Reuse.ON:
                    continue
                wanted = child.request.scheduled(child.plan)
                if not await may_reuse(self._node, self._job.id, child.plan, wanted):
                    self._changed_envs.add(child.plan.spec.id)

        workers = max(1, len(self._node.workers(Role.env)))
        await asyncio.gather(*(check_some() for _ in range(workers)))

    def _reuse(self, child: ChildRun | Race) -> Reuse:
        if isinstance(child, Race) and len(child.plan.spec.sides) > 1:
            return Reuse.OFF  # A ranking's episodes are looked up by one player, not by a pairing.
        is_fresh = self._request.fresh or child.plan.spec.id in self._changed_envs
        return Reuse.FRESH if is_fresh else Reuse.ON

    def _runs_at_once(self) -> int:
        """Enough to keep the workers busy, and one more to hide each run's start and end.

        More would only cost memory and time, since each run takes a child process in every worker.
        """
        workers = max(1, len(self._node.workers(Role.env)))
        needed = math.ceil(workers * EPISODES_PER_WORKER / self._request.episodes)
        return min(needed, workers, MOST_RUNS - 1) + 1

    async def _report_progress(self) -> None:
        size = max(len(self._request.policies), self._expected)
        while True:
            await asyncio.sleep(max(COMMIT_SECONDS, size * SECONDS_PER_POLICY))
            # A commit that was cancelled halfway would leave the counts in doubt.
            await asyncio.shield(self._commit())

    async def _play_one(self, number: int, child: ChildRun | Race) -> None:
        key = self._job.run_key(number)
        plan = child.plan.model_copy(update={"parent": self._job.id, "reuse": self._reuse(child)})
        with self._notifier.listen(job_id_for(key)) as changed:
            while True:
                run = await self._jobs.find(job_id_for(key)) or await self._create(child, plan, key)
                if run and (run.finished or run.episodes_done):
                    self._runs[number] = RunDocument.of(run.document())
                if run and run.finished:
                    break
                await wait_or_timeout(changed, 1)
        if run.plan and _conditions(run.plan) != _conditions(plan):
            message = f"{child.label}: The policy or its environment changed. Start the job again."
            raise ScrimmageError("other_version", message, 409)
        if run.status is not JobStatus.DONE:
            await self._commit()  # This raises StaleJob if the cause is that the parent ended.
            error = run.error or {"code": "run_cancelled", "message": "Its run was cancelled."}
            message = f"{child.label}: {error['message']}"
            raise ScrimmageError(error["code"], message, 500, error.get("option"))

    async def _create(self, child: ChildRun | Race, plan: Plan, key: str) -> Job | None:
        try:
            return await self._jobs.create(child.request, plan, key)
        except ScrimmageError as error:
            if error.code != "too_many_runs":
                raise
            return None

    async def _commit(self, findings: Mapping[str, Any] | None = None) -> None:
        async with self._committing:
            await self._queue.commit(self._job.id, commit := self._next_commit(findings))
            self._progress = commit.after

    def _next_commit(self, findings: Mapping[str, Any] | None) -> Commit:
        runs, before = list(self._runs.values()), self._progress
        done = max(sum(run.episodes_done for run in runs), before.done)
        summary = {
            "episodes": self._episodes,
            "reused_episodes": sum(run.get("reused_episodes", 0) for run in runs),
            "machines": _machines(runs),
            "runs": self._expected,
            "runs_done": sum(run.status == JobStatus.DONE for run in runs),
        }
        return Commit(
            before=before,
            after=JobProgress(done, max(self._started, before.released)),
            steps=sum(run.steps for run in runs),
            summary=summary | dict(findings or self._finished_points()),
            graded=(),
            shards=(),
            plan=None,
            new_round=None,
            is_last=findings is not None,
        )


def _machines(runs: list[RunDocument]) -> list[MachineKind]:
    """Each kind of machine that played any of the runs, once."""
    kinds = {repr(kind): kind for run in runs for kind in run.get("machines", ())}
    return [kinds[text] for text in sorted(kinds)]


def _conditions(plan: Plan) -> tuple[object, ...]:
    """What a grader that takes over may admit otherwise than the one that started the run."""
    return plan.spec.id, plan.spec.version, plan.code, [policy.id for policy in plan.policies]


def _warnings(children: list[ChildRun], runs: list[RunDocument]) -> list[str]:
    """Each of the runs' warnings once, with the runs that it is about."""
    about: dict[str, list[str]] = {}
    for child, run in zip(children, runs, strict=True):
        for warning in run.warnings:
            about.setdefault(warning.removeprefix(f"{child.label}: "), []).append(child.label)
    return [f"{listed(labels)}: {warning}" for warning, labels in about.items()]
