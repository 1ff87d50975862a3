"""The frames of a replay, kept within a count and a size by showing only every nth step."""

import math
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.settings import MB

MAX_BYTES = 8 * MB
MAX_EVENTS = 64
"""A replay's frame keeps at most this many of the latest events since the frame before."""

ReplayFrame = dict[str, Any]


class FrameSampler:
    """Shows steps `start` to `stop`: the first, the last, and every `every`th between them."""

    def __init__(
        self, start: int, stop: int | None, length: int, most: int, max_bytes: int = MAX_BYTES
    ) -> None:
        """`length` is how long the episode is expected to be."""
        self._start = start
        self._stop = math.inf if stop is None else stop
        self._most = most
        self._max_bytes = max_bytes
        self._steps = min(self._stop, length) - start
        self.every = max(math.ceil(self._steps / (most - 1)), 1)
        self.frames: list[ReplayFrame] = []
        self._bytes = 0
        self._events: list[dict[str, Any]] = []

    def covers(self, step: int) -> bool:
        return self._start <= step <= self._stop

    def wants(self, step: int, ended: bool) -> bool:
        return self.covers(step) and (ended or step == self._stop or self._is_sampled(step))

    def add_events(self, step: int, events: list[dict[str, Any]]) -> None:
        stamped = (event | {"step": step} for event in events)
        self._events = [*self._events, *stamped][-MAX_EVENTS:]

    def add(self, frame: ReplayFrame) -> None:
        self._append(frame)
        if len(self.frames) == 1:
            self._skip_ahead()
        while self._bytes > self._max_bytes or len(self.frames) > self._most:
            if len(self.frames) <= 2:
                message = f"Two frames of this episode take more than {self._max_bytes / MB:g} MB."
                raise ScrimmageError("too_large", message, 413)
            self._thin()

    def _skip_ahead(self) -> None:
        """Thin at once if the first frame shows that all cannot fit, since drawing can be slow."""
        while self.every < self._steps and self._bytes * self._steps / self.every > self._max_bytes:
            self.every *= 2

    def _is_sampled(self, step: int) -> bool:
        return (step - self._start) % self.every == 0

    def _append(self, frame: ReplayFrame) -> None:
        self.frames.append(frame | {"events": self._events})
        self._events = []
        self._bytes += len(wire.pack(self.frames[-1]))

    def _thin(self) -> None:
        """Drop every other frame, but keep the latest, which may end the episode."""
        frames = self.frames
        self.frames = []
        self._bytes = 0
        self.every *= 2
        for frame in frames:
            self._events = [*self._events, *frame["events"]][-MAX_EVENTS:]
            if frame is frames[-1] or self._is_sampled(frame["step"]):
                self._append(frame)
