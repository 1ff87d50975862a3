"""One store's files, in a folder or an S3 bucket. Each appears whole or not at all."""

import asyncio
import re
import secrets
import time
import zlib
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pyarrow import fs

from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.archive import CHUNK_BYTES, ArchivedFile
from scrimmage.shared.runtime.disks import fsync
from scrimmage.shared.runtime.locations import is_bucket, without_secrets
from scrimmage.shared.store.archive.client import damaged

Result = TypeVar("Result")

MARKER = "scrimmage-archive"
"""An empty file, by which an archive differs from a wrong or unmounted folder."""
PARTIAL = "partial"
ABANDONED_SECONDS = 3600
_OUTAGE = re.compile(
    "NETWORK_CONNECTION|curlCode|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|SLOW_DOWN|THROTTLING"
    r"|REQUEST_TIMEOUT|HTTP status 5\d\d"
)
"""How pyarrow words the errors of an S3 server that is away, as opposed to one that refuses us."""


class Outage(Unavailable):
    """The bucket's server does not answer, so nothing is known about the bucket or our keys."""


class ArchiveFiles:
    def __init__(self, location: str, store_id: str) -> None:
        self._is_local = not is_bucket(location)
        self._shown = f"{without_secrets(location).rstrip('/')}/{store_id}"
        try:
            self._fs, root = fs.FileSystem.from_uri(location)
        except (ValueError, OSError) as error:
            cause = str(error).replace(location, without_secrets(location))
            message = f"Cannot use {without_secrets(location)} as the archive: {cause}"
            if _OUTAGE.search(cause):  # pyarrow asks AWS for a region that the URL lacks.
                raise Outage("archive_unreachable", message) from None
            raise ScrimmageError("bad_archive", message) from None
        self._root = f"{root.rstrip('/')}/{store_id}"

    async def create(self) -> None:
        await self.write(MARKER, b"")

    async def check(self) -> None:
        found = await self._in_thread(lambda: self._fs.get_file_info(self._at(MARKER)))
        if not found.is_file:
            message = (
                f"This store's archive is not at {self._shown}. Mount it, copy it there, or give "
                f"its place as --archive. To go on without it, create the file {MARKER} there."
            )
            raise ScrimmageError("wrong_archive", message, 409)

    async def write(self, path: str, content: bytes | AsyncIterable[bytes]) -> ArchivedFile:
        """Return once the file has been read back, and would outlast a power cut."""
        partial = self._at(f"{PARTIAL}/{secrets.token_hex(8)}")
        file = ArchivedFile(path, 0, 0)

        def append(chunk: bytes) -> None:
            stream.write(chunk)
            file.size += len(chunk)
            file.crc32 = zlib.crc32(chunk, file.crc32)

        try:
            await self._in_thread(lambda: self._make_folder_for(partial))
            stream = await self._in_thread(lambda: self._fs.open_output_stream(partial))
            try:
                if isinstance(content, bytes):
                    await self._in_thread(append, content)
                else:
                    async for chunk in content:
                        await self._in_thread(append, chunk)
            finally:
                await self._in_thread(stream.close)
            await self._in_thread(self._publish, partial, file)
        except Exception:
            with suppress(OSError):
                await asyncio.to_thread(self._fs.delete_file, partial)
            raise
        return file

    async def read(self, path: str, offset: int, size: int) -> bytes:
        def read() -> bytes:
            try:
                with self._fs.open_input_file(self._at(path)) as file:
                    return file.read_at(size, offset) if offset < file.size() else b""
            except FileNotFoundError:
                raise damaged(path, f"is missing from {self._shown}") from None

        return await self._in_thread(read)

    async def remove(self, path: str) -> None:
        def remove() -> None:
            with suppress(FileNotFoundError):
                is_file = self._fs.get_file_info(self._at(path)).is_file
                (self._fs.delete_file if is_file else self._fs.delete_dir)(self._at(path))

        await self._in_thread(remove)

    async def remove_abandoned(self) -> None:
        """Remove what graders were writing when they were killed."""
        inside = fs.FileSelector(self._at(PARTIAL), allow_not_found=True)
        for found in await self._in_thread(self._fs.get_file_info, inside):
            if found.is_file and found.mtime_ns / 1e9 < time.time() - ABANDONED_SECONDS:
                await self.remove(f"{PARTIAL}/{found.base_name}")

    def _publish(self, partial: str, file: ArchivedFile) -> None:
        crc32 = 0
        target = self._at(file.path)
        self._flush(partial)
        with self._fs.open_input_stream(partial) as written:
            while chunk := written.read(CHUNK_BYTES):
                crc32 = zlib.crc32(chunk, crc32)
        if crc32 != file.crc32:
            raise OSError(f"{file.path} did not read back as it was written")
        self._make_folder_for(target)
        self._fs.move(partial, target)
        self._flush(Path(target).parent)

    def _make_folder_for(self, path: str | Path) -> None:
        if self._is_local and not (folder := Path(path).parent).is_dir():
            self._make_folder_for(folder)
            folder.mkdir(0o700 if folder == Path(self._root) else 0o777, exist_ok=True)
            self._flush(folder.parent)

    def _flush(self, path: str | Path) -> None:
        """Make a write to a local archive durable. S3 has already stored what it acknowledges."""
        if self._is_local:
            fsync(path)

    def _at(self, path: str) -> str:
        return f"{self._root}/{path}"

    async def _in_thread(self, work: Callable[..., Result], *args: object) -> Result:
        try:
            return await asyncio.to_thread(work, *args)
        except OSError as error:
            message = f"The archive at {self._shown} cannot be used: {error}"
            kind = Outage if _OUTAGE.search(str(error)) else Unavailable
            raise kind("archive_unreachable", message) from None
