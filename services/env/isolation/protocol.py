"""What a worker and its child say to each other: msgpack values, one after another, on a socket.

A request is `[method, *arguments]`, and a reply `[outcome, value]`. Arrays go as bare bytes,
since both ends know their shapes, and a live session waits for every microsecond of this.
"""

import socket
from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

from scrimmage.services.env.contract import Frame, Indices

DONE, REFUSED, FAILED = range(3)
"""Outcomes. The value is the result; a ScrimmageError's arguments; or a slot and a cause."""

NOT_BEGUN = -1
"""In the progress cell, until the child has taken up a request."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._packer = msgpack.Packer(default=str, unicode_errors="replace")
        self.inbox = msgpack.Unpacker(max_buffer_size=0, read_size=2**16)
        self._buffer = memoryview(bytearray(2**18))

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


def read_rows(frame: Frame, slots: Indices) -> list[bytes]:
    if _is_whole(frame, slots):
        return [column.tobytes() for column in frame]
    return [column.take(slots, axis=0).tobytes() for column in frame]


def write_rows(frame: Frame, slots: Indices, rows: Sequence[bytes]) -> None:
    whole = _is_whole(frame, slots)
    for column, data in zip(frame, rows, strict=True):
        if data and whole:
            column.data.cast("B")[:] = data
        elif data:
            column[slots] = np.ndarray((len(slots), *column.shape[1:]), column.dtype, data)


def _is_whole(frame: Frame, slots: Indices) -> bool:
    return len(slots) == len(frame.status)
