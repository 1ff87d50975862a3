"""How an uploaded checkpoint gets from a gateway to the policy worker that reads it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.contracts.messages.calls import MAX_PUBLISHED_BYTES, Call
from scrimmage.shared.contracts.policies.records import ReadOptions, StoredPolicy

HEAD_BYTES = 2**19


@dataclass
class UploadedFile:
    gateway: str
    id: str
    size: int
    head: bytes
    """Its first `HEAD_BYTES`, which are all of most checkpoints."""


@dataclass
class ReadCheckpoint(Call[StoredPolicy]):
    published_bytes = 2 * HEAD_BYTES  # In an inbox, the file would be written to the store's disk.

    file: UploadedFile
    normalization: UploadedFile | None
    options: ReadOptions
    source: str | None
    folder: dict[str, int] | None = None
    """If `file` is a folder's files one after another, the size of each by its path."""


@dataclass
class ReadUploadChunk(Call[bytes]):
    published_bytes = MAX_PUBLISHED_BYTES

    id: str
    offset: int


def upload_lost() -> Unavailable:
    return Unavailable("upload_lost", "The upload was lost on its way. Send it again.")


@contextmanager
def explaining_disk_faults(role: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
            raise
        message = (
            f"The {role} service cannot keep the upload in a temporary file: {error.strerror}. "
            "Make room, or set TMPDIR where it runs."
        )
        raise Unavailable("disk_full", message) from None
