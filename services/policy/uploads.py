"""From an upload to a stored policy. Large ones lie in temporary files, not in memory."""

import asyncio
import io
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import BinaryIO

from scrimmage.services.policy.checkpoints import read_checkpoint
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.messages.uploads import (
    HEAD_BYTES,
    ReadCheckpoint,
    ReadUploadChunk,
    UploadedFile,
    explaining_disk_faults,
    upload_lost,
)
from scrimmage.shared.contracts.policies.records import PolicyInfo, ReadOptions, StoredPolicy
from scrimmage.shared.runtime.node import WORKER_LOST, Node
from scrimmage.shared.store.policies import PolicyStore

READS_AT_ONCE = 2


class UploadReader:
    def __init__(self, node: Node) -> None:
        self._node, self._policies = node, PolicyStore(node)
        self._turns = asyncio.Semaphore(READS_AT_ONCE)

    async def read(self, call: ReadCheckpoint) -> StoredPolicy:
        async with self._turns:
            # Most checkpoints are small enough to stay in memory.
            is_small = call.file.size <= HEAD_BYTES
            with (
                explaining_disk_faults("policy"),
                io.BytesIO() if is_small else TemporaryFile() as file,
            ):
                normalization = None
                if call.normalization:
                    await self._fetch(call.normalization, file)
                    normalization = file.read()
                await self._fetch(call.file, file)
                info, out = await asyncio.to_thread(_convert, file, call.options, normalization)
            with out:
                size = out.seek(0, io.SEEK_END)
                out.seek(0)
                now = datetime.now(UTC).isoformat()
                policy = StoredPolicy(info=info, source=call.source, size=size, created=now)
                await self._policies.add(policy, out)
                return policy

    async def _fetch(self, upload: UploadedFile, file: BinaryIO) -> None:
        """Replace what `file` holds, and rewind it."""
        file.seek(0)
        file.write(upload.head)
        while file.tell() < upload.size:
            try:
                chunk = await self._node.call(
                    upload.gateway, ReadUploadChunk(upload.id, file.tell())
                )
            except Unavailable as error:  # The gateway would take this code for a worker's death.
                raise upload_lost() if error.code == WORKER_LOST else error from None
            await asyncio.to_thread(file.write, chunk)
        file.truncate()
        file.seek(0)


def _convert(
    source: BinaryIO, options: ReadOptions, normalization: bytes | None
) -> tuple[PolicyInfo, BinaryIO]:
    """The checkpoint as a policy file, which is open and has no name, so a crash leaves nothing.

    The tensors are freed when this returns, before Redis gets its copy.
    """
    info, network = read_checkpoint(source, options, normalization)
    if sum(tensor.nbytes for tensor in network.tensors.values()) <= HEAD_BYTES:
        return info, io.BytesIO(network.to_bytes())
    with TemporaryDirectory() as folder:
        path = Path(folder, "policy.safetensors")
        network.save(path)
        return info, path.open("rb")
