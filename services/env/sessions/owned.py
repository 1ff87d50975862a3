"""A session that this worker owns: each request applied once, and logged before its reply."""

import asyncio
import time
import zlib
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from scrimmage.services.env.environments.contract import Environment, SlotError
from scrimmage.services.env.play import scenes
from scrimmage.services.env.sessions.actions import Refusal
from scrimmage.services.env.sessions.episodes import SessionEpisodes
from scrimmage.services.env.sessions.league_opponents import Roster
from scrimmage.services.env.sessions.log import Entry
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.rpc import INBOX_SECONDS, Ticket, envelope
from scrimmage.shared.runtime.tasks import retry_unavailable
from scrimmage.shared.store import keys
from scrimmage.shared.store.sessions.records import NOT_OWNER, Session, SessionStore

STORE_SECONDS = 20
"""How long a step waits for a store that is away, before its session is dropped from memory."""
RECENT_REQUESTS = 64


class OwnedSession:
    """After any error but a Refusal it may differ from the store, and must be dropped."""

    def __init__(
        self, node: Node, session: Session, match: SessionEpisodes, roster: Roster
    ) -> None:
        self.id, self.match = session.id, match
        self.seq = session.count("seq")
        self._node, self._store, self._roster = node, SessionStore(node.store), roster
        self._request, self._replayable = session.request, session.plan.spec.deterministic
        self._begun, self._finished = session.count("begun"), session.count("finished")
        self._mark: int | None = None
        self._recent: deque[int] = deque(maxlen=RECENT_REQUESTS)
        """The marks of requests without a `seq`, whose repeats may come after later requests."""
        self._used = time.monotonic()

    @property
    def expired(self) -> bool:
        assert self._request.idle_seconds
        return time.monotonic() - self._used > self._request.idle_seconds + 2

    async def recover(self) -> None:
        """Replay the log. Episodes that it cannot give back exactly are abandoned."""
        if not self.seq:
            return
        logged = await self._node.store.call("XRANGE", keys.session(self.id).log, "-", self.seq)
        entries = [wire.load(Entry, data) for _, (_, data) in logged]
        self._recent.extend(entry.mark for entry in entries)
        env, cause = self.match.table.spec.id, "is not deterministic"
        if self._replayable:
            cause = "gave other observations when they were replayed"
            try:
                if await self.match.replay(entries, self.seq):
                    self._mark = entries[-1].mark
                    return
            except Unavailable:
                raise
            except ScrimmageError as error:
                cause = f"failed when they were replayed ({error})"
        why = f"Its episodes are abandoned: they had to be rebuilt from their actions, and {env}"
        self.match.give_up(entries, f"{why} {cause}.")

    async def reset(
        self, ticket: Ticket, render: list[str], seq: int | None, nonce: int, **how: Any
    ) -> None:
        mark = nonce or zlib.crc32(wire.pack(how))
        await self._once(ticket, render, seq, mark, lambda n: self.match.reset(n, **how))

    async def step(
        self, ticket: Ticket, render: list[str], seq: int | None, nonce: int, action: Any
    ) -> None:
        rows = self.match.read_action(action)
        mark = nonce or zlib.crc32(rows.data)
        await self._once(ticket, render, seq, mark, lambda n: self.match.step(n, rows))

    async def state(self, ticket: Ticket, render: list[str]) -> None:
        await self.reply(ticket, await self._shown(render))

    async def reply(self, ticket: Ticket, outcome: Any, *logged: Any) -> None:
        """Reply only if this worker still owns the session, as the store has it."""
        inbox, letter = envelope(ticket, outcome)
        self._used = time.monotonic()

        def attempt() -> Awaitable[int]:
            arguments = (self._node.id, self.seq, letter, INBOX_SECONDS, *logged)
            return self._store.run_script("log_step", self.id, *arguments, more_keys=(inbox,))

        try:
            accepted = await attempt()
        except Unavailable as error:
            try:
                accepted = await asyncio.wait_for(retry_unavailable(attempt), STORE_SECONDS)
            except TimeoutError:
                raise error from None
        if not accepted:
            raise Unavailable(NOT_OWNER, "The session has moved to another worker.")

    async def _once(
        self,
        ticket: Ticket,
        render: list[str],
        seq: int | None,
        mark: int,
        change: Callable[[int], Awaitable[None]],
    ) -> None:
        if mark == self._mark and seq in (None, self.seq):
            return await self.state(ticket, render)
        if seq is None:
            if mark in self._recent:
                message = "Other requests overtook this one's reply. Read the state."
                raise Refusal("wrong_seq", message, 409)
            self._recent.append(mark)
        elif seq != self.seq + 1:
            if seq == self.seq:
                self.match.last_position()
            message = (
                f"The session's last seq is {self.seq}, so the next is {self.seq + 1}. This one "
                f"has {seq}, and is not the last request again. Read the state, and go on from it."
            )
            raise Refusal("wrong_seq", message, 409)
        if self._roster.stale and (plan := await self._roster.refresh()):
            self.match.follow(plan)
        await change(self.seq + 1)
        self.seq, self._mark = self.seq + 1, mark
        return await self.reply(ticket, await self._shown(render), *self._to_log(mark))

    def _to_log(self, mark: int) -> list[Any]:
        """The arguments of `log_step.lua` from `entry` on."""
        match, finished = self.match, self.match.view.finished
        entry = {"format": wire.FORMAT, "mark": mark, "moves": match.moves}
        entry["check"] = match.view.check()
        episodes = wire.pack({"format": wire.FORMAT, "parts": finished}) if finished else ""
        arguments = [wire.pack(entry), match.oldest, episodes]
        if finished or match.begun:
            self._begun += match.begun
            self._finished += sum(len(part.seed) for part in finished)
            live = int(match.table.slot_state.live.sum())
            arguments += ["begun", self._begun, "finished", self._finished, "live", live]
        if finished and match.draws.learns:
            for part in finished:
                match.draws.learn(part)
            arguments += ["form", wire.pack(match.draws.form)]
        if plan := self._roster.take_change():
            arguments += ["plan", wire.dump(plan)]
        return arguments

    async def _shown(self, render: list[str]) -> bytes:
        """The position, packed here so that a gateway can pass it on unopened."""
        position = self.match.last_position()
        if render:
            env = self.match.table.env
            views = await asyncio.to_thread(
                lambda: [_view(env, slot, render) for slot in range(len(env.frame.status))]
            )
            position = position | {"view": views if self._request.num_envs else views[0]}
        return wire.pack(position)


def _view(env: Environment, slot: int, wanted: list[str]) -> dict[str, Any]:
    try:
        view: dict[str, Any] = dict(env.render(slot) if "image" in wanted else env.outline(slot))
    except SlotError as error:
        message = f"{env.spec.id} could not render: {error.cause}. Ask without `render`."
        raise ScrimmageError("env_failed", message, 422) from None
    if "text" in wanted and "text" not in view:
        view["text"] = scenes.observations_as_text(env, slot)
    return {part: view[part] for part in wanted if part in view}
