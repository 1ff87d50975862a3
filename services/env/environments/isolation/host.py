"""The child's side: it imports foreign code, holds its environments and answers the worker."""

import faulthandler
import gc
import os
import socket
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters import library
from scrimmage.services.env.environments.adapters.batch import MOVES, SLOT, Batch, Blueprint, clear
from scrimmage.services.env.environments.contract import Environment, Frame, Indices, SlotError
from scrimmage.services.env.environments.isolation.protocol import (
    DONE,
    FAILED,
    REFUSED,
    Channel,
    Window,
    copy_rows,
)
from scrimmage.services.env.environments.plugins import bots, sources
from scrimmage.services.env.environments.plugins.registry import BOTS, ENVIRONMENTS, install
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import EnvChoice
from scrimmage.shared.contracts.errors import ScrimmageError

_OUR_CODE = Path(__file__).resolve().parents[2]


def serve(channel_descriptor: int, window_descriptor: int) -> None:
    """Answer requests until the worker closes the channel."""
    faulthandler.enable(all_threads=False)
    # At the default threshold one batch's results set off collections that scan every slot.
    gc.set_threshold(20_000)
    for descriptor in (channel_descriptor, window_descriptor):
        os.set_inheritable(descriptor, False)
    window = Window(window_descriptor)
    Batch.progress = window.progress
    channel, host = Channel(socket.socket(fileno=channel_descriptor)), Host(window)
    with suppress(ConnectionError):
        while channel.receive():
            for method, *arguments in channel.inbox:
                channel.send(host.answer(method, arguments))
    for handle in list(host.held):
        host.answer("close", [handle])


class Held(NamedTuple):
    env: Environment
    shown: Frame
    """Where the worker reads its frame."""
    actions: NDArray[Any]
    live: bool
    """Whether events and info go with every reply, which saves a session two round trips."""
    reasons_sent: list[str]


class Host:
    def __init__(self, window: Window) -> None:
        self._window = window
        self.held: dict[int, Held] = {}
        self._handles = count()
        self._blueprint = lru_cache(maxsize=64)(_find)

    def answer(self, method: str, arguments: list[Any]) -> tuple[int, Any]:
        Batch.progress[SLOT] = 0
        try:
            return DONE, getattr(self, method)(*arguments)
        except ScrimmageError as error:
            return REFUSED, error.args
        except SlotError as error:
            return FAILED, (int(error.slot), error.cause)
        except (Exception, SystemExit) as error:
            return FAILED, (Batch.progress[SLOT], f"it raised {_explain(error)}")

    def load(self, plugins: list[str], digest: str) -> dict[str, Any]:
        if sources.digest(plugins) != digest:
            message = "A plug-in was edited after the worker started. Restart the worker."
            raise ScrimmageError("plugin_changed", message, 409)
        for source in plugins:
            try:
                install(source)
            except (Exception, SystemExit) as error:
                message = f"The plug-in {source} could not be loaded: {_explain(error)}"
                raise ScrimmageError("bad_plugin", message) from None
        return {"environments": list(ENVIRONMENTS), "bots": list(BOTS)}

    def entries(self) -> list[dict[str, Any]]:
        return [entry.model_dump() for entry in library.entries()]

    def describe(self, choice: str) -> dict[str, Any] | None:
        found = self._blueprint(choice)
        return found.spec.model_dump(mode="json") if found else None

    def make(self, choice: str, builtin: bool, slots: int, render: bool, live: bool) -> Any:
        if builtin:
            from scrimmage.services.env.environments import games

            env = games.make(EnvChoice.model_validate_json(choice), slots)
        elif found := self._blueprint(choice):
            env = found.make(slots, render)
        else:
            raise LookupError("the environment is no longer registered")
        width, dtype = env.spec.action_row
        handle = next(self._handles)
        actions = np.zeros((*env.frame.acting.shape, width), dtype)
        shown = self._window.frame_like(env.frame)
        self.held[handle] = Held(env, shown, actions, live, list(env.reasons))
        return handle, env.reasons

    def reset(self, handle: int, slots: bytes, seeds: bytes) -> Any:
        held, where = self._begin(handle, slots)
        clear(held.env.frame, where)
        held.env.reset(where, _array(seeds, np.uint32))
        return self._state(held, where)

    def step(self, handle: int, slots: bytes, actions: bytes) -> Any:
        held, where = self._begin(handle, slots)
        shape = (len(where), *held.actions.shape[1:])
        held.actions[where] = np.ndarray(shape, held.actions.dtype, actions)
        # A plug-in that writes only the rewards that it pays must not pay them again.
        held.env.frame.reward[where] = 0
        held.env.step(where, held.actions)
        return self._state(held, where)

    def observe(self, handle: int, slots: bytes) -> None:
        held, where = self._begin(handle, slots)
        held.env.observe(where)
        copy_rows([held.env.frame.observation], [held.shown.observation], where)

    def act(self, handle: int, slots: bytes, bot: str, seats: bytes, keys: bytes) -> bytes:
        held, where = self._begin(handle, slots)
        rows = where, _array(seats, np.int64), _array(keys, np.uint64)
        if bot.startswith("mcts:"):
            return wire.pack(_search(held.env, bot, rows))
        ours = bot.startswith("bot:")
        return wire.pack(bots.act(held.env, bot, *rows) if ours else held.env.act(bot, *rows))

    def notes(self, handle: int, slot: int) -> Any:
        return _notes(self.held[handle].env, slot)

    def render(self, handle: int, slot: int) -> bytes:
        Batch.progress[SLOT] = slot
        return wire.pack(self.held[handle].env.render(slot))

    def close(self, handle: int) -> None:
        self.held.pop(handle).env.close()

    def _begin(self, handle: int, slots: bytes) -> tuple[Held, Indices]:
        where = _array(slots, np.int64)
        Batch.progress[SLOT] = where[0]
        return self.held[handle], where

    def _state(self, held: Held, slots: Indices) -> Any:
        env = held.env
        new_reasons = env.reasons[len(held.reasons_sent) :]
        held.reasons_sent.extend(new_reasons)
        notes = [_notes(env, slot) for slot in slots.tolist()] if held.live else None
        copy_rows(env.frame, held.shown, slots)
        return new_reasons, notes


def _find(choice_json: str) -> Blueprint | None:
    choice = EnvChoice.model_validate_json(choice_json)
    try:
        return library.find(choice)
    except ScrimmageError:
        raise
    except Exception as error:
        cause = _explain(error)
        if isinstance(error, ImportError) or type(error).__name__ == "DependencyNotInstalled":
            if error.__cause__:  # An installed but broken package is often called missing.
                cause += f", because of {_explain(error.__cause__)}"
            message = f"{choice.id} needs a package that the env workers lack. Install it: {cause}"
            raise ScrimmageError("missing_dependency", message) from None
        if choice.args:
            message = f"{choice.id} could not be made with the arguments {choice.args}: {cause}"
            raise ScrimmageError("bad_env_args", message) from None
        raise ScrimmageError("env_failed", f"{choice.id} could not be made: {cause}", 422) from None


def _search(env: Environment, bot: str, rows: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Row by row, so that the deadline is for one move and not for the whole batch's."""
    moves = []
    for row, slot in enumerate(rows[0].tolist()):
        Batch.progress[SLOT] = slot
        Batch.progress[MOVES] += 1
        moves.append(env.act(bot, *(column[row : row + 1] for column in rows)))
    return np.concatenate(moves)


def _notes(env: Environment, slot: int) -> Any:
    Batch.progress[SLOT] = slot
    events, info = env.events(slot), env.info(slot)
    return wire.jsonable((events, info)) if events or info else None


def _array(data: bytes, dtype: type[np.generic]) -> NDArray[Any]:
    return np.frombuffer(bytearray(data), dtype)


def _explain(error: BaseException) -> str:
    """The exception, and the line of foreign code that raised it."""
    text = f"{type(error).__name__}: {error!s:.2000}"
    if not isinstance(error, SyntaxError) and (stack := traceback.extract_tb(error.__traceback__)):
        path = Path(stack[-1].filename)
        if path.is_file() and not path.resolve().is_relative_to(_OUR_CODE):
            text += f" ({path.name}, line {stack[-1].lineno}, in {stack[-1].name})"
    return " ".join([text, *getattr(error, "__notes__", ())])
