"""The grader role: lease jobs from the queue, and coordinate each to its end."""

import asyncio
import logging
from functools import partial
from importlib import import_module

from scrimmage.services.grader.coordinator import JobCoordinator, judge_of, league_games
from scrimmage.services.grader.parents import ParentCoordinator
from scrimmage.services.grader.sessions import SessionGrader
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.cluster import leagues
from scrimmage.shared.cluster.directory import ClusterDirectory
from scrimmage.shared.contracts.errors import Unavailable, explained
from scrimmage.shared.contracts.messages.calls import RateLeague
from scrimmage.shared.contracts.messages.heartbeats import WorkerDetails
from scrimmage.shared.contracts.requests.deletions import LeaveLeague
from scrimmage.shared.contracts.requests.parents import ParentRequest
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.attempts import Attempts
from scrimmage.shared.runtime.logs import current_job
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import (
    RETRY_SECONDS,
    Tasks,
    forever,
    retry_unavailable,
    run_until_first,
    wait_or_timeout,
)
from scrimmage.shared.store.jobs.notifier import NEW_JOB, JobNotifier
from scrimmage.shared.store.jobs.queues import JobQueue, StaleJob
from scrimmage.shared.store.jobs.records import JobStore
from scrimmage.shared.store.leagues.records import LeagueStore

log = logging.getLogger(__name__)

MAX_JOBS = 64
"""How many playable jobs one grader coordinates at once. The rest stay queued."""
SWEEP_SECONDS = 5


class Grader:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._jobs = JobStore(node)
        self._directory = ClusterDirectory(node)
        self._admission = Admission(self._directory)
        self._queue = JobQueue(node.store, node.id)
        self._notifier = JobNotifier(node.store, Role.grader)
        self._sessions = SessionGrader(node)
        self._tasks = Tasks()
        self._attempts = Attempts(node, Role.grader)
        self._leased: dict[bytes, asyncio.Task[None]] = {}
        self._admitted: set[str] = set()
        """The leased jobs' ids, except those that wait for their environment's description."""
        node.rpc.handle(RateLeague, self._rate_league)
        node.rpc.handle(LeaveLeague, self._leave_league)
        node.reporters.append(
            lambda: WorkerDetails(jobs=len(self._leased), has_room=self._has_room())
        )

    async def serve(self) -> None:
        with self._notifier.listen(NEW_JOB) as self._may_lease:
            try:
                await run_until_first(
                    self._notifier.serve(),
                    self._sessions.serve(),
                    *map(forever, (self._lease, self._renew, self._sweep)),
                )
            finally:
                await self._tasks.cancel()
                await self._queue.return_leases()

    async def _rate_league(self, call: RateLeague) -> None:
        await (await league_games()).rate_anew(self._node, call.name)

    async def _leave_league(self, call: LeaveLeague) -> None:
        # It imports scipy, which is slow.
        league_removal = await asyncio.to_thread(import_module, f"{__package__}.league_removal")
        await league_removal.leave(self._node, self._directory, call)

    def _has_room(self) -> bool:
        """Whether this grader can take another job.

        Jobs that no env worker can play do not count, since they could shut out all the others.
        """
        refusals = [worker.details["refused"] for worker in self._node.workers(Role.env)]
        unplayable = self._admitted.intersection(*refusals) if refusals else set()
        return len(self._admitted) - len(unplayable) < MAX_JOBS

    async def _lease(self) -> None:
        if not self._has_room() or not (lease := await self._queue.lease()):
            await wait_or_timeout(self._may_lease, 1)
        elif lease.id not in self._leased:
            self._admitted.add(lease.work)
            self._leased[lease.id] = self._tasks.start(self._run_job(lease.id, lease.work))

    async def _renew(self) -> None:
        for lost in await self._queue.renew(list(self._leased)):
            if task := self._leased.get(lost):
                task.cancel()
        await asyncio.sleep(self._queue.renewal_seconds)

    async def _sweep(self) -> None:
        await asyncio.sleep(SWEEP_SECONDS)
        await self._jobs.forget_expired()

    async def _run_job(self, lease_id: bytes, job_id: str) -> None:
        current_job.set(job_id)
        try:
            while not await self._coordinate(job_id):
                await asyncio.sleep(RETRY_SECONDS)
        except Exception as error:
            failure = explained(error)
            log.warning("Failed: %s", failure)
            await retry_unavailable(lambda: self._jobs.fail(job_id, failure))
        finally:
            del self._leased[lease_id]
            self._admitted.discard(job_id)
            self._may_lease.set()

    async def _coordinate(self, job_id: str) -> bool:
        """Resume the job from its last commit. Returns whether it has ended."""
        try:
            job = await self._jobs.find(job_id)
            if job is None or job.finished:
                return True
            if job.plan is None:
                self._admitted.discard(job_id)
            if isinstance(job.request, ParentRequest):
                await ParentCoordinator(self._node, self._admission, self._notifier, job).run()
                return True
            plan = job.plan or await self._admission.admit(job.request)
            if leagues.must_enter(job, plan):
                await leagues.enter(LeagueStore(self._node.store), job, plan)
                return await self._coordinate(job_id)
            self._admitted.add(job_id)
            log.info(
                "Coordinating a %s of %s from episode %d", job.kind, plan.spec.id, job.episodes_done
            )
            async with self._attempts.of(job_id, partial(self._jobs.episodes_done, job_id)):
                judge = await judge_of(self._node, job, plan)
                with self._notifier.listen(job_id) as changed:
                    await JobCoordinator(self._node, job, plan, judge, self._admitted).run(changed)
        except (StaleJob, Unavailable):
            return False
        log.info("Done")
        return True
