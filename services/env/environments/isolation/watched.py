"""Foreign code as the child calls it: under the worker's deadline, with each fault in a slot."""

import copy
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.batch import MOVES, SLOT, AdapterBatch, clear
from scrimmage.services.env.environments.contract import (
    Environment,
    Indices,
    SeatWords,
    SlotError,
    View,
)
from scrimmage.services.env.environments.isolation.protocol import (
    HANDLE,
    NO_HANDLE,
    NOT_BEGUN,
    Progress,
    pack_leniently,
)
from scrimmage.services.env.environments.plugins.bots import PluginBots
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Policy

Result = TypeVar("Result")

_OUR_CODE = Path(__file__).resolve().parents[2]


class WatchedEnv(Environment):
    def __init__(self, env: Environment, bots: PluginBots | None = None) -> None:
        self.inner = env
        self.spec = env.spec
        self.frame = env.frame
        self.interrupted = env.interrupted
        self._sets_all_rewards = getattr(env, "sets_all_rewards", False)
        self._bots = bots or PluginBots(env)

    @property
    def reasons(self) -> list[str]:  # type: ignore[override]
        return self.inner.reasons

    def reserve(self, slots: Indices) -> Indices:
        return self._watched(slots[0], self.inner.reserve, slots)

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        clear(self.frame, slots)
        self._watched(slots[0], self._bots.finish, slots)
        self._watched(slots[0], self.inner.reset, slots, seeds)

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        if not self._sets_all_rewards:  # A plug-in may write only the rewards that it pays.
            self.frame.reward[slots] = 0
        self._watched(slots[0], self.inner.step, slots, actions)

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        return self._as_bot(self._act, bot, slots, seats, keys)

    def ask(self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]) -> None:
        self._as_bot(self._bots.ask, bot, slots, seats, keys)

    def answered(self, slots: Indices) -> Indices:
        return self._watched(slots[0], self._bots.answered, slots)

    def begin_step(self, slots: Indices, actions: NDArray[Any]) -> bool:
        return self._watched(slots[0], self.inner.begin_step, slots, actions)

    def finish(self, slots: Indices) -> None:
        self._watched(slots[0], self._bots.finish, slots)
        self._watched(slots[0], self.inner.finish, slots)

    def abandon(self) -> None:
        """Close every agent. The job has ended already, so their errors no longer matter."""
        with suppress(SlotError, ScrimmageError):
            self._watched(0, self._bots.finish, np.arange(len(self.frame.status)))
        self.interrupted.clear()

    def received(self, slots: Indices) -> list[bytes]:
        return self._watched(slots[0], self.inner.received, slots)

    def follow(self, received: Sequence[bytes]) -> None:
        self._watched(0, self.inner.follow, received)

    def copies(self, slots: Indices, keys: NDArray[np.uint64]) -> Self:
        copies = copy.copy(self)
        copies.inner = self._watched(slots[0], self.inner.copies, slots, keys)
        copies.frame = copies.inner.frame
        copies._bots = PluginBots(copies.inner)
        return copies

    def observe(self, slots: Indices) -> None:
        self._watched(slots[0], self.inner.observe, slots)

    def events(self, slot: int) -> list[dict[str, Any]]:
        return self._watched(slot, self.inner.events, slot)

    def info(self, slot: int) -> dict[str, Any]:
        return self._watched(slot, self.inner.info, slot)

    def seat_info(self, slot: int, seat: int) -> dict[str, Any]:
        return self._watched(slot, self.inner.seat_info, slot, seat)

    def info_columns(self, slots: Indices) -> dict[str, NDArray[Any]] | None:
        return self._watched(0, self.inner.info_columns, slots)

    def words(self, slot: int, seat: int) -> SeatWords:
        return self._watched(slot, self.inner.words, slot, seat)

    def render(self, slot: int) -> View:
        return self._watched(slot, self.inner.render, slot)

    def close(self) -> None:
        self.abandon()
        self._watched(0, self.inner.close)

    def _as_bot(self, call: Callable[..., Result], bot: str, *rows: NDArray[Any]) -> Result:
        try:
            return self._watched(rows[0][0], call, bot, *rows)
        except SlotError as error:
            raise SlotError(error.slot, f"{bot} could not move: {error.cause}") from None

    def _watched(self, slot: Any, call: Callable[..., Result], *args: Any) -> Result:
        return watched(slot, call, *args)

    def _act(self, bot: str, *rows: NDArray[Any]) -> NDArray[Any]:
        policy = Policy.bot(bot)
        if policy.traits.foreign:
            return self._bots.act(bot, *rows)
        if not policy.traits.searches:
            return self.inner.act(bot, *rows)
        moves = []
        # A search goes row by row, so that the deadline applies to each move and not to the batch.
        for row, slot in enumerate(rows[0].tolist()):
            AdapterBatch.progress[SLOT] = slot
            AdapterBatch.progress[MOVES] += 1
            moves.append(self.inner.act(bot, *(column[row : row + 1] for column in rows)))
        return np.concatenate(moves)


class TracedEnv(WatchedEnv):
    """A child's environment. It shows the worker each slot's seed and step, in case of a crash."""

    def __init__(self, env: Environment, progress: Progress) -> None:
        super().__init__(env)
        self.handle = NO_HANDLE
        self._progress = progress
        self._episodes = np.zeros((len(env.frame.status), 2), np.uint32)
        self._seeds = self._episodes[:, 0]
        self._steps = self._episodes[:, 1]
        self._shown = progress.episodes[: len(self._episodes)]

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        self._seeds[slots] = seeds
        self._steps[slots] = 0
        super().reset(slots, seeds)

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        super().step(slots, actions)
        self._steps[slots] += 1

    def copies(self, slots: Indices, keys: NDArray[np.uint64]) -> Self:
        """A crash in a copy is traced to the episode that it was copied from."""
        copies = super().copies(slots, keys)
        copies._episodes = self._episodes[slots]
        copies._shown = self._progress.episodes[: len(slots)]
        copies._seeds, copies._steps = np.zeros((2, len(slots)), np.uint32)
        return copies

    def events(self, slot: int) -> list[dict[str, Any]]:
        return self._watched(slot, lambda: _plain(self.inner.events(slot)))

    def info(self, slot: int) -> dict[str, Any]:
        return self._watched(slot, lambda: _plain(self.inner.info(slot)))

    def _watched(self, slot: Any, call: Callable[..., Result], *args: Any) -> Result:
        self._progress.cells[HANDLE] = self.handle
        self._shown[:] = self._episodes
        return watched(slot, call, *args)


def _plain(value: Any) -> Any:
    """Foreign values as JSON that msgpack can carry."""
    return value and wire.unpack(pack_leniently(wire.jsonable(value)))


def watched(slot: Any, call: Callable[..., Result], *args: Any) -> Result:
    """Call foreign code under the worker's deadline. Its exceptions become a slot's error."""
    progress = AdapterBatch.progress
    progress[SLOT] = slot
    progress[MOVES] += 1
    try:
        return call(*args)
    except (ScrimmageError, SlotError):
        raise
    except (Exception, SystemExit) as error:
        raise SlotError(progress[SLOT], f"it raised {explain(error)}") from None
    finally:
        progress[SLOT] = NOT_BEGUN


def explain(error: BaseException) -> str:
    """The exception, and the line of foreign code that raised it."""
    text = f"{type(error).__name__}: {error!s:.2000}"
    if not isinstance(error, SyntaxError) and (stack := traceback.extract_tb(error.__traceback__)):
        path = Path(stack[-1].filename)
        if path.is_file() and not path.resolve().is_relative_to(_OUR_CODE):
            text += f" ({path.name}, line {stack[-1].lineno}, in {stack[-1].name})"
    return " ".join([text, *getattr(error, "__notes__", ())])
