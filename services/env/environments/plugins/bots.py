"""Plays plug-ins' bots from what the frame shows, so they can play any environment."""

import asyncio
import inspect
import reprlib
import signal
import sys
import traceback
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, lru_cache, partial
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.batch import MOVES, SLOT, AdapterBatch
from scrimmage.services.env.environments.contract import Environment, Indices, SlotError
from scrimmage.services.env.environments.plugins.registry import BOTS, Bot
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.arguments import arguments_of, name_of
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.runtime.settings import settings

_WARNING_SHARE = 0.9
"""At this share of its deadline, a bot's stack is written to stderr, which the error then shows."""
_MAX_FRAMES = 8
Agents = dict[Bot, Callable[..., Any]]


class PluginBots:
    """The bots of one environment. A class is built at its seat's first move in each episode."""

    def __init__(
        self, env: Environment, agents: Agents = BOTS, *, has_deadline: bool = True
    ) -> None:
        """`has_deadline` says that a worker watches this process, and kills it if a bot hangs."""
        self._env = env
        self._agents = {
            entry.name: agent
            for entry, agent in reversed(agents.items())
            if entry.plays(env.spec.id)
        }
        self._has_deadline = has_deadline
        self._acts: dict[int, dict[tuple[int, str], Callable[..., Any]]] = {}
        """By slot, and then by seat and bot."""

    def forget(self, slots: Indices) -> None:
        """These slots begin new episodes."""
        for slot in slots.tolist() if self._acts else ():
            self._acts.pop(slot, None)

    def act(
        self, bot: str, slots: Indices, seats: Indices, rng_keys: NDArray[np.uint64]
    ) -> NDArray[np.generic]:
        """As `Environment.act`. The rows of an `async` bot are awaited together."""
        rows = list(zip(slots.tolist(), seats.tolist(), strict=True))
        with _with_tracebacks() if self._has_deadline else nullcontext():
            chosen = [self._choose(bot, *row, key) for row, key in zip(rows, rng_keys, strict=True)]
            if any(map(inspect.isawaitable, chosen)):
                chosen = _complete(_gather(slots.tolist(), chosen, self._begin_move))
        spec = self._env.spec
        width, dtype = spec.action_row
        actions = np.zeros((len(rows), width), dtype)
        for row, ((slot, seat), action) in enumerate(zip(rows, chosen, strict=True)):
            space = spec.sides[spec.seat_sides[seat]].action_space
            try:
                packed = space.pack(action)
                if packed.dtype.kind == "f" and (packed != packed.round())[space.choices > 0].any():
                    raise ValueError(f"expected a whole number, got {action!r:.60}")
            except ValueError as error:
                raise SlotError(slot, _wrong_action(space, error)) from None
            actions[row, : space.size] = packed
        return actions

    def _choose(self, bot: str, slot: int, seat: int, rng_key: np.uint64) -> Any:
        self._begin_move(slot)
        spec = self._env.spec
        frame = self._env.frame
        side = spec.sides[spec.seat_sides[seat]]
        observation = side.observation_space.unpack(frame.observation[slot, seat])
        mask = frame.mask[slot, seat, : side.action_space.mask_size].copy() if spec.masked else None
        acts = self._acts.setdefault(slot, {})
        if (seat, bot) not in acts:
            acts[seat, bot] = _build(bot, self._agents[name_of(bot)], slot)
        action = acts[seat, bot](observation, mask, np.random.default_rng(rng_key))
        # A bot may write each action into the same array.
        return action.copy() if isinstance(action, np.ndarray | list | dict) else action

    def _begin_move(self, slot: int) -> None:
        AdapterBatch.progress[SLOT] = slot
        AdapterBatch.progress[MOVES] += 1
        if self._has_deadline:
            signal.setitimer(signal.ITIMER_REAL, _WARNING_SHARE * settings().step_seconds)


def _wrong_action(space: Space, error: ValueError) -> str:
    example = reprlib.repr(wire.jsonable(space.unpack(np.clip(0, *space.bounds))))
    return (
        f"it gave an action that is no {space}: {error}. Return one action and nothing else, as "
        f"`lambda observation: {example}` does."
    )


def _build(bot: str, agent: Any, slot: int) -> Callable[..., Any]:
    if problem := _misfit(bot, agent):
        raise SlotError(slot, problem)
    arguments = arguments_of(bot)
    is_class = inspect.isclass(agent)
    return agent(**arguments).act if is_class else partial(agent, **arguments)


@lru_cache(maxsize=16)
def _misfit(bot: str, agent: Any) -> str | None:
    """Why the agent does not take the arguments in its name."""
    try:
        signature = inspect.signature(agent)
    except ValueError:  # Compiled code may have none.
        return None
    try:
        signature.bind(*(() if inspect.isclass(agent) else [None] * 3), **arguments_of(bot))
    except TypeError as error:
        return f"its arguments are {signature}, so it cannot be called: {error}"
    return None


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop serves the process, so that bots may keep connections between moves."""
    return asyncio.new_event_loop()


def _complete(moves: Coroutine[Any, Any, list[Any]]) -> list[Any]:
    """Run the bots' event loop. It needs a thread of its own where a notebook's loop is running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(_event_loop().run_until_complete, moves).result()
    return _event_loop().run_until_complete(moves)


async def _gather(
    slots: list[int], chosen: list[Any], begin_move: Callable[[int], None]
) -> list[Any]:
    """The worker's deadline starts anew whenever a row is answered."""
    rows = {
        asyncio.create_task(_awaited(each)): slot for slot, each in zip(slots, chosen, strict=True)
    }
    waiting = set(rows)
    try:
        while waiting:
            begin_move(min(rows[task] for task in waiting))
            done, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                AdapterBatch.progress[SLOT] = rows[task]
                task.result()
    finally:
        for task in waiting:
            task.cancel()
    return [task.result() for task in rows]


async def _awaited(action: Any) -> Any:
    return await action if inspect.isawaitable(action) else action


@contextmanager
def _with_tracebacks() -> Iterator[None]:
    """Say where a bot was when it raised, or when its time ran out."""
    before = signal.signal(signal.SIGALRM, _print_stack)
    try:
        yield
    except Exception as error:
        error.add_note(_formatted(traceback.walk_tb(error.__traceback__)))
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _print_stack(_: int, frame: FrameType | None) -> None:
    frames = list(traceback.walk_stack(frame))[::-1]
    loop = _event_loop()
    tasks: list[Any] = [task.get_coro() for task in asyncio.all_tasks(loop)]
    awaiting: Any = next((each for each in tasks if each.__name__ == _awaited.__name__), None)
    if awaiting and not asyncio.current_task(loop):
        frames = []
        while getattr(awaiting, "cr_frame", None):
            frames.append((awaiting.cr_frame, awaiting.cr_frame.f_lineno))
            awaiting = awaiting.cr_await
    print(_formatted(frames), file=sys.stderr, flush=True)


def _formatted(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The frames that lie below the last of this file's."""
    own: list[tuple[FrameType, int]] = []
    for frame, line in frames:
        own = [] if frame.f_code.co_filename == __file__ else [*own, (frame, line)]
    lines = "".join(traceback.StackSummary.extract(iter(own[-_MAX_FRAMES:])).format())
    return f"\nTraceback (most recent call last):\n{lines.rstrip()}" if own else ""
