"""From an upload to a stored policy. Large ones lie in temporary files, not in memory."""

import asyncio
import hashlib
import io
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO

from scrimmage.services.policy.checkpoints import read_checkpoint
from scrimmage.services.policy.checkpoints.loaded import (
    checked_checkpoint,
    loaded_file,
    loaded_info,
)
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.messages.uploads import (
    HEAD_BYTES,
    ReadCheckpoint,
    ReadUploadChunk,
    UploadedFile,
    explaining_disk_faults,
    upload_lost,
)
from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.contracts.policies.records import (
    CheckpointFields,
    PolicyInfo,
    ReadOptions,
    StoredPolicy,
)
from scrimmage.shared.networks.cache import NetworkCache
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.loaders.checkpoint import pack_joined
from scrimmage.shared.networks.loaders.installed import by_name
from scrimmage.shared.networks.loaders.process import SupervisedModel, supervised_model
from scrimmage.shared.runtime.node import WORKER_LOST, Node
from scrimmage.shared.store.policies import PolicyStore

READS_AT_ONCE = 2


class UploadReader:
    def __init__(self, node: Node, cache: NetworkCache, device: str) -> None:
        """A loader opens each checkpoint on `device`, and its model then stays in `cache`."""
        self._node = node
        self._policies = PolicyStore(node)
        self._cache = cache
        self._device = device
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
                if call.folder:
                    await asyncio.to_thread(_pack_in_place, file, call.folder)
                sha256 = _sha256(file) if is_small else await asyncio.to_thread(_sha256, file)
                model = None
                if call.options.loader:
                    info, out, model = await asyncio.to_thread(
                        _load, file, call, normalization, self._device
                    )
                else:
                    info, out = await asyncio.to_thread(_convert, file, call.options, normalization)
            with out:
                size = out.seek(0, io.SEEK_END)
                out.seek(0)
                now = datetime.now(UTC).isoformat()
                policy = StoredPolicy(
                    info=info,
                    source=call.source,
                    sha256=sha256,
                    read_with=_read_with(call),
                    size=size,
                    created=now,
                )
                await self._policies.add(policy, out)
            if model:  # The cache takes this model over, so the loader is not called again.
                await self._cache.get(info.id, PolicyKind.NETWORK)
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


def _pack_in_place(file: BinaryIO, sizes: dict[str, int]) -> None:
    """Replace a folder's joined files by their zip, which is never shorter than they are."""
    packed = pack_joined(file, sizes)
    file.seek(0)
    file.write(packed)
    file.seek(0)


def _read_with(call: ReadCheckpoint) -> str | None:
    names = {*CheckpointFields.model_fields, "wrap"}
    given = call.options.model_dump(include=names, exclude_defaults=True)
    options = [f"{name}={value!r}" for name, value in given.items()]
    if call.normalization and not call.options.found_statistics:
        options.append("a file of VecNormalize statistics")
    return ", ".join(options) or None


def _sha256(file: Any) -> str:
    digest = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(0)
    return digest


def _convert(
    source: BinaryIO, options: ReadOptions, normalization: bytes | None
) -> tuple[PolicyInfo, BinaryIO]:
    """Read a checkpoint into a policy file. Its tensors are freed before Redis gets the copy."""
    info, network = read_checkpoint(source, options, normalization)
    return info, _saved(network)


def _load(
    source: BinaryIO, call: ReadCheckpoint, normalization: bytes | None, device: str
) -> tuple[PolicyInfo, BinaryIO, SupervisedModel]:
    """Have the loader open the checkpoint, which proves that it can, and tells its memory."""
    loader = by_name(call.options.loader)
    checkpoint = checked_checkpoint(source.read(), call.source, call.options, normalization)
    model = supervised_model(loader, checkpoint, device)
    network = loaded_file(checkpoint, call.options, loader.key, loader.name, model.memory)
    return loaded_info(network), _saved(network), model


def _saved(network: NetworkFile) -> BinaryIO:
    """A policy file that is open and has no name, so that a crash leaves nothing."""
    if sum(tensor.nbytes for tensor in network.tensors.values()) <= HEAD_BYTES:
        return io.BytesIO(network.to_bytes())
    with TemporaryDirectory() as folder:
        path = Path(folder, "policy.safetensors")
        network.save(path)
        return path.open("rb")
