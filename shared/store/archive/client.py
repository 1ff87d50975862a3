"""Reading the archive from any process, through a grader that has it."""

import io
import zlib
from contextlib import suppress

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.archive import (
    CHUNK_BYTES,
    ArchivedFile,
    EmptyTrash,
    ReadArchivedChunk,
    ReadArchivedEpisodes,
)
from scrimmage.shared.contracts.messages.calls import Call, Reply
from scrimmage.shared.contracts.messages.heartbeats import Worker
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store import keys


class ArchiveClient:
    def __init__(self, node: Node) -> None:
        self._node = node

    async def read(self, file: ArchivedFile) -> bytes:
        whole = io.BytesIO()
        for offset in range(0, file.size, CHUNK_BYTES):
            whole.write(await self._call(ReadArchivedChunk(file.path, offset)))
        return verified(file, whole.getvalue())

    async def episodes(self, file: ArchivedFile, start: int, stop: int) -> list[bytes]:
        return await self._call(ReadArchivedEpisodes(file, start, stop))

    async def empty_trash(self) -> None:
        """Remove the files of what was deleted. If that cannot be done now, it is done later."""
        if self._graders() and await self._node.store.call("ZCOUNT", keys.ARCHIVE_TRASH, 0, 0):
            with suppress(ScrimmageError):
                await self._call(EmptyTrash())

    def _graders(self) -> list[Worker]:
        """Those with an archive, and of them the ones without a fault, if there are any."""
        found = [w for w in self._node.workers(Role.grader) if "archive" in w.details]
        return [w for w in found if not w.details.get("archive_error")] or found

    async def _call(self, call: Call[Reply]) -> Reply:
        if not self._graders():
            await self._node.refresh_workers(Role.grader)
        try:
            async with self._node.archive_reads:
                return await self._node.call_any(Role.grader, call, lambda w: w in self._graders())
        except Unavailable as error:
            if error.code != "no_worker":
                raise
        message = (
            "This is in the archive, and no grader that has the archive is running. "
            "Start one with `scrimmage serve grader --archive LOCATION`."
        )
        raise Unavailable("no_archive", message)


def verified(file: ArchivedFile, data: bytes) -> bytes:
    if (len(data), zlib.crc32(data)) != (file.size, file.crc32):
        raise damaged(file.path, "has changed since it was written")
    return data


def damaged(path: str, how: str) -> ScrimmageError:
    message = f"The archive's file {path} {how}. Restore it from a backup."
    return ScrimmageError("archive_damaged", message, 500)
