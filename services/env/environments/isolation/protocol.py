"""The one protocol between a worker and its child: requests and replies, in both directions.

A worker's request is a pickled function of ours with its arguments. All that a child sends is
msgpack, so that the worker never imports foreign code. Each play loop in a child has a number, its
handle, which the requests to it and from it carry.
"""

import mmap
import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import msgpack
import numpy as np

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable

NO_HANDLE = 0
"""The handle of requests that belong to no play loop, such as one to describe an environment."""
HANDLE = 2
"""The progress cell, after SLOT and MOVES, that says whose foreign code ran last."""
NOT_BEGUN = -1
"""The SLOT cell holds this while the child runs no foreign code."""

_CELL_BYTES = 24
_MOST_SLOTS = 2**23
"""No batch is larger. Only the pages that are written take memory."""


@dataclass
class ChildRequest:
    number: int
    handle: int
    body: bytes
    call_name: str = ""
    """In a child's request, the name of the `Call` whose fields `body` holds."""


class Fault(NamedTuple):
    """An exception, crash or hang, and the episode in which it happened."""

    cause: str
    handle: int | None
    """Whose foreign code was running, if anyone's was."""
    seed: int
    step: int


@dataclass
class Reply:
    number: int
    body: bytes = wire.pack(None)
    error: list[Any] | None = None
    """The arguments of a ScrimmageError."""
    fault: Fault | None = None
    counts: dict[str, float] = field(default_factory=dict)
    """What the child's meters have gained since its last reply."""


@dataclass
class FileReport:
    """The files that foreign code has opened since the last report: see `opened_files.py`."""

    stamps: list[tuple[bytes, int | None]]


Record = ChildRequest | Reply | FileReport
_RECORDS = {kind.__name__: kind for kind in (ChildRequest, Reply, FileReport)}


def pack_leniently(value: Any) -> bytes:
    """msgpack for foreign values. It makes text of huge integers, and replaces broken text."""
    return msgpack.packb(value, default=str, unicode_errors="replace")


def encode(record: Record) -> bytes:
    return pack_leniently((type(record).__name__, vars(record)))


def read_error(arguments: list[Any]) -> ScrimmageError:
    """The error in a reply. One with status 503 may pass, so it keeps that type."""
    error = ScrimmageError(*arguments)
    return Unavailable(*arguments) if error.status == 503 else error


@cache
def result_type(function: Callable[..., Any]) -> Any:
    """The annotated type that `function` returns, from which its reply is read."""
    return get_type_hints(function).get("return")


class Inbox:
    """The records that arrive on a socket."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._unpacker = msgpack.Unpacker(max_buffer_size=0, read_size=2**16)
        self._buffer = memoryview(bytearray(2**18))

    def receive(self) -> bool:
        """Read from the socket once. Returns False if the other end has closed it."""
        try:
            size = self._connection.recv_into(self._buffer)
        except ConnectionError:
            return False
        self._unpacker.feed(self._buffer[:size])
        return size > 0

    def __iter__(self) -> Iterator[Record]:
        return (_RECORDS[name](**fields) for name, fields in self._unpacker)


class Progress:
    """Shared memory in which a child shows what it is doing, so that a crash can be traced."""

    def __init__(self, descriptor: int) -> None:
        pages = memoryview(mmap.mmap(descriptor, 0))
        self.cells = pages[:_CELL_BYTES].cast("q")
        """SLOT, MOVES and HANDLE."""
        self.episodes = np.frombuffer(pages[_CELL_BYTES:], np.uint32).reshape(-1, 2)
        """`[slots, 2]`: each slot's seed and step, in the environment that was called last."""

    @staticmethod
    def create_file() -> int:
        """The descriptor of a new file of the right size."""
        if hasattr(os, "memfd_create"):  # Unlike /dev/shm, it is not kept small in containers.
            descriptor = os.memfd_create("scrimmage")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        os.ftruncate(descriptor, _CELL_BYTES + 8 * _MOST_SLOTS)
        return descriptor

    def fault(self, cause: str, handle: int | None, slot: int) -> Fault:
        seed, step = self.episodes[max(slot, 0)].tolist()
        return Fault(cause, handle, seed, step)
