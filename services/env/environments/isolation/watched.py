"""Foreign code as the child calls it: under the worker's deadline, with each fault in a slot."""

import asyncio
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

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
from scrimmage.services.env.environments.isolation.protocol import NOT_BEGUN, StepDetails
from scrimmage.services.env.environments.plugins.bots import PluginBots
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.policies.names import PolicyKind

Result = TypeVar("Result")

_OUR_CODE = Path(__file__).resolve().parents[2]


class WatchedEnv(Environment):
    def __init__(self, env: Environment, bots: PluginBots | None = None) -> None:
        self._env, self.spec, self.frame = env, env.spec, env.frame
        self._sets_all_rewards = isinstance(env, AdapterBatch) and env.sets_all_rewards
        self._bots = bots or PluginBots(env)

    @property
    def reasons(self) -> list[str]:  # type: ignore[override]
        return self._env.reasons

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        clear(self.frame, slots)
        self._bots.forget(slots)
        _watched(slots[0], self._env.reset, slots, seeds)

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        if not self._sets_all_rewards:  # A plug-in may write only the rewards that it pays.
            self.frame.reward[slots] = 0
        _watched(slots[0], self._env.step, slots, actions)

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        try:
            return _watched(slots[0], self._act, bot, slots, seats, keys)
        except SlotError as error:
            raise SlotError(error.slot, f"{bot} could not move: {error.cause}") from None

    def observe(self, slots: Indices) -> None:
        _watched(slots[0], self._env.observe, slots)

    def events(self, slot: int) -> list[dict[str, Any]]:
        return _watched(slot, self._env.events, slot)

    def info(self, slot: int) -> dict[str, Any]:
        return _watched(slot, self._env.info, slot)

    def details(self, slots: Indices) -> list[tuple[int, StepDetails]]:
        """The events and the info of each slot that has any, as plain JSON."""
        return _watched(slots[0], self._details, slots.tolist())

    def seat_info(self, slot: int, seat: int) -> dict[str, Any]:
        return _watched(slot, self._env.seat_info, slot, seat)

    def words(self, slot: int, seat: int) -> SeatWords:
        return _watched(slot, self._env.words, slot, seat)

    def render(self, slot: int) -> View:
        return _watched(slot, self._env.render, slot)

    def close(self) -> None:
        _watched(0, self._env.close)

    def _details(self, slots: list[int]) -> list[tuple[int, StepDetails]]:
        found, env, progress = [], self._env, AdapterBatch.progress
        for slot in slots:
            progress[SLOT] = slot
            events, info = env.events(slot), env.info(slot)
            if events or info:
                found.append((slot, StepDetails(*wire.jsonable((events, info)))))
        return found

    def _act(self, bot: str, *rows: NDArray[Any]) -> NDArray[Any]:
        kind = Policy.bot(bot).kind
        if kind is PolicyKind.PLUGIN_BOT:
            return self._bots.act(bot, *rows)
        if kind is not PolicyKind.SEARCH:
            return self._env.act(bot, *rows)
        moves = []
        # A search goes row by row, so that the deadline applies to each move and not to the batch.
        for row, slot in enumerate(rows[0].tolist()):
            AdapterBatch.progress[SLOT] = slot
            AdapterBatch.progress[MOVES] += 1
            moves.append(self._env.act(bot, *(column[row : row + 1] for column in rows)))
        return np.concatenate(moves)


def _watched(slot: Any, call: Callable[..., Result], *args: Any) -> Result:
    progress = AdapterBatch.progress
    progress[SLOT] = slot
    progress[MOVES] += 1
    # Foreign code may run an event loop of its own, which asyncio forbids inside the play loop's.
    loop = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    try:
        return call(*args)
    except (ScrimmageError, SlotError):
        raise
    except (Exception, SystemExit) as error:
        raise SlotError(progress[SLOT], f"it raised {explain(error)}") from None
    finally:
        asyncio._set_running_loop(loop)
        progress[SLOT] = NOT_BEGUN


def explain(error: BaseException) -> str:
    """The exception, and the line of foreign code that raised it."""
    text = f"{type(error).__name__}: {error!s:.2000}"
    if not isinstance(error, SyntaxError) and (stack := traceback.extract_tb(error.__traceback__)):
        path = Path(stack[-1].filename)
        if path.is_file() and not path.resolve().is_relative_to(_OUR_CODE):
            text += f" ({path.name}, line {stack[-1].lineno}, in {stack[-1].name})"
    return " ".join([text, *getattr(error, "__notes__", ())])
