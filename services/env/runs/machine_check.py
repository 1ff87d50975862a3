"""Keeps a job on kinds of machine that give the same episodes.

The first worker to take up a job makes its kind the job's own, and workers of that kind play with
no check. A worker of another kind must first repeat some of that kind's episodes. If it cannot, it
stays out, unless nobody else is left to play the job.
"""

import asyncio
import time
from dataclasses import dataclass, field

from scrimmage.services.env.runs.samples import Samples
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.machines import UNKNOWN_DEVICE, Machine
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.spot_checks import FEWEST
from scrimmage.shared.runtime.attempts import Attempts
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import RETRY_SECONDS
from scrimmage.shared.store.jobs.records import JobStore, MachineClaim
from scrimmage.shared.store.results import ResultLog

REFUSAL = "The kind of machine that began it gives other episodes than this worker does."


@dataclass
class _Reference:
    """The first episodes that the job's own kind of machine has played."""

    claim: MachineClaim
    searched: int
    """How far the job's results have been read."""
    batches: list[Episodes] = field(default_factory=list)
    differs: bool = False

    @property
    def is_complete(self) -> bool:
        return sum(map(len, self.batches)) >= FEWEST


class MachineCheck:
    def __init__(
        self, node: Node, samples: Samples, attempts: Attempts, refused: dict[str, str]
    ) -> None:
        """`refused` is the worker's, and has the reason for each job that it does not play."""
        self._jobs = JobStore(node)
        self._results = ResultLog(node)
        self._samples = samples
        self._attempts = attempts
        self._refused = refused

    async def wait_until_allowed(self, job_id: str, plan: Plan, machine: Machine) -> None:
        """Return once `machine` may play the job."""
        # A worker whose bus has had no policy worker plays nothing, and asks again when one comes.
        if not _can_repeat(plan) or machine.device == UNKNOWN_DEVICE:
            return
        try:
            await self._wait(job_id, plan, machine)
        finally:
            self._refused.pop(job_id, None)

    async def _wait(self, job_id: str, plan: Plan, machine: Machine) -> None:
        reference = None
        attended_at = time.monotonic()
        while (claim := await self._jobs.claim_machine(job_id, machine)).key != machine.key:
            is_new = reference is None or reference.claim != claim
            if is_new or await self._attempts.is_taken(job_id):
                attended_at = time.monotonic()
            if is_new or reference is None:
                reference = _Reference(claim, searched=claim.since)
            # The job's own workers get a lease's time to restart.
            is_abandoned = time.monotonic() - attended_at > settings().lease_seconds
            if not reference.differs:
                await self._read_on(job_id, reference)
                if reference.is_complete or (is_abandoned and reference.batches):
                    if await self._repeats(plan, reference):
                        return
                    reference.differs = True
                    self._refused[job_id] = REFUSAL
            if is_abandoned:
                await self._jobs.claim_machine(job_id, machine, replacing=claim)
            else:
                await asyncio.sleep(HEARTBEAT_SECONDS if reference.differs else RETRY_SECONDS)

    async def _read_on(self, job_id: str, reference: _Reference) -> None:
        done = await self._jobs.episodes_done(job_id)
        async for episodes in self._results.episodes(job_id, reference.searched, done):
            reference.searched = episodes.stop
            if [machine.key for machine in episodes.machines] == [reference.claim.key]:
                reference.batches.append(episodes)
            if reference.is_complete:
                return

    async def _repeats(self, plan: Plan, reference: _Reference) -> bool:
        try:
            for episodes in reference.batches:
                if not await self._samples.repeats(plan, episodes):
                    return False
        except Unavailable:
            raise
        except ScrimmageError:  # These episodes did not fail on the job's own kind of machine.
            return False
        return True


def _can_repeat(plan: Plan) -> bool:
    """Episodes that differ on one machine too cannot show that two machines differ."""
    return plan.repeats and not plan.uses_models
