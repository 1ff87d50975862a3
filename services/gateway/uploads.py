"""Uploads wait in temporary files, from which a policy worker fetches them in pieces."""

import asyncio
import os
import secrets
import tempfile
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager

from scrimmage.shared.contracts.archive import CHUNK_BYTES
from scrimmage.shared.contracts.uploads import (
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
        self._descriptors: dict[str, int] = {}
        node.rpc.handle(ReadUploadChunk, self._read_chunk)

    @asynccontextmanager
    async def keep(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[UploadedFile]:
        """The file has no name, so not even a kill leaves it behind."""
        upload_id = secrets.token_hex(8)
        with explaining_disk_faults("gateway"), tempfile.TemporaryFile() as file:
            async for chunk in chunks:
                await asyncio.to_thread(file.write, chunk)
            file.flush()
            head = os.pread(file.fileno(), HEAD_BYTES, 0)
            self._descriptors[upload_id] = file.fileno()
            try:
                yield UploadedFile(self._gateway, upload_id, file.tell(), head)
            finally:
                del self._descriptors[upload_id]

    async def _read_chunk(self, call: ReadUploadChunk) -> bytes:
        """It uses no thread, since the file could then be closed during the read."""
        if call.id not in self._descriptors:
            raise upload_lost()
        return os.pread(self._descriptors[call.id], CHUNK_BYTES, call.offset)
