"""Jobs in the store. A job is a run, or anything else with a run's life cycle."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.documents import job_document
from scrimmage.shared.contracts.jobs.kinds import JobKind, JobStatus, Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.archive import JobFiles
from scrimmage.shared.contracts.requests.parents import ParentRequest
from scrimmage.shared.contracts.requests.runs import JobRequest
from scrimmage.shared.contracts.results.runs import JobListing
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.scripts import Scripts
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store import keys
from scrimmage.shared.store.archive.client import ArchiveClient

SCRIPTS = Scripts(__file__)
ID = re.compile(r"[0-9a-f]{16}")
LISTED_FIELDS = ("kind", "status", "created", "started", "finished", "position", "listing")
LISTED_POLICIES = 4
ARCHIVED_FIELDS = ("request", "plan", "summary")
"""The large fields of a record, which leave Redis with the job's episodes."""
MACHINE_CHANGED = (
    "The kind of machine that began this job went away, and another finished it. The two were not "
    "shown to give the same episodes, so the result may not repeat exactly on either."
)


@dataclass
class Job:
    """A job's record, as it was at one moment."""

    id: str
    fields: dict[str, bytes]
    read_at: float

    @property
    def kind(self) -> JobKind:
        return JobKind(self.fields["kind"].decode())

    @property
    def status(self) -> JobStatus:
        return JobStatus(self.fields["status"].decode())

    @property
    def finished(self) -> bool:
        return self.status not in (JobStatus.QUEUED, JobStatus.RUNNING)

    @property
    def error(self) -> dict[str, Any] | None:
        return wire.unpack(self.fields["ending"])["error"] if self.finished else None

    @property
    def created(self) -> str:
        return datetime.fromtimestamp(float(self.fields["created"]), UTC).isoformat()

    @property
    def seconds(self) -> float:
        """How long it ran, or has run so far."""
        until = float(self.fields.get("finished", self.read_at))
        return round(max(0, until - float(self.fields.get("started", until))), 4)

    @property
    def episodes_done(self) -> int:
        """How many episodes are committed."""
        return int(self.fields["position"])

    @property
    def episodes_released(self) -> int:
        """How many episodes have been offered to env workers."""
        return int(self.fields["released"])

    @property
    def steps(self) -> int:
        return int(self.fields["steps"])

    @property
    def summary(self) -> dict[str, Any] | None:
        """What its judge said at the last commit."""
        return wire.load(dict, self.fields["summary"]) if "summary" in self.fields else None

    @cached_property
    def request(self) -> JobRequest:
        return wire.load(JobRequest.kinds[self.kind], self.fields["request"])

    @property
    def request_format(self) -> int:
        """The format of the version that stored its request."""
        return int(wire.unpack(self.fields["request"])["format"])

    @cached_property
    def plan(self) -> Plan | None:
        """None while no env worker has described the environment."""
        return wire.load(Plan, self.fields["plan"]) if self.fields["plan"] else None

    @property
    def files(self) -> JobFiles:
        return wire.load(JobFiles, self.fields["files"]) if "files" in self.fields else JobFiles()

    @property
    def packed_listing(self) -> bytes:
        """Store format 1 has none."""
        return self.fields.get("listing") or pack_listing(self.request, self.plan)

    def deleted(self) -> "Job":
        """The final state to show to those who were following it when it was deleted."""
        error = ScrimmageError("unknown_run", f"Run {self.id} was deleted.", 404)
        last = {"status": b"cancelled", "ending": ending(JobStatus.CANCELLED, error)}
        return Job(self.id, self.fields | last, self.read_at)

    def document(self) -> dict[str, Any]:
        """The job as users see it."""
        document = job_document(
            self.request,
            self.plan,
            self.summary or self._players(),
            id=self.id,
            status=self.status,
            error=self.error,
            created=self.created,
            episodes_done=self.episodes_done,
            steps=self.steps,
            seconds=self.seconds,
        )
        if "machine_changed" in self.fields:
            document["warnings"].append(MACHINE_CHANGED)
        return document

    def listing(self) -> JobListing:
        """The job as a list shows it, for which `LISTED_FIELDS` are enough."""
        return JobListing.of(
            wire.unpack(self.packed_listing),
            id=self.id,
            kind=self.kind,
            status=self.status,
            created=self.created,
            episodes_done=self.episodes_done,
            seconds=self.seconds,
        )

    @property
    def is_part(self) -> bool:
        """Whether it is one of the runs of a comparison or a sweep, which lists leave out."""
        return bool(self.listing().get("parent"))

    def run_key(self, number: int) -> str:
        """The idempotency key of one of a comparison's or a sweep's runs."""
        return f"{self.id}/{self.created}/{number}"

    def _players(self) -> dict[str, Any]:
        """A run's players, for as long as it has no summary."""
        if isinstance(self.request, ParentRequest):
            return {}
        if (plan := self.plan) is None or self.kind != JobKind.RUN:
            return {"players": []}
        named = enumerate(player.name for player in plan.players)
        return {"players": [{"policy": name, "policy_id": plan.policy_id(i)} for i, name in named]}


class Backlog(NamedTuple):
    length: int
    """How many entries are unfinished, including those being worked on."""
    waiting: int
    """How many of them no live worker has taken."""
    lag_seconds: float
    """The age of the oldest waiting entry."""

    @staticmethod
    def total(parts: Sequence["Backlog"]) -> "Backlog":
        lag = max((part.lag_seconds for part in parts), default=0.0)
        return Backlog(sum(p.length for p in parts), sum(p.waiting for p in parts), lag)


class JobStore:
    def __init__(self, node: Node) -> None:
        self._redis, self._archive = node.store, ArchiveClient(node)

    async def create(
        self,
        request: JobRequest,
        plan: Plan | None,
        idempotency_key: str | None = None,
        weights: bytes = b"",
    ) -> Job:
        """Queue a job. The same key and request always give the same job, while it is kept."""
        job_id = job_id_for(idempotency_key or secrets.token_hex())
        limit = settings().max_queued_jobs
        outcome = await run_job_script(
            self._redis,
            "create",
            job_id,
            request.kind,
            wire.dump(request),
            wire.dump(plan) if plan else "",
            int(request.keep_seconds * 1000) if request.keep_seconds else "",
            limit,
            weights,
            pack_listing(request, plan),
        )
        # The stored bytes may be those of an earlier release, or have gone to the archive.
        if outcome == b"conflict" and not _ask_alike((await self.get(job_id)).request, request):
            message = "This Idempotency-Key was used for another request. Use a new one."
            raise ScrimmageError("idempotency_conflict", message, 409)
        if outcome == b"full":
            message = f"{limit} runs are unfinished, which is the limit. Wait, or cancel some."
            raise ScrimmageError("too_many_runs", message, 429)
        return await self.get(job_id)

    async def find(self, job_id: str) -> Job | None:
        """The whole job. Raises Unavailable if that takes the archive, and it is out of reach."""
        job = await self.in_store(job_id)
        if job and "plan" not in job.fields and (file := job.files.record):
            try:
                job.fields |= wire.unpack(await self._archive.read(file))
            except ScrimmageError:
                if await self.in_store(job_id):
                    raise
                return None
        return job

    async def in_store(self, job_id: str) -> Job | None:
        """The job as Redis has it. One that has ended may lack the `ARCHIVED_FIELDS`."""
        if not ID.fullmatch(job_id):
            return None
        flat, (seconds, microseconds) = await asyncio.gather(
            self._redis.call("HGETALL", keys.job(job_id).record), self._redis.call("TIME")
        )
        fields = {name.decode(): value for name, value in zip(flat[::2], flat[1::2], strict=True)}
        return Job(job_id, fields, int(seconds) + int(microseconds) / 1e6) if fields else None

    async def get(self, job_id: str) -> Job:
        if job := await self.find(job_id):
            return job
        raise unknown_job(job_id)

    async def episodes_done(self, job_id: str) -> int:
        return int(await self._redis.call("HGET", keys.job(job_id).record, "position") or 0)

    async def newest(
        self, kind: JobKind | None = None, before: float | None = None, also: Sequence[str] = ()
    ) -> AsyncGenerator[Job, None]:
        """Every job, or those of one kind, newest first, with its `LISTED_FIELDS` and `also`."""
        names = (*LISTED_FIELDS, *also)
        bound = "+inf" if before is None else f"({before!r}"
        while True:
            page = (keys.job("").record, bound, 250, *names)
            now, last, rows = await SCRIPTS.run(self._redis, "list", [keys.JOBS], *page)
            for job_id, values in rows:
                fields = {name: v for name, v in zip(names, values, strict=True) if v is not None}
                job = Job(job_id.decode(), fields, float(now))
                if kind not in (None, job.kind):
                    continue
                if "listing" in fields:
                    yield job
                elif whole := await self.find(job.id):
                    await self.remember(whole, "listing", whole.packed_listing)
                    yield whole
            if last is None:
                return
            bound = f"({last.decode()}"

    async def unfinished(self) -> AsyncGenerator[Job, None]:
        for _, (_, job_id) in await self._redis.call("XRANGE", keys.JOB_QUEUE, "-", "+"):
            if (job := await self.in_store(job_id.decode())) and not job.finished:
                yield job

    async def played(self, job: Job) -> list[str]:
        """The ids of the stored policies in the job's pairings. `job` needs the field `played`."""
        if "played" in job.fields:
            return job.fields["played"].decode().split()
        rounds = await self._redis.call("LRANGE", keys.job(job.id).rounds, 0, -1)
        if (whole := await self.in_store(job.id)) is None:
            return []
        if "played" in whole.fields:  # It was archived meanwhile.
            return await self.played(whole)
        ids = []
        if rounds and whole.episodes_done and (plan := whole.plan):
            players = {p for data in rounds for p in wire.load(Round, data).pairings.flat}
            used = (plan.policies[i] for player in players for i in plan.players[player].policies)
            ids = sorted({policy.id for policy in used if policy.traits.stored})
        if job.finished:
            await self.remember(job, "played", " ".join(ids))
        return ids

    async def remember(self, job: Job, field: str, value: bytes | str) -> None:
        """Add a field to the job's record, unless the job has been deleted."""
        record = [keys.job(job.id).record]
        await SCRIPTS.run(self._redis, "remember", record, job.fields["created"], field, value)

    async def forget_expired(self) -> None:
        """Check a sample of the listed jobs, and unlist those whose records have expired."""
        ids = await self._redis.call("ZRANDMEMBER", keys.JOBS, 200)
        checks = (self._redis.call("EXISTS", keys.job(job_id.decode()).record) for job_id in ids)
        for job_id, exists in zip(ids, await asyncio.gather(*checks), strict=True):
            if not exists:
                self._redis.send("ZREM", keys.JOBS, job_id)

    async def running(self) -> list[str]:
        """The ids of the jobs that have started and not ended, oldest first."""
        ids = await self._redis.call("ZRANGE", keys.RUNNING_JOBS, 0, -1)
        return [job_id.decode() for job_id in ids]

    async def backlogs(self) -> tuple[Backlog, Backlog, Backlog]:
        """The backlogs of jobs, of all jobs' shards, and of outcomes that wait for a grader."""
        jobs = map(keys.job, await self.running())
        streams = [keys.JOB_QUEUE, *(key for job in jobs for key in (job.shards, job.played))]
        lease = int(settings().lease_seconds * 1000)
        found = await SCRIPTS.run(self._redis, "backlog", streams, keys.GROUP, lease)
        queue, *others = (Backlog(length, waiting, lag / 1000) for length, waiting, lag in found)
        return queue, Backlog.total(others[::2]), Backlog.total(others[1::2])

    async def fail(self, job_id: str, error: ScrimmageError) -> None:
        await fail_job(self._redis, job_id, error)
        await self._stop_parts(await self.in_store(job_id), delete=False)

    async def cancel(self, job_id: str, *, delete: bool = False) -> None:
        """A comparison or a sweep takes its runs with it."""
        job = await self.in_store(job_id)
        await self._stop(job_id, delete=False)
        await self._stop_parts(job, delete)
        if delete:
            await self._stop(job_id, delete)  # Last, since its runs are found only through it.
            await self._archive.empty_trash()

    async def stop_runs(self, parent: Job, count: int, *, delete: bool) -> None:
        ids = (job_id_for(parent.run_key(number)) for number in range(count))
        await asyncio.gather(*(self._stop(job_id, delete) for job_id in ids))

    async def _stop_parts(self, job: Job | None, delete: bool) -> None:
        if job and issubclass(JobRequest.kinds[job.kind], ParentRequest):
            await self.stop_runs(job, job.episodes_released, delete=delete)

    async def _stop(self, job_id: str, delete: bool) -> None:
        status = JobStatus.CANCELLED
        await run_job_script(self._redis, "stop", job_id, status, ending(status), int(delete))


async def fail_job(redis: RedisClient, job_id: str, error: ScrimmageError) -> None:
    status = JobStatus.FAILED
    await run_job_script(redis, "stop", job_id, status, ending(status, error), 0)


def unknown_job(job_id: str) -> ScrimmageError:
    message = f"There is no run {job_id[:40]!r}: it may have been deleted, or have expired."
    return ScrimmageError("unknown_run", message, 404)


async def run_job_script(redis: RedisClient, script: str, job_id: str, *args: Any) -> Any:
    """Run a script that includes `job.lua`."""
    notifiers = map(keys.notifier, (Role.env, Role.grader, Role.gateway))
    used = [*keys.job(job_id), keys.JOBS, keys.JOB_QUEUE, keys.RUNNING_JOBS, *notifiers]
    used += [keys.ARCHIVE, keys.ARCHIVE_PENDING, keys.ARCHIVE_TRASH]
    return await SCRIPTS.run(redis, script, used, job_id, keys.GROUP, *args)


def pack_listing(request: JobRequest, plan: Plan | None) -> bytes:
    """What a list shows of a request and a plan, which may be large and are slow to read."""
    env, entrants = request.listed()
    given = entrants[:LISTED_POLICIES]
    names = [each if isinstance(each, str) else each.name or each.policy for each in given]
    listing = {
        "name": request.name,
        "env": plan.spec.id if plan else env,
        "policies": [name[:200] if isinstance(name, str) else "pool" for name in names],
        "entrants": len(entrants),
        "episodes": request.scheduled(plan),
    }
    return wire.pack(listing | ({"parent": plan.parent} if plan and plan.parent else {}))


def job_id_for(idempotency_key: str) -> str:
    return hashlib.sha256(idempotency_key.encode(errors="replace")).hexdigest()[:16]


def ending(status: JobStatus, error: ScrimmageError | None = None) -> bytes:
    """The data of a result stream's `end` entry."""
    return wire.pack({"format": wire.FORMAT, "status": status, "error": error and error.to_json()})


def _ask_alike(stored: JobRequest, request: JobRequest) -> bool:
    """An earlier release stored 0 where a request left out `openings`."""
    if request.openings is None and stored.openings == 0:
        stored = stored.model_copy(update={"openings": None})
    return wire.dump(stored) == wire.dump(request)
