"""Live sessions, as any route sees them. The store and the env workers hold all of their state."""

import secrets
from contextlib import suppress
from typing import Any

from scrimmage.shared.admission.jobs import Admission
from scrimmage.shared.admission.sessions import SessionPlan, admit_session
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.session_requests import (
    ChangeRequest,
    ResetRequest,
    SessionRequest,
    StateRequest,
    StepRequest,
)
from scrimmage.shared.runtime.node import Node, Worker
from scrimmage.shared.store.sessions.records import NOT_OWNER, Session, SessionStore

Document = dict[str, Any]

VERBS: dict[str, type[StateRequest]] = {
    "reset": ResetRequest,
    "step": StepRequest,
    "state": StateRequest,
}
MAX_MOVES = 8
"""How often a session may change workers during one request."""
MAX_REMEMBERED = 100_000
_MOVED = (NOT_OWNER, "worker_lost")


class Sessions:
    def __init__(self, node: Node, admission: Admission) -> None:
        self._node, self._admission, self._store = node, admission, SessionStore(node.store)
        self._owners: dict[str, str] = {}
        """Only a hint: a worker that has lost a session says so."""

    async def create(self, request: SessionRequest, idempotency_key: str | None = None) -> Document:
        plan = await admit_session(self._admission, request)
        if plan.uses_networks:
            await self._node.require("policy")
        session = await self._store.create(request, plan, idempotency_key)
        try:
            await self._find_owner(session, [])
        except ScrimmageError as error:
            if error.code not in _MOVED:
                if not session.owner:
                    await self._store.delete(session.id)
                raise
        return session.document()

    async def reset(self, session_id: str, request: ResetRequest) -> Document:
        return wire.unpack(await self.play(session_id, "reset", request))

    async def step(self, session_id: str, request: StepRequest) -> Document:
        return wire.unpack(await self.play(session_id, "step", request))

    async def state(self, session_id: str, request: StateRequest) -> Document:
        return wire.unpack(await self.play(session_id, "state", request))

    async def play(self, session_id: str, verb: str, request: StateRequest) -> bytes:
        """The position that one of VERBS leads to, still packed."""
        arguments = {"session_id": session_id, "verb": verb, **vars(request)}
        if isinstance(request, ChangeRequest):
            # Without a seq, this is what tells our own repeats from the client's next request.
            arguments["nonce"] = 0 if request.seq else 2**62 + secrets.randbits(62)
        for _ in range(MAX_MOVES):
            try:
                owner = self._owners.get(session_id) or await self._find_owner(
                    await self._store.get(session_id), request.render
                )
                return await self._node.call(owner, "play_session", arguments)
            except Unavailable as error:
                self._owners.pop(session_id, None)
                if (failure := error).code not in _MOVED:
                    raise
        raise failure

    async def fork(self, session_id: str, idempotency_key: str | None = None) -> Document:
        source = await self._store.get(session_id)
        return (await self._store.fork(source, idempotency_key)).document()

    async def get(self, session_id: str) -> Document:
        return (await self.graded(session_id)).document()

    async def graded(self, session_id: str) -> Session:
        """The record, with every finished episode graded if a grader is running."""
        session = await self._store.get(session_id)
        if session.count("graded") < session.count("finished"):
            with suppress(Unavailable):
                await self._node.call_any("grader", "grade_session", {"session_id": session_id})
            session = await self._store.get(session_id)
        return session

    async def close(self, session_id: str) -> Document:
        session = await self.graded(session_id)
        await self._store.delete(session_id)
        self._owners.pop(session_id, None)
        if session.owner:
            await self._node.mail.post(
                session.owner, "drop_session", None, {"session_id": session_id}
            )
        return session.document(closed=True)

    async def _find_owner(self, session: Session, render: Any) -> str:
        await self._node.refresh_workers()
        worker = session.owner
        if all(worker != living.id for living in self._node.workers("env")):
            worker = (await self._choose(session.plan)).id
        arguments = {"session_id": session.id, "render": render}
        owner = await self._node.call(worker, "adopt_session", arguments)
        if len(self._owners) >= MAX_REMEMBERED:
            self._owners.clear()
        self._owners[session.id] = owner
        return owner

    async def _choose(self, plan: SessionPlan) -> Worker:
        """A worker that has the environment and its bots, and if need be a policy worker's bus."""
        try:
            offers = await self._admission.catalogs.offers(plan.env)
        except ScrimmageError as error:
            if error.code != "unknown_env":
                raise
            offers = {}
        catalogs = {catalog for catalog, spec in offers.items() if not plan.objection_to(spec)}
        able = [w for w in self._node.workers("env") if w.details["catalog"] in catalogs]
        if not able:
            wanted = " with ".join([f"{plan.spec.id} {plan.spec.version}", *sorted(plan.bots)])
            raise Unavailable(
                "no_worker", f"No env worker that has {wanted} is running. Start one."
            )
        if plan.uses_networks:
            able = [worker for worker in able if worker.details["bus_served"]] or able
        return secrets.choice(able)
