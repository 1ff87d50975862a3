"""An environment that lives in a child process, behind the same contract as any other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import (
    Environment,
    EnvironmentLost,
    Indices,
    SlotError,
    View,
)
from scrimmage.services.env.environments.isolation.pool import Pool, set_up
from scrimmage.services.env.environments.isolation.protocol import copy_rows
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import EnvChoice, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.settings import settings

SHARED_BATCHES = 4
"""How many full batches' worth of live sessions one child holds."""


class Proxy(Environment):
    isolated = True

    def __init__(
        self, pool: Pool, choice: EnvChoice, spec: EnvSpec, slots: int, render: bool, shared: bool
    ) -> None:
        super().__init__(spec, slots)
        self._pool, self._slots = pool, slots
        self._seconds = settings().step_seconds
        self._notes: dict[int, Any] = {}
        # What cannot be replayed must not be lost to a neighbour's crash.
        self._replayable = shared and spec.deterministic
        group = spec.id if self._replayable else None
        self._lease = pool.acquire(slots, group, SHARED_BATCHES * (spec.max_slots or 256))
        self._handle: int | None = None
        try:
            request = ("make", choice.model_dump_json(), spec.builtin, slots, render, shared)
            self._handle, self.reasons = set_up(self._lease, f"Making {spec.id}", *request)
            self._shown = self._lease.child.frame_like(self.frame)
        except BaseException:
            pool.release(self._lease, slots)
            raise

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        self._advance("reset", slots, _bytes(seeds, np.uint32))

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        self._advance("step", slots, _bytes(actions.take(slots, axis=0), self.spec.action_row[1]))

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        if not len(slots):
            return np.empty((0, self.spec.action_row[0]), self.spec.action_row[1])
        rows = _bytes(slots), bot, _bytes(seats), _bytes(keys, np.uint64)
        try:
            return wire.unpack(self._call(slots[0], "act", *rows))
        except SlotError as error:
            raise SlotError(error.slot, f"{bot} could not move: {error.cause}") from None

    def observe(self, slots: Indices) -> None:
        if len(slots):
            with self._lease.child.lock:
                self._call(slots[0], "observe", _bytes(slots))
                copy_rows([self._shown.observation], [self.frame.observation], slots)

    def events(self, slot: int) -> list[dict[str, Any]]:
        return self._notes_on(int(slot))[0]

    def info(self, slot: int) -> dict[str, Any]:
        return self._notes_on(int(slot))[1]

    def render(self, slot: int) -> View:
        return wire.unpack(self._call(slot, "render", int(slot)))

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is None:
            return
        lease = self._lease
        try:
            # A child of its own that has failed, or hangs, is stopped at once instead.
            if self._replayable or (not lease.spoiled and lease.child.falls_idle()):
                lease.child.call(self._seconds, "close", handle)
            else:
                lease.spoiled = True
        except (SlotError, EnvironmentLost, ScrimmageError):
            lease.spoiled = True
        self._pool.release(lease, self._slots)

    def _advance(self, method: str, slots: Indices, data: bytes) -> None:
        if len(slots):
            with self._lease.child.lock:
                reasons, notes = self._call(slots[0], method, _bytes(slots), data)
                copy_rows(self._shown, self.frame, slots)
            self.reasons += reasons
            if notes is None:
                self._notes.clear()
            else:
                self._notes.update(zip(slots.tolist(), notes, strict=True))

    def _notes_on(self, slot: int) -> Any:
        if slot not in self._notes:
            self._notes[slot] = self._call(slot, "notes", slot)
        return self._notes[slot] or ([], {})

    def _call(self, first_slot: int, method: str, *arguments: Any) -> Any:
        try:
            return self._lease.child.call(self._seconds, method, self._handle, *arguments)
        except SlotError:
            self._lease.spoiled = True
            raise
        except EnvironmentLost as error:
            if self._replayable:
                raise
            raise SlotError(int(first_slot), str(error)) from None


def _bytes(array: NDArray[Any], dtype: Any = np.int64) -> bytes:
    return np.asarray(array, dtype).tobytes()
