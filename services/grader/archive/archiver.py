"""The part of a grader that has the archive. pyarrow is imported only once it is needed."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.archive import (
    CHUNK_BYTES,
    EmptyTrash,
    ReadArchivedChunk,
    ReadArchivedEpisodes,
)
from scrimmage.shared.contracts.messages.heartbeats import WorkerDetails
from scrimmage.shared.runtime.locations import is_bucket, without_secrets
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import forever
from scrimmage.shared.store.archive.client import verified
from scrimmage.shared.store.archive.index import ArchiveIndex, Item, Outdated
from scrimmage.shared.store.jobs.records import ARCHIVED_FIELDS, Job

if TYPE_CHECKING:
    from scrimmage.services.grader.archive.files import ArchiveFiles

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 3
PAUSE_SECONDS = 0.5
"""The first pause lets a short command end without paying for the archive."""
PART_BYTES = 2**22
"""How much of the result log goes into one file."""
CHECK_SECONDS = 10
"""How long a grader that is starting waits for a bucket's server."""


class Archiver:
    def __init__(self, node: Node, location: str) -> None:
        self._node = node
        self._location = location
        self._index = ArchiveIndex(node)
        self._files: ArchiveFiles | None = None
        self._opening = asyncio.Lock()
        self._reads = asyncio.Semaphore(8)
        self._error: str | None = None
        shown = without_secrets(location)
        node.reporters.append(lambda: WorkerDetails(archive=shown, archive_error=self._error))
        node.rpc.handle(ReadArchivedChunk, self._read_chunk)
        node.rpc.handle(ReadArchivedEpisodes, self._read_episodes)
        node.rpc.handle(EmptyTrash, lambda call: self._empty_trash())

    async def check(self) -> None:
        """Refuse an archive that is set up wrongly.

        One whose server does not answer, or that has worked before, is only reported, since it may
        come back.
        """
        from scrimmage.services.grader.archive.files import Outage

        try:
            async with asyncio.timeout(CHECK_SECONDS if is_bucket(self._location) else None):
                await self._open()
        except TimeoutError:
            message = f"The archive at {without_secrets(self._location)} does not answer."
            self._report(Outage("archive_unreachable", message))
        except Outage as error:
            self._report(error)
        except Unavailable as error:
            if not await self._index.has_folder():
                raise
            self._report(error)

    async def serve(self) -> None:
        async def step() -> None:
            await self.catch_up()
            await asyncio.sleep(PAUSE_SECONDS)

        if self._files is None:
            await asyncio.sleep(FIRST_PAUSE_SECONDS)
        await forever(step)

    async def catch_up(self, *, alone: bool = False) -> None:
        """Archive all that is due. With `alone`, no other process is using the store."""
        await self._index.migrate()
        await self._index.list_long_jobs()
        await self._index.drop_copies(wait_for_readers=not alone)
        try:
            await self._empty_trash()
            while (alone or not await self._index.can_wait()) and (
                item := await self._index.take(alone=alone)
            ):
                await self._archive(item)
                await self._index.settle(item)
                await self._index.drop_copies(wait_for_readers=not alone)
                self._error = None
        except ScrimmageError as error:
            self._report(error)

    def _report(self, error: ScrimmageError) -> None:
        if not self._error:
            log.warning("Finished work stays in Redis for now. %s", error)
        self._error = error.message

    async def _open(self) -> "ArchiveFiles":
        async with self._opening:
            if self._files is None:
                module = await asyncio.to_thread(import_module, f"{__package__}.files")
                store_id = await self._index.store_id()
                files = await asyncio.to_thread(module.ArchiveFiles, self._location, store_id)
                if not await self._index.has_folder():
                    await files.create()
                    await self._index.folder_made()
                await files.check()
                await files.remove_abandoned()
                self._files = files
            return self._files

    async def _archive(self, item: Item) -> None:
        files = await self._open()
        await files.check()  # A volume may have been unmounted since.
        with suppress(Outdated), self._node.meters.timing("grader.archive"):
            await (self._archive_job if item.kind == "job" else self._archive_policy)(
                item.id, files
            )

    async def _archive_policy(self, policy_id: str, files: "ArchiveFiles") -> None:
        policy = await self._index.unarchived_policy(policy_id)
        created = round(datetime.fromisoformat(policy.created).timestamp() * 1e6)
        path = f"policies/{policy_id}-{created}.safetensors"
        await self._index.save_policy(
            policy, await files.write(path, self._index.weights(policy_id))
        )

    async def _archive_job(self, job_id: str, files: "ArchiveFiles") -> None:
        job, folder = await self._index.begin_job(job_id)
        # A comparison or a sweep has no plan, and the episodes that it counts are its runs'.
        while job.fields["plan"] and job.files.stop < job.episodes_done:
            if not await self._archive_episodes(job, folder, files):
                return
            await self._index.drop_copies()
        if not job.finished:
            return
        done = job.files
        for name, content in (await self._index.hashes(job_id)).items():
            done.hashes.append(await files.write(f"{folder}/{name}.msgpack", content))
        record = {name: job.fields[name] for name in ARCHIVED_FIELDS if name in job.fields}
        done.record = await files.write(f"{folder}/job.msgpack", wire.pack(record))
        size = sum(file.size for file in (done.record, *done.hashes))
        await self._index.save_job(job, folder, done, size)

    async def _archive_episodes(self, job: Job, folder: str, files: "ArchiveFiles") -> bool:
        """Write the job's next file of episodes. Returns False if a running job cannot fill it."""
        done = job.files
        batches, stop = await self._index.batches(job.id, done.stop, PART_BYTES)
        size = sum(map(len, batches))
        if size < PART_BYTES and not (job.finished and stop == job.episodes_done):
            return False
        is_only_file = not done.stop and size < PART_BYTES
        plan = None if is_only_file else job.plan
        data = await asyncio.to_thread(_encode, batches, done.stop, stop, plan)
        file = await files.write(f"{folder}/episodes/{done.stop:012}.parquet", data)
        more = replace(done, episodes=[*done.episodes, file], stops=[*done.stops, stop])
        await self._index.save_job(job, folder, more, size)
        return True

    async def _empty_trash(self) -> None:
        for path in await self._index.trash():
            await (await self._open()).remove(path)
            await self._index.removed(path)

    async def _read_chunk(self, call: ReadArchivedChunk) -> bytes:
        async with self._reads:
            return await (await self._open()).read(call.path, call.offset, CHUNK_BYTES)

    async def _read_episodes(self, call: ReadArchivedEpisodes) -> list[bytes]:
        async with self._reads:
            data = await (await self._open()).read(call.file.path, 0, call.file.size)
            return await asyncio.to_thread(_decode, verified(call.file, data), call)


def _encode(batches: list[bytes], start: int, stop: int, plan: Plan | None) -> bytes:
    """The file for episodes `start` to `stop`, which is known to decode to the same batches."""
    from scrimmage.services.grader.archive import parquet

    episodes = [wire.unpack(data) for data in batches]
    if sum(len(each["length"]) for each in episodes) != stop - start:
        raise Outdated  # The log was trimmed while it was read.
    data = parquet.encode(batches, plan)
    if parquet.decode(data) != list(map(wire.pack, episodes)):
        message = f"Episodes {start:,} to {stop:,} of a job would not read back as they are."
        raise ScrimmageError("internal", message, 500)
    return data


def _decode(data: bytes, call: ReadArchivedEpisodes) -> list[bytes]:
    from scrimmage.services.grader.archive import parquet

    return parquet.decode(data, call.start, call.stop)
