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
from scrimmage.services.env.environments.isolation import protocol
from scrimmage.services.env.environments.isolation.pool import ChildPool, set_up
from scrimmage.services.env.environments.isolation.protocol import StepDetails, copy_rows
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.calls import Call, Reply
from scrimmage.shared.contracts.environments import EnvChoice, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.plans import Policy
from scrimmage.shared.runtime.settings import settings

SHARED_BATCHES = 4
"""How many full batches' worth of live sessions one child holds."""


class EnvProxy(Environment):
    isolated = True

    def __init__(
        self,
        pool: ChildPool,
        choice: EnvChoice,
        spec: EnvSpec,
        slots: int,
        render: bool,
        shared: bool,
    ) -> None:
        super().__init__(spec, slots)
        self._pool, self._slots = pool, slots
        self._seconds = settings().step_seconds
        self._details: dict[int, StepDetails | None] = {}
        # Only an environment that can be replayed shares a child, since another may crash it.
        self._replayable = shared and spec.deterministic
        group = spec.id if self._replayable else None
        self._child = pool.acquire(slots, group, SHARED_BATCHES * (spec.max_slots or 256))
        self._closed = False
        try:
            make = protocol.MakeEnv(choice.model_dump_json(), spec.builtin, slots, render, shared)
            made = set_up(self._child, f"Making {spec.id}", make)
            self._handle, self.reasons = made.handle, made.new_reasons
            self._shared_frame = self._child.process.frame_like(self.frame)
        except BaseException:
            pool.release(self._child, slots)
            raise

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        request = protocol.ResetSlots(self._handle, _bytes(slots), _bytes(seeds, np.uint32))
        self._advance(slots, request)

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        rows = _bytes(actions.take(slots, axis=0), self.spec.action_row[1])
        self._advance(slots, protocol.StepSlots(self._handle, _bytes(slots), rows))

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        if not len(slots):
            return np.empty((0, self.spec.action_row[0]), self.spec.action_row[1])
        rows = _bytes(seats), _bytes(keys, np.uint64)
        request = protocol.ActInSlots(self._handle, _bytes(slots), bot, Policy.bot(bot).kind, *rows)
        try:
            return wire.unpack(self._call(slots[0], request))
        except SlotError as error:
            raise SlotError(error.slot, f"{bot} could not move: {error.cause}") from None

    def observe(self, slots: Indices) -> None:
        if len(slots):
            with self._child.process.lock:
                self._call(slots[0], protocol.ObserveSlots(self._handle, _bytes(slots)))
                copy_rows([self._shared_frame.observation], [self.frame.observation], slots)

    def events(self, slot: int) -> list[dict[str, Any]]:
        return self._details_of(int(slot)).events

    def info(self, slot: int) -> dict[str, Any]:
        return self._details_of(int(slot)).info

    def render(self, slot: int) -> View:
        return wire.unpack(self._call(slot, protocol.RenderSlot(self._handle, _bytes(slot))))

    def close(self) -> None:
        if self._closed:
            return
        self._closed, child = True, self._child
        try:
            # An unshared child that has failed or hangs is not asked: the pool stops it.
            if self._replayable or (not child.failed and child.process.becomes_idle()):
                child.process.call(self._seconds, protocol.CloseEnv(self._handle))
            else:
                child.failed = True
        except (SlotError, EnvironmentLost, ScrimmageError):
            child.failed = True
        self._pool.release(child, self._slots)

    def _advance(self, slots: Indices, request: Call[protocol.EnvUpdate]) -> None:
        if len(slots):
            with self._child.process.lock:
                update = self._call(slots[0], request)
                copy_rows(self._shared_frame, self.frame, slots)
            self.reasons += update.new_reasons
            if update.details is None:
                self._details.clear()
            else:
                self._details.update(zip(slots.tolist(), update.details, strict=True))

    def _details_of(self, slot: int) -> StepDetails:
        if slot not in self._details:
            self._details[slot] = self._call(slot, protocol.GetDetails(self._handle, _bytes(slot)))
        return self._details[slot] or StepDetails([], {})

    def _call(self, first_slot: int, request: Call[Reply]) -> Reply:
        try:
            return self._child.process.call(self._seconds, request)
        except SlotError:
            self._child.failed = True
            raise
        except EnvironmentLost as error:
            if self._replayable:
                raise
            raise SlotError(int(first_slot), str(error)) from None


def _bytes(array: NDArray[Any] | int, dtype: Any = np.int64) -> bytes:
    return np.asarray(array, dtype).tobytes()
