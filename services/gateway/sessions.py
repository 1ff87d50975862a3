"""Sessions, for every route that plays one. The store and the env workers hold all their state."""

import itertools
import secrets
from contextlib import suppress

from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.admission.sessions import admit_session
from scrimmage.shared.cluster.directory import ClusterDirectory
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.messages.heartbeats import Worker
from scrimmage.shared.contracts.messages.live_steps import PlaySession, TimeStep, Verb
from scrimmage.shared.contracts.messages.sessions import (
    NOT_OWNER,
    AdoptSession,
    DropSession,
    GradeSession,
    SessionDocument,
    SessionPlan,
)
from scrimmage.shared.contracts.requests.sessions import (
    ResetRequest,
    SessionRequest,
    StateRequest,
    StepRequest,
)
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import CALL_ATTEMPTS, WORKER_LOST, Node, workers_died
from scrimmage.shared.store.sessions.records import SessionRecord, SessionStore

VERBS: dict[type[StateRequest], Verb]
VERBS = {ResetRequest: Verb.RESET, StepRequest: Verb.STEP, StateRequest: Verb.STATE}
MAX_OWNER_CHANGES = 8
"""How often a session may change workers during one request."""
MAX_CACHED_OWNERS = 100_000
_OWNER_CHANGED = (NOT_OWNER, WORKER_LOST)


class Sessions:
    def __init__(self, node: Node, directory: ClusterDirectory) -> None:
        self._node = node
        self._directory = directory
        self._store = SessionStore(node.store)
        self._owners: dict[str, str] = {}
        """An entry may be stale, since a worker that has lost a session says so."""
        self._nonces = itertools.count(2**62 + secrets.randbits(61))

    async def create(
        self, request: SessionRequest, idempotency_key: str | None = None
    ) -> SessionDocument:
        plan = await admit_session(Admission(self._directory), request)
        if plan.uses_networks:
            await self._node.require(Role.policy)
        session = await self._store.create(request, plan, idempotency_key)
        try:
            await self._find_owner(session, render=False)
        except ScrimmageError as error:
            if error.code not in _OWNER_CHANGED:
                if not session.owner:
                    await self._store.delete(session.id)
                raise
        return session.document()

    async def play(self, session_id: str, request: StateRequest) -> TimeStep:
        """Reset, step or read the state, as the request's type says."""
        return TimeStep.of(wire.unpack(await self.play_packed(session_id, request)))

    async def play_packed(self, session_id: str, request: StateRequest) -> bytes:
        call = PlaySession(session_id, VERBS[type(request)], **vars(request))
        if call.seq is None:
            call.nonce = next(self._nonces)
        deaths = 0
        for _ in range(MAX_OWNER_CHANGES):
            try:
                owner = self._owners.get(session_id) or await self._find_owner(
                    await self._store.get(session_id), bool(request.render)
                )
                return await self._node.call(owner, call)
            except Unavailable as error:
                self._owners.pop(session_id, None)
                if (failure := error).code not in _OWNER_CHANGED:
                    raise
                if (deaths := deaths + (error.code == WORKER_LOST)) == CALL_ATTEMPTS:
                    raise workers_died(Role.env, deaths) from None
        raise failure

    async def fork(self, session_id: str, idempotency_key: str | None = None) -> SessionDocument:
        return (await self._store.fork(session_id, idempotency_key)).document()

    async def graded(self, session_id: str) -> SessionRecord:
        """The record, with every finished episode graded if a grader is running."""
        session = await self._store.get(session_id)
        if session.episodes_done < session.finished:
            with suppress(Unavailable):
                await self._node.call_any(Role.grader, GradeSession(session_id))
            session = await self._store.get(session_id)
        return session

    async def close(self, session_id: str) -> SessionDocument:
        session = await self.graded(session_id)
        await self._store.delete(session_id)
        self._owners.pop(session_id, None)
        if session.owner:
            await self._node.rpc.notify(session.owner, DropSession(session_id))
        return session.document(closed=True)

    async def _find_owner(self, session: SessionRecord, render: bool) -> str:
        await self._node.refresh_workers()
        worker = session.owner
        if all(worker != live.id for live in self._node.workers(Role.env)):
            worker = (await self._choose(session.plan)).id
        owner = await self._node.call(worker, AdoptSession(session.id, render))
        if len(self._owners) >= MAX_CACHED_OWNERS:
            self._owners.clear()
        self._owners[session.id] = owner
        return owner

    async def _choose(self, plan: SessionPlan) -> Worker:
        """A worker with the environment and its bots, and for networks one with a served bus."""
        try:
            offers = await self._directory.offers(plan.env)
        except ScrimmageError as error:
            if error.code != "unknown_env":
                raise
            offers = {}
        catalogs = {catalog for catalog, spec in offers.items() if not plan.objection_to(spec)}
        able = [w for w in self._node.workers(Role.env) if w.details["catalog"] in catalogs]
        if not able:
            wanted = " with ".join([f"{plan.spec.id} {plan.spec.version}", *sorted(plan.bots)])
            raise Unavailable(
                "no_worker", f"No env worker that has {wanted} is running. Start one."
            )
        if plan.uses_networks:
            able = [worker for worker in able if worker.details["bus_served"]] or able
        return secrets.choice(able)
