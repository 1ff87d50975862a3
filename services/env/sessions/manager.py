"""The sessions that an env worker owns. It has each request played, logs it, and then replies."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import EnvironmentLost
from scrimmage.services.env.hosting import EnvOrder, Handlers, Hosted, InWorker, hosted
from scrimmage.services.env.model_client import asking_workers
from scrimmage.services.env.play.batch_driver import check_playable
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.services.env.sessions.league_watcher import LeagueWatcher
from scrimmage.services.env.sessions.live_game import LiveGame, StoredSession
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.cluster.directory import ClusterDirectory
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.batches import InferenceReply
from scrimmage.shared.contracts.messages.calls import Infer
from scrimmage.shared.contracts.messages.heartbeats import WorkerDetails
from scrimmage.shared.contracts.messages.live_steps import PlaySession, StepCommit
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.contracts.messages.sessions import NOT_OWNER, AdoptSession, DropSession
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.rpc import Ticket
from scrimmage.shared.runtime.tasks import retry_unavailable
from scrimmage.shared.store.sessions.records import SessionRecord, SessionStore

SWEEP_SECONDS = 2
STORE_SECONDS = 20
"""How long a step waits for an unreachable store before its session is dropped from memory."""


@dataclass
class SessionHandle:
    """A session's entry at this worker. The lock serves its requests in the order they came."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    resources: AsyncExitStack = field(default_factory=AsyncExitStack)
    session: "OwnedSession | None" = None
    renders: bool = False


class SessionManager:
    def __init__(self, node: Node, catalog: Catalog, policy_client: PolicyClient) -> None:
        self._node = node
        self._catalog = catalog
        self._policy_client = policy_client
        self._store = SessionStore(node.store)
        self._admission = Admission(ClusterDirectory(node))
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
                with self._node.scheduler.live_step():
                    await session.play(call, ticket)
            except Exception as error:
                await self._unload(call.session_id, handle)
                raise _not_owner() if isinstance(error, EnvironmentLost) else error from None

    async def _load(self, handle: SessionHandle, record: SessionRecord, render: bool) -> None:
        await handle.resources.aclose()
        plan = record.plan
        request = record.request
        await asyncio.to_thread(check_playable, self._catalog, plan)
        # Rendering slows a library's environment down, so it begins only when it is asked for.
        handle.renders = render or plan.spec.trusted or not plan.repeats
        order = EnvOrder(
            plan.env, request.num_envs or 1, plan.policies, handle.renders, shared=True
        )
        stored = StoredSession(
            plan, request, record.seq, record.begun, record.finished, record.recent_scores
        )
        leagues = LeagueWatcher(self._admission, request, plan)
        handlers: Handlers = {
            Infer: self._inference(leagues),
            AskModel: asking_workers(self._node, record.id),
        }
        game = await handle.resources.enter_async_context(
            hosted(self._catalog, order, partial(LiveGame, stored), handlers, self._node.meters)
        )
        handle.session = OwnedSession(self._store, record, game, leagues)
        if record.seq:
            await game.call(LiveGame.recover, await self._store.read_log(record.id, record.seq))

    def _inference(self, leagues: LeagueWatcher) -> Callable[[Infer], Awaitable[InferenceReply]]:
        """Answers a session's inference requests, in this process or on the bus.

        That is chosen again when a league changes, since its networks may no longer fit here.
        """
        client = self._policy_client
        routed_plan = None
        ask = client.asking("bus")

        async def infer(call: Infer) -> InferenceReply:
            nonlocal routed_plan, ask
            if routed_plan is not leagues.plan:
                routed_plan = leagues.plan
                ask = client.asking("bus")
                with suppress(ScrimmageError):  # A former member may have been deleted.
                    route = await client.route(routed_plan)
                    if not route.group:
                        ask = client.asking(route.inference)
            return await ask(call.request)

        return infer

    async def _unload(self, session_id: str, handle: SessionHandle) -> None:
        if self._handles.get(session_id) is handle:
            del self._handles[session_id]
        handle.session = None
        await handle.resources.aclose()


class OwnedSession:
    """After any exception it may differ from the store, and must be unloaded."""

    def __init__(
        self,
        store: SessionStore,
        record: SessionRecord,
        game: Hosted[LiveGame],
        leagues: LeagueWatcher,
    ) -> None:
        self.seq = record.seq
        self._store = store
        self._record = record
        self._game = game
        self._leagues = leagues
        self._used = time.monotonic()

    @property
    def expired(self) -> bool:
        assert self._record.request.idle_seconds
        return time.monotonic() - self._used > self._record.request.idle_seconds + 2

    async def play(self, call: PlaySession, ticket: Ticket) -> None:
        played = await self._game.call(LiveGame.play, call, await self._leagues.refresh())
        if played.step:
            self.seq += 1
            played.step.plan = self._leagues.take_unstored()
        reply = ScrimmageError(*played.rejection) if played.rejection else played.time_step
        await self._commit_and_reply(ticket, reply, played.step)
        # A request to a child for this would cost more than it saves.
        if isinstance(self._game, InWorker):
            self._game.loop.episodes.prepare_step()

    async def _commit_and_reply(
        self, ticket: Ticket, reply: bytes | ScrimmageError, step: StepCommit | None
    ) -> None:
        """The store sends the reply, and only if this worker still owns the session."""
        self._used = time.monotonic()
        record = self._record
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


def _not_owner() -> Unavailable:
    message = "The session's worker keeps losing it. See the env workers' logs."
    return Unavailable(NOT_OWNER, message)
