"""What a worker and its child say to each other: msgpack values, one after another, on a socket.

A request is `[method, *arguments]`, and a reply `[outcome, value]`. Actions go as bare bytes,
since both ends know their shapes, and frames come back through shared memory.
"""

import mmap
import os
import socket
import tempfile
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Frame, Indices

DONE, REFUSED, FAILED = range(3)
"""Outcomes. The value is the result; a ScrimmageError's arguments; or a slot and a cause."""

NOT_BEGUN = -1
"""In the progress cell, until the child has taken up a request."""

_ALIGNMENT = 64


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._packer = msgpack.Packer(default=str, unicode_errors="replace")
        self.inbox = msgpack.Unpacker(max_buffer_size=0, read_size=2**16)
        self._buffer = memoryview(bytearray(2**16))

    def send(self, message: Any) -> None:
        self.socket.sendall(self._packer.pack(message))

    def receive(self) -> bool:
        """Move what has come into `inbox`, which yields whole messages. False if it is closed."""
        try:
            size = self.socket.recv_into(self._buffer)
        except ConnectionError:
            return False
        self.inbox.feed(self._buffer[:size])
        return size > 0


class Window:
    """Memory that both processes see: the progress cells, and then the frame of the last reply.

    All of a child's environments use the same bytes, so rows are copied out before the next call.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._pages: Any = b""
        self.progress = memoryview(self._reach(_ALIGNMENT))[:16].cast("q")

    @staticmethod
    def create() -> "Window":
        if hasattr(os, "memfd_create"):  # Unlike /dev/shm, it is not kept small in containers.
            return Window(os.memfd_create("scrimmage"))
        with tempfile.TemporaryFile() as file:
            return Window(os.dup(file.fileno()))

    def frame_like(self, frame: Frame) -> Frame:
        columns: list[np.ndarray] = list(frame)
        sizes = (-(-column.nbytes // _ALIGNMENT) * _ALIGNMENT for column in columns)
        *starts, end = accumulate(sizes, initial=_ALIGNMENT)
        pages = self._reach(end)
        return Frame._make(
            np.ndarray(column.shape, column.dtype, pages, start)
            for column, start in zip(columns, starts, strict=True)
        )

    def close(self) -> None:
        """The pages themselves go with the last frame that lies in them."""
        os.close(self.descriptor)
        self._pages, self.progress = b"", memoryview(bytearray(self.progress)).cast("q")

    def _reach(self, size: int) -> mmap.mmap:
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
