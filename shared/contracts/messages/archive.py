"""What the store knows of the archive's files, and how other processes ask for them."""

from dataclasses import dataclass, field

from scrimmage.shared.contracts.messages.calls import MAX_PUBLISHED_BYTES, Call

CHUNK_BYTES = 2**22
"""Large values pass through Redis in pieces of this size."""


@dataclass
class ArchivedFile:
    path: str
    size: int
    crc32: int


@dataclass
class JobFiles:
    """What is archived of a job. A running job may have its first episodes there."""

    episodes: list[ArchivedFile] = field(default_factory=list)
    stops: list[int] = field(default_factory=list)
    """For each of those files, the number of the episode after its last."""
    hashes: list[ArchivedFile] = field(default_factory=list)
    """Such as its trajectories: each is a msgpack map, in a file that is named after its key."""
    record: ArchivedFile | None = None
    """Its request, plan and summary. It is written last."""

    @property
    def stop(self) -> int:
        return self.stops[-1] if self.stops else 0


@dataclass
class ReadArchivedChunk(Call[bytes]):
    published_bytes = MAX_PUBLISHED_BYTES

    path: str
    offset: int


@dataclass
class ReadArchivedEpisodes(Call[list[bytes]]):
    """The file's batches that hold episodes `start` to `stop`, as the result log had them."""

    published_bytes = MAX_PUBLISHED_BYTES

    file: ArchivedFile
    start: int
    stop: int


@dataclass
class EmptyTrash(Call[None]):
    pass
