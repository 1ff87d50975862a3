"""Sessions in the store."""

import secrets
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.admission.sessions import SessionPlan
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages import Outcomes
from scrimmage.shared.contracts.session_requests import ALTERNATE, SessionRequest
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.records import ID, job_id_for

NOT_OWNER = "not_owner"
"""The code with which a worker sends a gateway to look for a session's owner again."""


@dataclass
class Finished(Outcomes):
    """A session's finished episodes, from its owner to the grader."""

    seed: NDArray[np.uint32]
    lineup: NDArray[np.int32]
    """`[episodes, sides]`: indices into `Plan.policies`, where the client is 0."""


@dataclass
class Session:
    """A session's record, as it was at one moment."""

    id: str
    fields: dict[str, bytes]

    @staticmethod
    def of(session_id: str, flat: list[bytes]) -> "Session":
        """From the reply to HGETALL."""
        if not flat:
            raise unknown_session(session_id)
        names = (name.decode() for name in flat[::2])
        return Session(session_id, dict(zip(names, flat[1::2], strict=True)))

    def count(self, name: str) -> int:
        """`seq`, or a number of episodes: `begun`, `live`, `finished` or `graded`."""
        return int(self.fields[name])

    @property
    def episodes_done(self) -> int:
        """How many episodes are graded."""
        return self.count("graded")

    @property
    def owner(self) -> str:
        return self.fields["owner"].decode()

    @cached_property
    def request(self) -> SessionRequest:
        return wire.load(SessionRequest, self.fields["request"])

    @cached_property
    def plan(self) -> SessionPlan:
        return wire.load(SessionPlan, self.fields["plan"])

    def document(self, *, closed: bool = False) -> dict[str, Any]:
        """The session as users see it."""
        request, plan, spec = self.request, self.plan, self.plan.spec
        side, live = spec.sides[plan.side or 0], 0 if closed else self.count("live")
        seats = len(side.seats)
        spaces = {"observation_space": side.observation_space, "action_space": side.action_space}
        summary = wire.unpack(self.fields["summary"]) if "summary" in self.fields else {}
        summary.pop("format", None)
        return {
            "id": self.id,
            "env": spec.id,
            "env_version": spec.version,
            "task": spec.task,
            "env_args": request.env_args,
            "wrap": plan.env.wrap,
            "seed": plan.seed,
            "actions": "greedy" if plan.greedy else "sample",
            "max_steps": plan.max_steps,
            "side": ALTERNATE if plan.side is None else plan.side,
            "sides": [each.name for each in spec.sides],
            "seats": seats,
            "draw": request.draw,
            "num_envs": request.num_envs,
            "autoreset": request.autoreset,
            "details": request.details,
            "masked": spec.masked,
            "replayable": spec.deterministic,
            "idle_seconds": request.idle_seconds,
            **{
                name: (space.stacked(seats) if seats > 1 else space).to_json()
                for name, space in spaces.items()
            },
            "seq": self.count("seq"),
            "episodes": self.count("finished"),
            "episodes_done": self.count("graded"),
            "episodes_in_progress": live,
            "abandoned_episodes": self.count("begun") - self.count("finished") - live,
            "players": [
                {"policy": player.name, "policy_id": plan.policy_id(index)}
                for index, player in enumerate(plan.players)
            ],
            **summary,
            "warnings": [*plan.warnings(), *summary.get("warnings", ())],
        }


class SessionStore:
    def __init__(self, store: RedisClient) -> None:
        self.store = store

    async def run_script(
        self, script: str, session_id: str, *args: Any, more_keys: tuple[str, ...] = ()
    ) -> Any:
        """Run a script that includes `session.lua`."""
        names = (*keys.session(session_id), keys.SESSIONS, keys.UNGRADED, *more_keys)
        return await self.store.run(script, names, session_id, *args)

    async def create(
        self, request: SessionRequest, plan: SessionPlan, idempotency_key: str | None
    ) -> Session:
        """The same key and request always give the same session, while it lives."""
        assert request.idle_seconds
        fields = (wire.dump(request), wire.dump(plan), int(request.idle_seconds * 1000))
        return await self._open(_new_id("session", idempotency_key), fields)

    async def fork(self, source: Session, idempotency_key: str | None) -> Session:
        """A copy with the episodes in progress, and none of the finished ones."""
        if not source.plan.spec.deterministic:
            message = (
                f"{source.plan.spec.id} says that it is not deterministic, so its episodes cannot "
                "be replayed, and a fork is a replay. Open another session."
            )
            raise ScrimmageError("not_replayable", message, 409)
        fields = [source.fields[name] for name in ("request", "plan", "idle")]
        return await self._open(_new_id(f"fork {source.id}", idempotency_key), fields, source.id)

    async def get(self, session_id: str) -> Session:
        if not ID.fullmatch(session_id):
            raise unknown_session(session_id)
        flat = await self.store.call("HGETALL", keys.session(session_id).record)
        return Session.of(session_id, flat)

    async def delete(self, session_id: str) -> None:
        await self.run_script("delete_session", session_id)

    async def _open(self, session_id: str, fields: Any, source: str = "") -> Session:
        limit, copied = settings().max_sessions, keys.session(source)[:2] if source else ()
        outcome = await self.run_script(
            "create_session", session_id, *fields, limit, more_keys=copied
        )
        if outcome == b"conflict":
            message = "This Idempotency-Key opened another kind of session. Use a new one."
            raise ScrimmageError("idempotency_conflict", message, 409)
        if outcome == b"full":
            message = f"{limit:,} sessions are open, which is the limit. Close some, or wait."
            raise ScrimmageError("too_many_sessions", message, 429)
        if outcome == b"no source":
            raise unknown_session(source)
        return await self.get(session_id)


def _new_id(purpose: str, idempotency_key: str | None) -> str:
    return job_id_for(f"{purpose} {idempotency_key or secrets.token_hex()}")


def unknown_session(session_id: str) -> ScrimmageError:
    message = (
        f"There is no session {session_id[:40]!r}: it may have been closed, or have expired while "
        "idle. Open a new one."
    )
    return ScrimmageError("unknown_session", message, 404)
