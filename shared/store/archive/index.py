"""What waits to be archived, what is archived, and what may therefore leave Redis.

A file is recorded here only once it is safely written, and only what is recorded is dropped. A
file's name determines its content, so a step may be repeated, or done by two graders at once.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgpack

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.messages.archive import CHUNK_BYTES, ArchivedFile, JobFiles
from scrimmage.shared.contracts.policies.records import StoredPolicy
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.scripts import Scripts
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.records import Job, JobStore

_SCRIPTS = Scripts(__file__)
YOUNG_SECONDS = 60
YOUNG_FACTOR = 16
"""For this long, copies may take this many times `recent_bytes`, so that readers can catch up."""
RUNNING_EPISODES = 2**20
"""A running job's first episodes are archived once it has this many in Redis alone."""
QUIET_SECONDS = 0.25
"""Archiving waits until no job plays and nothing new has come for this long, or for a lease."""
ROOMY_BYTES = 2**27
"""It does not wait in a store that holds more than this, or than a quarter of its limit."""


class Item(NamedTuple):
    kind: str
    """`job` or `policy`"""
    id: str
    score: bytes


class Outdated(Exception):
    """What was being archived has been deleted, or another grader has archived it."""


class ArchiveIndex:
    def __init__(self, node: Node) -> None:
        self._redis = node.store
        self._jobs = JobStore(node)

    async def store_id(self) -> str:
        """Names this store's folder in the archive. Once it exists, finished work is listed."""
        return (await self._run("state", "id", secrets.token_hex(4))).decode()

    async def has_folder(self) -> bool:
        return bool(await self._redis.call("HEXISTS", keys.ARCHIVE, "has_folder"))

    async def folder_made(self) -> None:
        await self._run("state", "has_folder", 1)

    async def migrate(self) -> None:
        """List all that was stored before there was an archive. If cut off, it starts again."""
        if await self._redis.call("HEXISTS", keys.ARCHIVE, "migrated"):
            return
        await self.store_id()
        policies, jobs = await asyncio.gather(
            self._redis.call("HKEYS", keys.POLICIES), self._redis.call("ZRANGE", keys.JOBS, 0, -1)
        )
        items = [*(b"policy:" + each for each in policies), *(b"job:" + each for each in jobs)]
        for first in range(0, len(items), 1000):
            await self._run("enlist", *items[first : first + 1000])
        await self._run("state", "migrated", 1)

    async def list_long_jobs(self) -> None:
        for job_id in await self._jobs.running():
            record = keys.job(job_id).record
            done, files = await self._redis.call("HMGET", record, "position", "files")
            archived = wire.load(JobFiles, files).stop if files else 0
            if int(done or 0) - archived >= RUNNING_EPISODES:
                await self._run("enlist", f"job:{job_id}")

    async def can_wait(self) -> bool:
        """Whether jobs or uploads need the processor now, and the store has room and time."""
        oldest, newest, running, clock, memory = await self._redis.exchange(
            [
                *(("ZRANGE", keys.ARCHIVE_PENDING, end, end, "WITHSCORES") for end in (0, -1)),
                ("ZCARD", keys.RUNNING_JOBS),
                ("TIME",),
                ("INFO", "memory"),
            ]
        )
        if not (oldest and newest) or isinstance(clock, Exception) or isinstance(memory, Exception):
            return False
        used, most = (
            int(re.findall(rb"\n%s:(\d+)" % name, memory)[0])
            for name in (b"used_memory", b"maxmemory")
        )
        now = int(clock[0]) + int(clock[1]) / 1e6
        is_busy = running > 0 or now - float(newest[1]) < QUIET_SECONDS
        has_room = used < min(ROOMY_BYTES, most / 4 or ROOMY_BYTES)
        return is_busy and has_room and now - float(oldest[1]) < settings().lease_seconds

    async def take(self, *, alone: bool = False) -> Item | None:
        """The next item that is due. A caller that is `alone` need not wait for others' items."""
        if found := await self._run("take", "+inf" if alone else "", settings().lease_seconds):
            kind, _, item_id = found[0].decode().partition(":")
            return Item(kind, item_id, found[1])
        return None

    async def settle(self, item: Item) -> None:
        await self._run("settle", f"{item.kind}:{item.id}", item.score)

    async def unarchived_policy(self, policy_id: str) -> StoredPolicy:
        record, archived = await asyncio.gather(
            self._redis.call("HGET", keys.POLICIES, policy_id),
            self._redis.call("HEXISTS", keys.POLICY_FILES, policy_id),
        )
        if archived or not record:
            raise Outdated
        return wire.load(StoredPolicy, record)

    async def weights(self, policy_id: str) -> AsyncIterator[bytes]:
        key = keys.weights(policy_id)
        size = await self._redis.call("STRLEN", key)
        async with self._redis.connection_for(size) as bulk:
            for offset in range(0, size or 1, CHUNK_BYTES):
                if not (
                    chunk := await bulk.call("GETRANGE", key, offset, offset + CHUNK_BYTES - 1)
                ):
                    raise Outdated
                yield chunk

    async def save_policy(self, policy: StoredPolicy, file: ArchivedFile) -> None:
        fields = (policy.info.id, policy.created, file.path, wire.dump(file), file.size)
        await self._run("save_policy", *fields, own=(keys.weights(policy.info.id),))

    async def begin_job(self, job_id: str) -> tuple[Job, str]:
        """A job that is not wholly archived, and its folder."""
        job = await self._jobs.in_store(job_id)
        if job is None or job.files.record:
            raise Outdated
        created = job.fields["created"]
        folder = f"jobs/{job_id}-{created.decode().replace('.', '')}"
        if not await self._run("begin_job", created, folder, own=_job_keys(job_id)):
            raise Outdated
        return job, folder

    async def batches(self, job_id: str, start: int, most_bytes: int) -> tuple[list[bytes], int]:
        """The log's batches from episode `start` until they fill `most_bytes`, and their end."""
        batches: list[bytes] = []
        size = 0
        stream = keys.job(job_id).results
        async with self._redis.connection() as bulk:
            while entries := await bulk.call("XRANGE", stream, start + 1, "+", "COUNT", 16):
                for entry, (_, event, _, data) in entries:
                    start = int(entry.partition(b"-")[0])
                    if event == b"episodes":
                        batches.append(data)
                        if (size := size + len(data)) >= most_bytes:
                            return batches, start
        return batches, start

    async def hashes(self, job_id: str) -> dict[str, AsyncIterator[bytes]]:
        """Those of the `JOB_HASHES` that the job has, each as the pieces of a msgpack map."""
        found = {}
        for name in keys.JOB_HASHES:
            if fields := await self._redis.call("HKEYS", key := getattr(keys.job(job_id), name)):
                found[name] = self._packed_hash(key, sorted(fields))
        return found

    async def _packed_hash(self, key: str, fields: list[bytes]) -> AsyncIterator[bytes]:
        packer = msgpack.Packer()
        first = 0
        count = 1
        yield packer.pack_map_header(len(fields))
        async with self._redis.connection() as bulk:
            while some := fields[first : first + count]:
                if None in (values := await bulk.call("HMGET", key, *some)):
                    raise Outdated
                pairs = zip(some, values, strict=True)
                chunk = b"".join(packer.pack(n.decode()) + packer.pack(v) for n, v in pairs)
                yield chunk
                first += count
                count = min(max(count * CHUNK_BYTES // len(chunk), 1), 1000)

    async def save_job(self, job: Job, folder: str, files: JobFiles, size: int) -> None:
        """Record `files`, which hold `size` more of the job's bytes in Redis than `job.files`."""
        packed = wire.dump(files)
        rest: tuple[int | str | bytes, ...] = (files.stop, "", "")
        if files.record:
            rest = ("", job.packed_listing, " ".join(await self._jobs.played(job)))
        before = job.fields.get("files", b"")
        if not await self._run(
            "save_job", folder, before, packed, size, *rest, own=_job_keys(job.id)
        ):
            raise Outdated
        job.fields["files"] = packed

    async def drop_copies(self, *, wait_for_readers: bool = True) -> None:
        """Free what is archived, oldest first, until the rest is within `recent_bytes`."""
        limit = young_limit = settings().recent_bytes
        if await self._is_full():
            limit = young_limit = 0
        elif wait_for_readers:
            young_limit *= YOUNG_FACTOR
        # An older release that reads this request says that it must be upgraded.
        placeholder = wire.pack({"format": wire.FORMAT})
        while await self._run("drop", limit, young_limit, YOUNG_SECONDS, placeholder):
            pass

    async def trash(self) -> list[str]:
        """The paths of what has been deleted, or has expired."""
        now, _ = await self._redis.call("TIME")
        paths = await self._redis.call("ZRANGE", keys.ARCHIVE_TRASH, 0, now, "BYSCORE")
        return [path.decode() for path in paths]

    async def removed(self, path: str) -> None:
        await self._redis.call("ZREM", keys.ARCHIVE_TRASH, path)

    async def compact(self) -> None:
        """Rewrite the append-only file of a private Redis, so that it holds only what is left."""
        await self._redis.call("BGREWRITEAOF")
        while b"aof_rewrite_in_progress:1" in await self._redis.call("INFO", "persistence"):
            await asyncio.sleep(0.01)

    async def _is_full(self) -> bool:
        """Whether the store is out of memory. It tries a write that would change nothing."""
        with suppress(Unavailable):
            await self._redis.call("ZADD", keys.ARCHIVE_TRASH, "XX", 0, "")
            return False
        return True

    async def _run(self, script: str, *args: Any, own: tuple[str, ...] = ()) -> Any:
        used = [keys.ARCHIVE, keys.ARCHIVE_PENDING, keys.ARCHIVE_RECENT, keys.ARCHIVE_TRASH]
        used += [keys.POLICIES, keys.POLICY_FILES, *own]
        return await _SCRIPTS.run(self._redis, script, used, *args)


def _job_keys(job_id: str) -> tuple[str, ...]:
    job = keys.job(job_id)
    return job.record, job.results, job.rounds, *(getattr(job, name) for name in keys.JOB_HASHES)
