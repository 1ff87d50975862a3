"""Plays plug-ins' bots from what the frame shows, so they can play any environment."""

import asyncio
import inspect
import reprlib
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.batch import MOVES, SLOT, AdapterBatch
from scrimmage.services.env.environments.contract import Environment, Indices, SlotError
from scrimmage.services.env.environments.plugins import bot_loop
from scrimmage.services.env.environments.plugins.agent import Agent, Chunk, ServerFault, detached
from scrimmage.services.env.environments.plugins.registry import BOTS, Bot
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.arguments import name_of
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.runtime.settings import settings

_WARNING_SHARE = 0.9
"""At this share of its deadline, a bot's stack is written to stderr, which the error then shows."""
_POLL_SECONDS = 0.1
"""The longest that `answered` waits, so that a job which is cancelled closes its agents soon."""
Agents = dict[Bot, Callable[..., Any]]
Seat = tuple[int, int]
"""A slot, and a seat in it."""


class PluginBots:
    """The bots of one environment.

    A class is built at its seat's first move in each episode, and is closed when the episode ends.
    """

    def __init__(
        self, env: Environment, agents: Agents = BOTS, *, has_deadline: bool = True
    ) -> None:
        """`has_deadline` says that a worker watches this process, and kills it if a bot hangs."""
        self._env = env
        self._registered = {
            entry.name: (entry, factory)
            for entry, factory in reversed(agents.items())
            if entry.plays(env.spec.id)
        }
        self._has_deadline = has_deadline
        self._agents: dict[int, dict[tuple[int, str], Agent]] = {}
        """By slot, and then by seat and bot."""
        self._moves: dict[Seat, Any] = {}
        """Each move that was asked for and not yet taken: an answer, a ServerFault or a task."""
        self._waited = 0.0
        """The seconds spent in `answered`. Tasks stand still at other times."""
        self._asked_at: dict[Seat, float] = {}
        """What `_waited` was when each seat's task began."""

    def ask(self, bot: str, slots: Indices, seats: Indices, rng_keys: NDArray[np.uint64]) -> None:
        """As `Environment.ask`."""
        with self._tracing():
            self._ask(bot, slots, seats, rng_keys)

    def answered(self, slots: Indices) -> Indices:
        """As `Environment.answered`."""
        if not (waiting := self._waiting()):
            return slots
        busy = [slot for slot, _ in waiting.values()]
        seconds = _POLL_SECONDS if np.isin(slots, busy).all() else 0
        began = time.monotonic()
        with self._tracing():
            self._begin_move(busy[0])
            bot_loop.complete(
                asyncio.wait(waiting, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            )
        self._waited += time.monotonic() - began
        late = self._waiting().values()
        limit = settings().step_seconds
        for seat in late:
            if self._has_deadline and self._waited - self._asked_at[seat] > limit:
                cause = f"an agent did not answer within {limit:g} s (SCRIMMAGE_STEP_SECONDS)"
                raise SlotError(seat[0], cause)
        return slots[~np.isin(slots, [slot for slot, _ in late])]

    def act(
        self, bot: str, slots: Indices, seats: Indices, rng_keys: NDArray[np.uint64]
    ) -> NDArray[np.generic]:
        """As `Environment.act`. The rows of an `async` bot are awaited together."""
        rows = list(zip(slots.tolist(), seats.tolist(), strict=True))
        with self._tracing():
            self._ask(bot, slots, seats, rng_keys)
            moves = [self._moves[row] for row in rows]
            answers = self._results(slots.tolist(), moves)
        spec = self._env.spec
        width, dtype = spec.action_row
        actions = np.zeros((len(rows), width), dtype)
        for row, ((slot, seat), answer) in enumerate(zip(rows, answers, strict=True)):
            del self._moves[slot, seat]
            if isinstance(answer, ServerFault):
                self._env.interrupted[slot] = f"{bot} could not move: {answer}"
                continue
            if isinstance(answer, Chunk):
                queued = self._agents[slot][seat, bot].queued
                queued.extend(answer.actions)
                if not queued:
                    raise SlotError(slot, "it gave a Chunk with no action in it")
                answer = queued.popleft()
            space = spec.sides[spec.seat_sides[seat]].action_space
            actions[row, : space.size] = _packed(space, answer, slot)
        return actions

    def finish(self, slots: Indices) -> None:
        """Cancel the slots' moves and close their agents. If one raises, the others close too."""
        if not (self._agents or self._moves):
            return
        ended = set(slots.tolist())
        moves = [self._moves.pop(seat) for seat in list(self._moves) if seat[0] in ended]
        if cancelled := [move for move in moves if isinstance(move, asyncio.Task)]:
            for task in cancelled:
                task.cancel()
            bot_loop.complete(_settle(cancelled))
        closers = [
            (slot, agent.close)
            for slot in sorted(ended)
            for agent in self._agents.pop(slot, {}).values()
            if agent.close
        ]
        if closers:
            with self._tracing():
                self._close(closers)

    def _close(self, closers: list[tuple[int, Callable[[], Any]]]) -> None:
        errors: list[tuple[int, BaseException | None]] = []
        closing = {}
        for slot, close in closers:
            self._begin_move(slot)
            try:
                if inspect.isawaitable(result := close()):
                    closing[bot_loop.begin(result)] = slot
            except ServerFault:
                continue  # The episode is over, so the server's fault cannot change it.
            except Exception as error:
                errors.append((slot, error))
        if closing:
            bot_loop.complete(_settle(list(closing)))
        for slot, failure in [*errors, *((slot, t.exception()) for t, slot in closing.items())]:
            if failure:
                AdapterBatch.progress[SLOT] = slot
                raise failure

    def _ask(self, bot: str, slots: Indices, seats: Indices, rng_keys: NDArray[np.uint64]) -> None:
        for slot, seat, rng_key in zip(slots.tolist(), seats.tolist(), rng_keys, strict=True):
            if (slot, seat) not in self._moves:
                try:
                    self._moves[slot, seat] = self._move(bot, slot, seat, rng_key)
                except ServerFault as fault:
                    self._moves[slot, seat] = fault

    def _move(self, bot: str, slot: int, seat: int, rng_key: np.uint64) -> Any:
        """The seat's answer, or a task that will give it."""
        self._begin_move(slot)
        entry, factory = self._registered[name_of(bot)]
        agents = self._agents.setdefault(slot, {})
        if (seat, bot) not in agents:
            agents[seat, bot] = Agent(bot, factory, slot, self._env.task_name(slot))
        agent = agents[seat, bot]
        if agent.queued:
            return agent.queued.popleft()
        spec = self._env.spec
        frame = self._env.frame
        side = spec.sides[spec.seat_sides[seat]]
        observation = side.observation_space.unpack(frame.observation[slot, seat])
        mask = frame.mask[slot, seat, : side.action_space.mask_size].copy() if spec.masked else None
        arguments = (observation, mask, np.random.default_rng(rng_key))
        if entry.deterministic or inspect.iscoroutinefunction(agent.act):
            answer = agent.act(*arguments)
        else:  # It may block on its server, and the batch's other agents must not wait for that.
            answer = bot_loop.in_thread(agent.act, *arguments)
        if not inspect.isawaitable(answer):
            return detached(answer)
        self._asked_at[slot, seat] = self._waited
        return bot_loop.begin(answer)

    def _waiting(self) -> dict[asyncio.Task[Any], Seat]:
        return {
            move: seat
            for seat, move in self._moves.items()
            if isinstance(move, asyncio.Task) and not move.done()
        }

    def _results(self, slots: list[int], moves: list[Any]) -> list[Any]:
        """The answer of each move, once all have one."""
        pairs = zip(moves, slots, strict=True)
        if not (tasks := {move: slot for move, slot in pairs if isinstance(move, asyncio.Task)}):
            return moves
        waiting = set(tasks)
        while True:
            for task in [task for task in waiting if task.done()]:
                AdapterBatch.progress[SLOT] = tasks[task]
                task.result()
                waiting.remove(task)
            if not waiting:
                return [move.result() if isinstance(move, asyncio.Task) else move for move in moves]
            # The worker's deadline starts anew whenever a row is answered.
            self._begin_move(min(tasks[task] for task in waiting))
            bot_loop.complete(asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED))

    def _tracing(self) -> AbstractContextManager[None]:
        return bot_loop.with_tracebacks() if self._has_deadline else nullcontext()

    def _begin_move(self, slot: int) -> None:
        AdapterBatch.progress[SLOT] = slot
        AdapterBatch.progress[MOVES] += 1
        if self._has_deadline:
            signal.setitimer(signal.ITIMER_REAL, _WARNING_SHARE * settings().step_seconds)


async def _settle(tasks: list[asyncio.Task[Any]]) -> None:
    await asyncio.gather(*tasks, return_exceptions=True)


def _packed(space: Space, action: Any, slot: int) -> NDArray[Any]:
    try:
        packed = space.pack(action)
        if packed.dtype.kind == "f" and (packed != packed.round())[space.choices > 0].any():
            raise ValueError(f"expected a whole number, got {action!r:.60}")
    except ValueError as error:
        raise SlotError(slot, _wrong_action(space, error)) from None
    return packed


def _wrong_action(space: Space, error: ValueError) -> str:
    example = reprlib.repr(wire.jsonable(space.unpack(np.clip(0, *space.bounds))))
    return (
        f"it gave an action that is no {space}: {error}. Return one action and nothing else, as "
        f"`lambda observation: {example}` does."
    )
