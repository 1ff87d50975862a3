"""The sessions that an env worker owns. It applies each request once, and logs it, then replies."""

import asyncio
import time
import zlib
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import Environment, EnvironmentLost, SlotError
from scrimmage.services.env.model_client import asking_workers
from scrimmage.services.env.play import scenes
from scrimmage.services.env.play.actors import Infer
from scrimmage.services.env.play.batch_driver import (
    BatchDriver,
    check_playable,
    open_episode_batch,
)
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.services.env.sessions.episodes import RejectedRequest, SessionEpisodes, warm_up
from scrimmage.services.env.sessions.opponents import LeagueWatcher, OpponentSampler
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest
from scrimmage.shared.contracts.messages.heartbeats import WorkerDetails
from scrimmage.shared.contracts.messages.live_steps import LogEntry, PlaySession, Verb
from scrimmage.shared.contracts.messages.sessions import NOT_OWNER, AdoptSession, DropSession
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.rpc import Ticket
from scrimmage.shared.runtime.tasks import retry_unavailable
from scrimmage.shared.store.sessions.records import SessionRecord, SessionStore, StepCommit

SWEEP_SECONDS = 2
STORE_SECONDS = 20
"""How long a step waits for an unreachable store before its session is dropped from memory."""
RECENT_REQUESTS = 64


@dataclass
class SessionHandle:
    """A session's entry at this worker. The lock serves its requests in the order they came."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)
    session: "OwnedSession | None" = None
    renders: bool = False


class SessionManager:
    def __init__(self, node: Node, catalog: Catalog, policy_client: PolicyClient) -> None:
        self._node, self._catalog, self._policy_client = node, catalog, policy_client
        self._store, self._admission = SessionStore(node.store), Admission(node)
        self._handles: dict[str, SessionHandle] = {}
        node.reporters.append(lambda: WorkerDetails(sessions=len(self._handles)))
        node.rpc.handle(AdoptSession, self._adopt)
        node.rpc.handle(DropSession, self._drop)
        node.rpc.handle_deferred(PlaySession, self._play)

    async def serve(self) -> None:
        """Unload expired sessions. Others may adopt the rest once this worker's heartbeat ends."""
        try:
            while True:
                await asyncio.sleep(SWEEP_SECONDS)
                for session_id, handle in list(self._handles.items()):
                    if handle.session and handle.session.expired and not handle.lock.locked():
                        await self._unload(session_id, handle)
        finally:
            for session_id, handle in list(self._handles.items()):
                await self._unload(session_id, handle)

    async def _adopt(self, call: AdoptSession) -> str:
        handle = self._handles.setdefault(call.session_id, SessionHandle())
        async with handle.lock:
            if self._handles.get(call.session_id) is not handle:
                raise _not_owner()
            try:
                record = await self._store.adopt(call.session_id, self._node.id)
                if record.owner != self._node.id:
                    await self._unload(call.session_id, handle)
                elif handle.session is None or handle.session.seq != record.seq:
                    await self._load(handle, record, call.render)
            except Exception as error:
                await self._unload(call.session_id, handle)
                raise _not_owner() if isinstance(error, EnvironmentLost) else error from None
        return record.owner

    async def _drop(self, call: DropSession) -> None:
        if handle := self._handles.get(call.session_id):
            async with handle.lock:
                await self._unload(call.session_id, handle)

    async def _play(self, call: PlaySession, ticket: Ticket) -> None:
        # Only adoption loads a session, so a delayed request cannot bring a closed one back.
        if (handle := self._handles.get(call.session_id)) is None:
            raise _not_owner()
        async with handle.lock:
            if (session := handle.session) is None:
                raise _not_owner()
            try:
                if call.render and not handle.renders:
                    raise _not_owner()  # It is adopted again, with an environment that renders.
                try:
                    with self._node.scheduler.live_step():
                        await session.play(call, ticket)
                except RejectedRequest as rejection:
                    await session.reply(ticket, rejection)
            except Exception as error:
                await self._unload(call.session_id, handle)
                raise _not_owner() if isinstance(error, EnvironmentLost) else error from None

    async def _load(self, handle: SessionHandle, record: SessionRecord, render: bool) -> None:
        await handle.resources.aclose()
        plan, request = record.plan, record.request
        await asyncio.to_thread(check_playable, self._catalog, plan)
        await asyncio.to_thread(warm_up, plan)
        # Rendering slows a library's environment down, so it begins only when it is asked for.
        handle.renders = render or plan.spec.builtin or not plan.spec.deterministic
        slots = request.num_envs or 1
        batch = await handle.resources.enter_async_context(
            open_episode_batch(self._catalog, plan, slots, render=handle.renders, shared=True)
        )
        leagues = LeagueWatcher(self._admission, request, plan)
        ask = asking_workers(self._node, record.id)
        driver = BatchDriver(batch, self._inference(leagues), ask, self._node.meters)
        opponents = OpponentSampler(plan, request.draw, record.recent_scores)
        episodes = SessionEpisodes(driver, plan, request, opponents)
        handle.session = OwnedSession(self._store, record, episodes, leagues)
        await handle.session.recover()

    def _inference(self, leagues: LeagueWatcher) -> Infer:
        """Where networks run is chosen again when a league changes, since it may outgrow us."""
        client, routed = self._policy_client, None
        ask: Infer = client.ask

        async def infer(request: InferenceRequest) -> InferenceReply:
            nonlocal routed, ask
            if routed is not leagues.plan:
                routed, ask = leagues.plan, client.ask
                with suppress(ScrimmageError):  # A former member may have been deleted.
                    if not (route := await client.route(routed)).group:
                        ask = client.asking(route.inference)
            return await ask(request)

        return infer

    async def _unload(self, session_id: str, handle: SessionHandle) -> None:
        if self._handles.get(session_id) is handle:
            del self._handles[session_id]
        handle.session = None
        await handle.resources.aclose()


class OwnedSession:
    """After any error but RejectedRequest it may differ from the store, and must be unloaded."""

    def __init__(
        self,
        store: SessionStore,
        record: SessionRecord,
        episodes: SessionEpisodes,
        leagues: LeagueWatcher,
    ) -> None:
        self._store, self._record, self._episodes, self._leagues = store, record, episodes, leagues
        self.seq, self._begun, self._finished = record.seq, record.begun, record.finished
        self._mark: int | None = None
        self._recent: deque[int] = deque(maxlen=RECENT_REQUESTS)
        """The marks of requests without a `seq`, whose repeats may come after later requests."""
        self._used = time.monotonic()

    @property
    def expired(self) -> bool:
        assert self._record.request.idle_seconds
        return time.monotonic() - self._used > self._record.request.idle_seconds + 2

    async def recover(self) -> None:
        """Replay the log. Episodes that the replay does not reproduce exactly are abandoned."""
        if not self.seq:
            return
        entries = await self._store.read_log(self._record.id, self.seq)
        self._recent.extend(entry.mark for entry in entries)
        spec, cause = self._record.plan.spec, "is not deterministic"
        if spec.deterministic:
            cause = "gave other observations when they were replayed"
            try:
                if await self._episodes.replay(entries, self.seq):
                    self._mark = entries[-1].mark
                    return
            except Unavailable:
                raise
            except ScrimmageError as error:
                cause = f"failed when they were replayed ({error})"
        why = "Its episodes are abandoned: they had to be rebuilt from their actions"
        self._episodes.abandon(entries, f"{why}, and {spec.id} {cause}.")

    async def play(self, call: PlaySession, ticket: Ticket) -> None:
        episodes, step = self._episodes, None
        if call.verb is Verb.STEP:
            actions = episodes.read_action(call.action)
            mark = call.nonce or zlib.crc32(actions.data)
            step = await self._apply_once(call.seq, mark, lambda seq: episodes.step(seq, actions))
        elif call.verb is Verb.RESET:
            mark = call.nonce or zlib.crc32(wire.pack({"seed": call.seed, "mask": call.mask}))
            reset = partial(episodes.reset, seed=call.seed, mask=call.mask)
            step = await self._apply_once(call.seq, mark, reset)
        await self.reply(ticket, await self._packed_time_step(call.render), step)
        episodes.prepare_step()

    async def reply(
        self, ticket: Ticket, reply: bytes | ScrimmageError, step: StepCommit | None = None
    ) -> None:
        """The store sends the reply, and only if this worker still owns the session."""
        self._used, record = time.monotonic(), self._record
        commit = partial(
            self._store.commit_and_reply, record.id, record.owner, self.seq, step, ticket, reply
        )
        try:
            accepted = await commit()
        except Unavailable as error:
            try:
                accepted = await asyncio.wait_for(retry_unavailable(commit), STORE_SECONDS)
            except TimeoutError:
                raise error from None
        if not accepted:
            raise Unavailable(NOT_OWNER, "The session has moved to another worker.")

    async def _apply_once(
        self, seq: int | None, mark: int, apply: Callable[[int], Awaitable[None]]
    ) -> StepCommit | None:
        """Returns None if the request repeats the last one, which is then only answered again."""
        if mark == self._mark and seq in (None, self.seq):
            return None
        if seq is None:
            if mark in self._recent:
                message = "Other requests overtook this one's reply. Read the state."
                raise RejectedRequest("wrong_seq", message, 409)
            self._recent.append(mark)
        elif seq != self.seq + 1:
            if seq == self.seq:
                self._episodes.last_time_step()  # This says so if the episodes were abandoned.
            message = (
                f"The session's last seq is {self.seq}, so the next is {self.seq + 1}. This one "
                f"has {seq}, and is not the last request again. Read the state, and go on from it."
            )
            raise RejectedRequest("wrong_seq", message, 409)
        if plan := await self._leagues.refresh():
            self._episodes.set_plan(plan)
        await apply(self.seq + 1)
        self.seq, self._mark = self.seq + 1, mark
        return self._step_commit(mark)

    def _step_commit(self, mark: int) -> StepCommit:
        episodes, finished = self._episodes, self._episodes.builder.finished
        entry = LogEntry(mark, episodes.calls, episodes.builder.observation_hash())
        step = StepCommit(entry, episodes.oldest_seq, finished, plan=self._leagues.take_unstored())
        if finished or episodes.begun:
            self._begun += episodes.begun
            self._finished += sum(len(part.seed) for part in finished)
            live = int(np.count_nonzero(episodes.batch.slot_state.live))
            step.counts = (self._begun, self._finished, live)
        if finished and episodes.opponents.adapts:
            for part in finished:
                episodes.opponents.learn(part)
            step.recent_scores = episodes.opponents.recent_scores
        return step

    async def _packed_time_step(self, render: list[str]) -> bytes:
        time_step, env = self._episodes.last_time_step(), self._episodes.batch.env
        if not render:
            return wire.pack(time_step)
        views = await asyncio.to_thread(
            lambda: [_view(env, slot, render) for slot in range(len(env.frame.status))]
        )
        return wire.pack(time_step | {"view": views if self._record.request.num_envs else views[0]})


def _view(env: Environment, slot: int, wanted: list[str]) -> dict[str, Any]:
    try:
        view: dict[str, Any] = dict(env.render(slot) if "image" in wanted else env.outline(slot))
    except SlotError as error:
        message = f"{env.spec.id} could not render: {error.cause}. Ask without `render`."
        raise ScrimmageError("env_failed", message, 422) from None
    if "text" in wanted and "text" not in view:
        view["text"] = scenes.observations_as_text(env, slot)
    return {part: view[part] for part in wanted if part in view}


def _not_owner() -> Unavailable:
    message = "The session's worker keeps losing it. See the env workers' logs."
    return Unavailable(NOT_OWNER, message)
