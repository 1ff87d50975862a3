"""Waiting until the store's writes are on its disk.

Redis flushes its append-only file once a second. `appendfsync always` would make every live step
wait, and makes Redis exit when the disk is full. `WAITAOF` needs Redis 7.2, and waits for that
second. So a process that can see the file flushes it itself.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.runtime.disks import fsync
from scrimmage.shared.runtime.redis_client import RedisClient

POLL_SECONDS = 0.002


class StoreDisk:
    def __init__(self, store: RedisClient, folder: Path) -> None:
        """`folder` is the store's `dir`, as this process sees it."""
        self._store = store
        self._files = folder / "appendonlydir"
        self._new_folders = [self._files, folder, folder.parent]

    async def flush(self) -> None:
        """Return once all that the store has acknowledged would outlast a power cut."""
        await self._wait_until_written()
        try:
            await asyncio.to_thread(self._flush_files)
        except OSError as error:
            message = f"Cannot flush the store's files in {self._files}: {error.strerror}."
            raise Unavailable("store_not_flushed", message) from None

    async def _wait_until_written(self) -> None:
        """Redis holds writes back in a buffer while its own flush is under way."""
        first = state = await self._persistence()
        while int(state["aof_buffer_length"]):
            if state["aof_last_write_status"] != "ok":
                message = "The store cannot write to its disk, which is full or failing."
                raise Unavailable("disk_full", message)
            if state["aof_base_size"] != first["aof_base_size"]:
                first = state  # The file has been rewritten, so its sizes start anew.
            wanted = int(first["aof_current_size"]) + int(first["aof_buffer_length"])
            if int(state["aof_current_size"]) >= wanted:
                return
            await asyncio.sleep(POLL_SECONDS)
            state = await self._persistence()

    async def _persistence(self) -> dict[str, str]:
        lines = (await self._store.call("INFO", "persistence")).decode().splitlines()
        fields = dict(line.split(":", 1) for line in lines if ":" in line)
        if fields["aof_enabled"] != "1":
            raise Unavailable("store_not_flushed", "The store needs `appendonly yes`.")
        return fields

    def _flush_files(self) -> None:
        # Redis itself flushes the base file of a rewrite, and the folder after it.
        _fsync(path for path in self._files.iterdir() if path.name.endswith(".incr.aof"))
        _fsync(self._new_folders)
        self._new_folders = []


def _fsync(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):  # A rewrite has replaced the file.
            fsync(path)
