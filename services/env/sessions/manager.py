"""The sessions that an env worker holds in memory, and the calls that gateways make of them."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Any

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import EnvironmentLost
from scrimmage.services.env.play.batch_driver import BatchDriver, check_playable, open_episode_batch
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.services.env.sessions.actions import Refusal
from scrimmage.services.env.sessions.episodes import SessionEpisodes, warm_up
from scrimmage.services.env.sessions.league_opponents import Roster
from scrimmage.services.env.sessions.opponent_sampler import OpponentSampler
from scrimmage.services.env.sessions.owned import OwnedSession
from scrimmage.services.env.sessions.priority import Priority
from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import Unavailable
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.rpc import Ticket
from scrimmage.shared.store import keys
from scrimmage.shared.store.sessions.records import NOT_OWNER, Session, SessionStore

SWEEP_SECONDS = 2


class SessionHandle:
    """A session's place at this worker. Its requests take turns, in the order that they came."""

    def __init__(self) -> None:
        self.turns = asyncio.Lock()
        self.session: OwnedSession | None = None
        self.renders = False
        self.resources = AsyncExitStack()


class SessionManager:
    def __init__(self, node: Node, catalog: Catalog, networks: PolicyClient) -> None:
        self._node, self._catalog, self._networks = node, catalog, networks
        self._store, self._admission = SessionStore(node.store), Admission(node)
        self._chairs: dict[str, SessionHandle] = {}
        self.priority = Priority()
        node.details["sessions"] = lambda: len(self._chairs)
        node.mail.handle("adopt_session", self._adopt)
        node.mail.handle("drop_session", self._drop)
        node.mail.handle("play_session", self._play, replies_itself=True)

    async def serve(self) -> None:
        """Let go of expired sessions. The others pass on when this worker's heartbeat ends."""
        try:
            while True:
                await asyncio.sleep(SWEEP_SECONDS)
                for session_id, chair in list(self._chairs.items()):
                    if chair.session and chair.session.expired and not chair.turns.locked():
                        await self._vacate(session_id, chair)
        finally:
            for session_id, chair in list(self._chairs.items()):
                await self._vacate(session_id, chair)

    async def _adopt(self, session_id: str, render: Sequence[str] = ()) -> str:
        """Take the session, unless it has a living owner. Returns who owns it."""
        chair = self._chairs.setdefault(session_id, SessionHandle())
        async with chair.turns:
            if self._chairs.get(session_id) is not chair:
                raise _not_here()
            try:
                flat = await self._store.run_script(
                    "adopt_session", session_id, self._node.id, more_keys=(keys.WORKERS,)
                )
                session = Session.of(session_id, flat)
                if session.owner != self._node.id:
                    await self._vacate(session_id, chair)
                elif chair.session is None or chair.session.seq != session.count("seq"):
                    await self._seat(chair, session, bool(render))
            except Exception as error:
                await self._vacate(session_id, chair)
                raise _not_here() if isinstance(error, EnvironmentLost) else error from None
        return session.owner

    async def _drop(self, session_id: str) -> None:
        if chair := self._chairs.get(session_id):
            async with chair.turns:
                await self._vacate(session_id, chair)

    async def _play(self, ticket: Ticket, session_id: str, verb: str, **arguments: Any) -> None:
        # Only adoption loads a session, so a request that was long on its way cannot revive one.
        if (chair := self._chairs.get(session_id)) is None:
            raise _not_here()
        async with chair.turns:
            if (session := chair.session) is None:
                raise _not_here()
            try:
                if arguments["render"] and not chair.renders:
                    raise _not_here()  # It is adopted again, with an environment that renders.
                try:
                    with self.priority:
                        await getattr(session, verb)(ticket, **arguments)
                except Refusal as refusal:
                    await session.reply(ticket, refusal)
            except Exception as error:
                await self._vacate(session_id, chair)
                raise _not_here() if isinstance(error, EnvironmentLost) else error from None

    async def _seat(self, chair: SessionHandle, session: Session, render: bool) -> None:
        await chair.resources.aclose()
        plan, request = session.plan, session.request
        await asyncio.to_thread(self._prepare, session)
        # Rendering costs a library's environment dear, so it begins only when it is asked for.
        chair.renders = render or plan.spec.builtin or not plan.spec.deterministic
        table = await chair.resources.enter_async_context(
            open_episode_batch(
                self._catalog, plan, request.num_envs or 1, render=chair.renders, shared=True
            )
        )
        form = wire.unpack(session.fields["form"]) if session.fields["form"] else None
        driver = BatchDriver(table, self._networks.ask, self._node.meters)
        match = SessionEpisodes(driver, plan, request, OpponentSampler(plan, request.draw, form))
        chair.session = OwnedSession(self._node, session, match, Roster(self._admission, session))
        await chair.session.recover()

    def _prepare(self, session: Session) -> None:
        check_playable(self._catalog, session.plan)
        warm_up(session.plan)

    async def _vacate(self, session_id: str, chair: SessionHandle) -> None:
        if self._chairs.get(session_id) is chair:
            del self._chairs[session_id]
        chair.session = None
        await chair.resources.aclose()


def _not_here() -> Unavailable:
    return Unavailable(
        NOT_OWNER, "The session's worker keeps losing it. See the env workers' logs."
    )
