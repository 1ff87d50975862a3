"""A data folder's archive, which keeps it quick to open: its store is loaded at every start."""

from contextlib import suppress
from pathlib import Path

ARCHIVE_NOTE = "archive.txt"
"""Where the folder's archive is, if `up --archive` has put it elsewhere."""
GROWTH_BYTES = 8 * 2**20
"""The store is compacted once it has grown by this much, so that most commands never wait."""
MOST_SECONDS = 20
"""What is not archived in this time is archived later."""


def archive_of(data: Path) -> str:
    note = data / ARCHIVE_NOTE
    return note.read_text().strip() if note.exists() else str(data / "archive")


def remember_archive(data: Path, location: str) -> None:
    """Note the archive's location in the data folder, privately, since an S3 URL may hold keys."""
    note = data / ARCHIVE_NOTE
    if location == str(data / "archive"):
        note.unlink(missing_ok=True)
    elif location != archive_of(data):
        partial = note.with_suffix(".partial")
        partial.touch(0o600)
        partial.write_text(location + "\n")
        partial.replace(note)


def compact_if_grown(store: Path, store_url: str, archive: str) -> None:
    """Archive what waits, and rewrite the append-only file. The stack's workers have stopped."""
    note = store / "compacted-bytes"
    compacted = 0
    with suppress(OSError, ValueError):
        compacted = int(note.read_text())
    if _size(store) < compacted + GROWTH_BYTES:
        return
    import asyncio

    if asyncio.run(_compact(store_url, archive)):
        with suppress(OSError):
            note.write_text(str(_size(store)))


async def _compact(store_url: str, archive: str) -> bool:
    """Returns whether all was done."""
    import asyncio

    from scrimmage.services.grader.archive.archiver import Archiver
    from scrimmage.shared.contracts.errors import Unavailable
    from scrimmage.shared.runtime.node import Node
    from scrimmage.shared.store.archive.index import ArchiveIndex

    node = Node([], store_url)
    done = False
    with suppress(Unavailable):
        with suppress(TimeoutError):
            async with asyncio.timeout(MOST_SECONDS):
                await Archiver(node, archive).catch_up(alone=True)
                done = True
        await ArchiveIndex(node).compact()
    await node.close()
    return done


def _size(store: Path) -> int:
    """The size of the append-only files in Redis's manifest. It deletes the others by itself."""
    with suppress(OSError):
        folder = store / "appendonlydir"
        entries = map(str.split, (folder / "appendonly.aof.manifest").read_text().splitlines())
        return sum((folder / entry[1]).stat().st_size for entry in entries if entry[5] != "h")
    return 0
