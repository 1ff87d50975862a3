"""The records that a worker and its child exchange on a socket, and the memory that they share.

Arrays cross as bare bytes, since both ends know their shapes. Frames return through shared memory.
"""

import mmap
import os
import socket
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, is_dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.environments.plugins.registry import Bot
from scrimmage.shared.contracts.environments.specs import EnvEntry, EnvSpec
from scrimmage.shared.contracts.messages.calls import Call, Reply

NOT_BEGUN = -1
"""The progress cell holds this while the child runs no foreign code."""

_ALIGNMENT = 64


@dataclass
class ChildReply:
    value: Any = None
    error: list[Any] | None = None
    """The arguments of a ScrimmageError."""
    slot_error: tuple[int, str] | None = None


@dataclass
class Manifest:
    """What the plug-ins registered."""

    environments: list[str]
    bots: list[Bot]


class StepDetails(NamedTuple):
    events: list[dict[str, Any]]
    info: dict[str, Any]


@dataclass
class EnvUpdate:
    """What the shared frame cannot hold."""

    handle: int
    new_reasons: list[str]
    details: list[tuple[int, StepDetails]] | None = None
    """For a live session, those of each slot that has any."""


@dataclass
class LoadPlugins(Call[Manifest]):
    sources: list[str]
    digest: str


@dataclass
class FindEnv(Call[EnvSpec | None]):
    choice_json: str


@dataclass
class WalkGame(Call[bytes]):
    """Its reply is a packed `GameTree`."""

    choice_json: str


@dataclass
class MakeEnv(Call[EnvUpdate]):
    choice_json: str
    builtin: bool
    slots: int
    render: bool
    live: bool
    """Whether `details` come with every update, which saves a session a round trip."""


@dataclass
class SlotsRequest(Call[Reply]):
    handle: int
    slots: bytes


@dataclass
class ResetSlots(SlotsRequest[EnvUpdate]):
    seeds: bytes


@dataclass
class StepSlots(SlotsRequest[EnvUpdate]):
    actions: bytes


@dataclass
class ActInSlots(SlotsRequest[bytes]):
    bot: str
    seats: bytes
    rng_keys: bytes


class ObserveSlots(SlotsRequest[None]):
    pass


class GetDetails(SlotsRequest[list[tuple[int, StepDetails]]]):
    pass


@dataclass
class GetWords(SlotsRequest[bytes]):
    seat: int


class RenderSlot(SlotsRequest[bytes]):
    pass


@dataclass
class CloseEnv(Call[None]):
    handle: int
    keep: bool = False
    """Whether its copies stay, for the next job that asks for the same."""


class ChildChannel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._packer = msgpack.Packer(default=_encode, unicode_errors="replace")
        self.inbox = msgpack.Unpacker(max_buffer_size=0, read_size=2**16)
        self._buffer = memoryview(bytearray(2**16))

    def send(self, record: Any) -> None:
        self.socket.sendall(self._packer.pack((type(record).__name__, vars(record))))

    def receive(self) -> bool:
        """Read into `inbox`, which yields each record's type name and fields. False if closed."""
        try:
            size = self.socket.recv_into(self._buffer)
        except ConnectionError:
            return False
        self.inbox.feed(self._buffer[:size])
        return size > 0


def _encode(value: Any) -> Any:
    """An integer too large for msgpack, as foreign code's info may hold, is sent as text."""
    if isinstance(value, EnvSpec | EnvEntry):
        return value.model_dump(mode="json")
    return vars(value) if is_dataclass(value) else str(value)


class SharedFrames:
    """Memory that both processes see: the progress cells, and then the frame of the last reply.

    All of a child's environments use the same bytes, so rows are copied out before the next call.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._pages: Any = b""
        self.progress = memoryview(self._map(_ALIGNMENT))[:16].cast("q")

    @staticmethod
    def create() -> "SharedFrames":
        if hasattr(os, "memfd_create"):  # Unlike /dev/shm, it is not kept small in containers.
            return SharedFrames(os.memfd_create("scrimmage"))
        with tempfile.TemporaryFile() as file:
            return SharedFrames(os.dup(file.fileno()))

    def arrays_like(self, columns: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        sizes = (-(-column.nbytes // _ALIGNMENT) * _ALIGNMENT for column in columns)
        *starts, end = accumulate(sizes, initial=_ALIGNMENT)
        pages = self._map(end)
        return [
            np.ndarray(column.shape, column.dtype, pages, start)
            for column, start in zip(columns, starts, strict=True)
        ]

    def close(self) -> None:
        """The pages stay mapped until the last frame that uses them is freed."""
        os.close(self.descriptor)
        self._pages, self.progress = b"", memoryview(bytearray(self.progress)).cast("q")

    def _map(self, size: int) -> mmap.mmap:
        if size > len(self._pages):
            if size > os.fstat(self.descriptor).st_size:
                os.ftruncate(self.descriptor, size)
            self._pages = mmap.mmap(self.descriptor, size)
        return self._pages


def copy_rows(
    source: Iterable[NDArray[Any]], target: Iterable[NDArray[Any]], slots: Indices
) -> None:
    for rows, into in zip(source, target, strict=True):
        if len(slots) == len(rows):
            into[:] = rows
        else:
            into[slots] = rows.take(slots, axis=0)
