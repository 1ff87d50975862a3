"""The grader role: lease jobs from the queue, and direct each to its end."""

import asyncio
import logging

from scrimmage.services.grader.coordinator import JobCoordinator, OutOfStep
from scrimmage.services.grader.judges.kinds import judge_for
from scrimmage.services.grader.sessions import SessionGrader
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.runtime.logs import current_job
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.rpc import explained
from scrimmage.shared.runtime.tasks import (
    RETRY_SECONDS,
    Tasks,
    forever,
    retry_unavailable,
    run_until_first,
    wait_or_timeout,
)
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.leases import Leases
from scrimmage.shared.store.jobs.notifier import NEW_JOB, JobNotifier
from scrimmage.shared.store.jobs.records import JobStore

log = logging.getLogger(__name__)

MAX_JOBS = 64
"""How many playable jobs one grader directs at once. The rest stay queued."""
SWEEP_SECONDS = 5


class Grader:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._jobs, self._admission = JobStore(node.store), Admission(node)
        self._leases = Leases(node.store, keys.JOB_QUEUE, node.id)
        self._notifier = JobNotifier(node.store, "grader")
        self._sessions = SessionGrader(node)
        self._tasks = Tasks()
        self._held: dict[bytes, asyncio.Task[None]] = {}
        self._admitted: set[str] = set()
        """The ids of the held jobs, but for those that wait for their environment's description."""
        node.details["jobs"] = lambda: len(self._held)
        node.details["has_room"] = self._has_room

    async def serve(self) -> None:
        with self._notifier.listen(NEW_JOB) as self._room:
            try:
                await run_until_first(
                    self._notifier.serve(),
                    self._sessions.serve(),
                    *map(forever, (self._claim, self._renew, self._sweep)),
                )
            finally:
                await self._tasks.cancel()
                await self._leases.hand_back()

    def _has_room(self) -> bool:
        """Jobs that no env worker can play take none, or they could shut out all the others."""
        refusals = [worker.details["refused"] for worker in self._node.workers("env")]
        stranded = self._admitted.intersection(*refusals) if refusals else set()
        return len(self._admitted) - len(stranded) < MAX_JOBS

    async def _claim(self) -> None:
        if not self._has_room() or not (lease := await self._leases.claim()):
            await wait_or_timeout(self._room, 1)
        elif lease.entry not in self._held:
            self._admitted.add(job_id := lease.data.decode())
            self._held[lease.entry] = self._tasks.start(self._hold(lease.entry, job_id))

    async def _renew(self) -> None:
        for entry in await self._leases.renew(list(self._held)):
            if task := self._held.get(entry):
                task.cancel()
        await asyncio.sleep(self._leases.renewal_seconds)

    async def _sweep(self) -> None:
        await asyncio.sleep(SWEEP_SECONDS)
        await self._jobs.forget_expired()

    async def _hold(self, entry: bytes, job_id: str) -> None:
        current_job.set(job_id)
        try:
            while not await self._direct(job_id):
                await asyncio.sleep(RETRY_SECONDS)
        except Exception as error:
            failure = explained(error)
            log.warning("Failed: %s", failure)
            await retry_unavailable(lambda: self._jobs.fail(job_id, failure))
        finally:
            del self._held[entry]
            self._admitted.discard(job_id)
            self._room.set()

    async def _direct(self, job_id: str) -> bool:
        """Take the job from where the store has it. Returns whether it is over."""
        try:
            job = await self._jobs.find(job_id)
            if job is None or job.finished:
                return True
            if job.plan is None:
                self._admitted.discard(job_id)
            plan = job.plan or await self._admission.admit(job.request)
            self._admitted.add(job_id)
            judge = await judge_for(self._node, job, plan)
            log.info(
                "Directing a %s of %s from episode %d", job.kind, plan.spec.id, job.episodes_done
            )
            with self._notifier.listen(job_id) as news:
                await JobCoordinator(self._node, job, plan, judge).direct(news)
        except (OutOfStep, Unavailable):
            return False
        log.info("Done")
        return True
