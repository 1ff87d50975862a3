"""Keeps a job on kinds of machine that give the same episodes.

The first worker to take up a job claims it for its kind, and workers of that kind play with no
check. A worker of another kind must first repeat some of that kind's episodes. If it cannot, it
stays out, unless nobody else is left to play the job. A comparison or a sweep is also claimed as a
whole, for each of its environments.

A worker whose bus has several kinds of device can be several kinds of machine. If the kind that it
prefers must stay out, it plays as the claimed kind.
"""

import asyncio
import time
from dataclasses import dataclass, field
from functools import lru_cache

from scrimmage.services.env.policy_client import DEVICE_GONE
from scrimmage.services.env.runs.samples import Samples
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.machines import UNKNOWN_DEVICE, Machine
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.spot_checks import FEWEST
from scrimmage.shared.runtime.attempts import Attempts
from scrimmage.shared.runtime.node import HEARTBEAT_SECONDS, Node
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import RETRY_SECONDS, Tasks, retry_unavailable
from scrimmage.shared.store.jobs.machine_claims import Claim, MachineClaims
from scrimmage.shared.store.jobs.records import JobStore
from scrimmage.shared.store.results import ResultLog

REFUSAL = "The kind of machine that began it gives other episodes than this worker does."
MAX_REMEMBERED = 64


@dataclass
class _Comparison:
    """This worker's comparison with the first episodes that were played under a claim."""

    claim: Claim
    machine: Machine
    searched: int
    """How far the claimed job's results have been read."""
    batches: list[Episodes] = field(default_factory=list)
    is_complete: bool = False
    """Whether `batches` has enough episodes, or all that it will get."""
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)
    repeats: asyncio.Task[bool] | None = None
    """Whether the episodes repeat here. A task finds out, so that it can outlast a short run."""


class MachineCheck:
    def __init__(
        self,
        node: Node,
        samples: Samples,
        attempts: Attempts,
        tasks: Tasks,
        refused: dict[str, str],
    ) -> None:
        """`refused` is the worker's record of each job that it does not play, with the reason."""
        self._store = node.store
        self._jobs = JobStore(node)
        self._results = ResultLog(node)
        self._samples = samples
        self._attempts = attempts
        self._tasks = tasks
        self._refused = refused
        self._comparison = lru_cache(MAX_REMEMBERED)(
            lambda claim, machine: _Comparison(claim, machine, searched=claim.since)
        )

    async def allowed_kind(self, job_id: str, plan: Plan, machines: list[Machine]) -> Machine:
        """Wait until one of `machines` may play the job, and return it. The first is preferred."""
        preferred = machines[0]
        # Episodes that differ on one machine too cannot show that two machines differ.
        if not plan.repeats or plan.uses_models:
            return preferred
        # A worker whose bus has had no policy worker plays nothing, and asks again when one comes.
        if preferred.device == UNKNOWN_DEVICE:
            return preferred
        kinds = {machine.key: machine for machine in machines}
        try:
            if plan.parent:
                # A run without networks has no device, so its kind is not that of a run with them.
                part = f"{plan.spec.id} {plan.uses_networks}"
                claims = MachineClaims(self._store, plan.parent, part)
                preferred = await self._wait(claims, job_id, preferred, kinds)
            return await self._wait(MachineClaims(self._store, job_id), job_id, preferred, kinds)
        finally:
            self._refused.pop(job_id, None)

    async def _wait(
        self, claims: MachineClaims, job_id: str, machine: Machine, kinds: dict[str, Machine]
    ) -> Machine:
        """Returns `machine` once it may play, or else the claimed one of this worker's `kinds`."""
        last_claim = None
        attended_at = time.monotonic()
        while (claim := await claims.claim(job_id, machine)).kind != machine.key:
            is_unattended = claim == last_claim and not await self._attempts.is_taken(job_id)
            if not is_unattended:
                attended_at = time.monotonic()
            last_claim = claim
            # The job's own workers get a lease's time to restart.
            is_abandoned = time.monotonic() - attended_at > settings().lease_seconds
            comparison = self._comparison(claim, machine)
            await self._read_on(comparison)
            can_compare = bool(comparison.batches) and (comparison.is_complete or is_abandoned)
            if can_compare and await self._plays_alike(comparison):
                break
            if claim.kind in kinds and (can_compare or is_unattended):
                return kinds[claim.kind]
            if can_compare:
                self._refused[job_id] = REFUSAL
            if is_abandoned:
                await claims.claim(job_id, machine, replacing=claim)
            else:
                await asyncio.sleep(HEARTBEAT_SECONDS if comparison.is_complete else RETRY_SECONDS)
        return machine

    async def _read_on(self, comparison: _Comparison) -> None:
        claim = comparison.claim
        async with comparison.reading:
            if comparison.is_complete:
                return
            job = await self._jobs.in_store(claim.job_id)
            done = job.episodes_done if job else 0
            async for episodes in self._results.episodes(claim.job_id, comparison.searched, done):
                comparison.searched = episodes.stop
                if [machine.key for machine in episodes.machines] == [claim.kind]:
                    comparison.batches.append(episodes)
                if sum(map(len, comparison.batches)) >= FEWEST:
                    comparison.is_complete = True
                    return
            comparison.is_complete = job is None or job.finished

    async def _plays_alike(self, comparison: _Comparison) -> bool:
        if comparison.repeats is None:
            comparison.is_complete = True
            repeating = retry_unavailable(lambda: self._repeat(comparison))
            comparison.repeats = self._tasks.start(repeating)
        return await asyncio.shield(comparison.repeats)

    async def _repeat(self, comparison: _Comparison) -> bool:
        try:
            plan = (await self._jobs.get(comparison.claim.job_id)).plan
            assert plan
            for episodes in comparison.batches:
                if not await self._samples.repeats(plan, episodes, comparison.machine):
                    return False
        except Unavailable as error:
            if error.code == DEVICE_GONE:  # Trying again would go on for ever.
                return False
            raise
        except ScrimmageError:  # These episodes did not fail on the machine that played them.
            return False
        return True
