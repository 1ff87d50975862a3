"""An environment that lives in a child process, behind the same contract as any other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import (
    Environment,
    EnvironmentLost,
    Frame,
    Indices,
    SeatWords,
    SlotError,
    View,
)
from scrimmage.services.env.environments.isolation import protocol
from scrimmage.services.env.environments.isolation.child import OnMessage
from scrimmage.services.env.environments.isolation.play_protocol import PlayShards
from scrimmage.services.env.environments.isolation.pool import ChildPool, set_up
from scrimmage.services.env.environments.isolation.protocol import StepDetails, copy_rows
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.calls import Call, Reply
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
        capacity = SHARED_BATCHES * (spec.max_slots or 256) if self._replayable else 0
        self._child = pool.acquire(slots, spec.id, capacity)
        self._keeps_copies = False
        self._closed = False
        try:
            make = protocol.MakeEnv(choice.model_dump_json(), spec.builtin, slots, render, shared)
            made = set_up(self._child, f"Making {spec.id}", make)
            self.handle, self.reasons = made.handle, made.new_reasons
            self._shared_frame = Frame._make(self.shared_like(self.frame))
        except BaseException:
            pool.release(self._child, slots)
            raise

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        request = protocol.ResetSlots(self.handle, _bytes(slots), _bytes(seeds, np.uint32))
        self._advance(slots, request)

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        rows = _bytes(actions.take(slots, axis=0), self.spec.action_row[1])
        self._advance(slots, protocol.StepSlots(self.handle, _bytes(slots), rows))

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        if not len(slots):
            return np.empty((0, self.spec.action_row[0]), self.spec.action_row[1])
        rows = _bytes(seats), _bytes(keys, np.uint64)
        request = protocol.ActInSlots(self.handle, _bytes(slots), bot, *rows)
        return wire.unpack(self._call(slots[0], request))

    def observe(self, slots: Indices) -> None:
        if len(slots):
            with self._child.process.lock:
                self._call(slots[0], protocol.ObserveSlots(self.handle, _bytes(slots)))
                copy_rows([self._shared_frame.observation], [self.frame.observation], slots)

    def events(self, slot: int) -> list[dict[str, Any]]:
        return self._details_of(int(slot)).events

    def info(self, slot: int) -> dict[str, Any]:
        return self._details_of(int(slot)).info

    def words(self, slot: int, seat: int) -> SeatWords:
        return wire.unpack(self._call(slot, protocol.GetWords(self.handle, _bytes(slot), seat)))

    def render(self, slot: int) -> View:
        return wire.unpack(self._call(slot, protocol.RenderSlot(self.handle, _bytes(slot))))

    def shared_like(self, arrays: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
        return self._child.process.shared_like(arrays)

    def hand_over(self, request: PlayShards) -> None:
        """Have the child run the play loop itself. `listen` must follow."""
        self._child.failed = True  # It is kept only if it stops when it is told to.
        # A plug-in may hold a licence or a file until it is closed, and a library's holds nothing.
        self._keeps_copies = self.spec.id not in self.spec.code and self.spec.deterministic
        self.send(request)

    def send(self, record: Any) -> None:
        """Tell the child something while it runs the play loop itself."""
        self._child.process.send(record)

    def expect_release(self) -> None:
        self._pool.expect_release()

    def lower_priority(self) -> None:
        """Have the operating system prefer other processes. The child is then not used again."""
        self._child.process.lower_priority()

    def listen(self, on_message: OnMessage) -> None:
        """Pass on what the child says and watch its deadlines, until it stops playing."""
        child = self._child
        with child.process.lock:
            try:
                child.process.receive(self._seconds, on_message)
            except EnvironmentLost as error:
                raise SlotError(0, str(error)) from None
            child.failed = False

    def close(self) -> None:
        if self._closed:
            return
        self._closed, child = True, self._child
        try:
            # An unshared child that has failed or hangs is not asked: the pool stops it.
            if self._replayable or (child.process.becomes_idle() and not child.failed):
                child.process.call(
                    self._seconds, protocol.CloseEnv(self.handle, self._keeps_copies)
                )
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
                self._details |= dict.fromkeys(slots.tolist()) | dict(update.details)

    def _details_of(self, slot: int) -> StepDetails:
        if slot not in self._details:
            found = self._call(slot, protocol.GetDetails(self.handle, _bytes(slot)))
            self._details[slot] = dict(found).get(slot)
        return StepDetails._make(self._details[slot] or ([], {}))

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
