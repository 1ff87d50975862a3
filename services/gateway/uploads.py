"""Uploads wait in temporary files, from which a policy worker fetches them in pieces."""

import asyncio
import secrets
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from scrimmage.shared.contracts.messages.archive import CHUNK_BYTES
from scrimmage.shared.contracts.messages.uploads import (
    HEAD_BYTES,
    ReadUploadChunk,
    UploadedFile,
    explaining_disk_faults,
    upload_lost,
)
from scrimmage.shared.runtime.node import Node


class UploadReceiver:
    def __init__(self, node: Node) -> None:
        self._gateway = node.id
        self._files: dict[str, IO[bytes]] = {}
        node.rpc.handle(ReadUploadChunk, self._read_chunk)

    @asynccontextmanager
    async def keep(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[UploadedFile]:
        """Hold an upload while a policy worker reads it.

        A small file stays in memory. A large one goes to a file with no name, which a crash cannot
        leave behind.
        """
        upload_id = secrets.token_hex(8)
        with explaining_disk_faults("gateway"), SpooledTemporaryFile(HEAD_BYTES) as file:
            async for chunk in chunks:
                if file.tell() + len(chunk) <= HEAD_BYTES:
                    file.write(chunk)
                else:
                    await asyncio.to_thread(file.write, chunk)
            size = file.tell()
            file.seek(0)
            self._files[upload_id] = file
            try:
                yield UploadedFile(self._gateway, upload_id, size, file.read(HEAD_BYTES))
            finally:
                del self._files[upload_id]

    async def _read_chunk(self, call: ReadUploadChunk) -> bytes:
        """Read a part of an upload. In a thread, the file could be closed during the read."""
        if (file := self._files.get(call.id)) is None:
            raise upload_lost()
        file.seek(call.offset)
        return file.read(CHUNK_BYTES)
