"""Sessions in the store: their records, their logs, and their episodes until they are graded."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.messages.calls import MAX_PUBLISHED_BYTES
from scrimmage.shared.contracts.messages.live_steps import (
    BatchCall,
    FinishedEpisodes,
    LogEntry,
    StepCommit,
)
from scrimmage.shared.contracts.messages.sessions import (
    SessionDocument,
    SessionPlan,
    SessionSummary,
)
from scrimmage.shared.contracts.requests.sessions import ALTERNATE, SessionRequest
from scrimmage.shared.contracts.results.runs import player_names
from scrimmage.shared.runtime.keys import WORKERS
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.rpc import INBOX_SECONDS, Ticket, encode_reply
from scrimmage.shared.runtime.scripts import Scripts
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.records import ID, job_id_for

STEPS_PER_GRADING = 2048
_scripts = Scripts(__file__)


@dataclass
class Trim:
    """Drops a session's oldest rows, so that a long one does not fill the store."""

    first_row: int
    totals: dict[str, Any]
    """A grader's, over all graded episodes. Another grader starts from them."""


class UngradedSteps(list[bytes]):
    """The oldest steps that ended episodes. They stay packed until a grader's thread reads them."""

    def episodes(self) -> list[FinishedEpisodes]:
        parts = (part for step in self for part in wire.unpack(step)["parts"])
        return [wire.read(FinishedEpisodes, part) for part in parts]


class SessionRecord:
    """A session as the store had it at one moment."""

    def __init__(self, session_id: str, flat: list[bytes]) -> None:
        if not flat:
            raise unknown_session(session_id)
        self._fields = fields = dict(zip(flat[::2], flat[1::2], strict=True))
        self.id = session_id
        self.owner = fields[b"owner"].decode()
        self.seq = int(fields[b"seq"])
        self.begun = int(fields[b"begun"])
        self.in_progress = int(fields[b"live"])
        self.finished = int(fields[b"finished"])
        self.episodes_done = int(fields[b"graded"])
        self.first_row = int(fields.get(b"first_row", 0))
        """The first episode that still has its row."""

    @cached_property
    def request(self) -> SessionRequest:
        return wire.load(SessionRequest, self._fields[b"request"])

    @cached_property
    def plan(self) -> SessionPlan:
        return wire.load(SessionPlan, self._fields[b"plan"])

    @property
    def summary(self) -> dict[str, Any]:
        summary = wire.unpack(self._fields[b"summary"]) if b"summary" in self._fields else {}
        summary.pop("format", None)
        return summary

    @property
    def recent_scores(self) -> NDArray[np.float64] | None:
        """`[2, policies]`: the client's recent score against each policy, and their games."""
        stored = self._fields[b"form"]
        return wire.unpack(stored) if stored else None

    def document(self, *, closed: bool = False) -> SessionDocument:
        request = self.request
        plan = self.plan
        spec = self.plan.spec
        side = spec.sides[plan.side or 0]
        in_progress = 0 if closed else self.in_progress
        seats = len(side.seats)
        spaces = {"observation_space": side.observation_space, "action_space": side.action_space}
        summary = self.summary
        fields = {
            "id": self.id,
            "env": spec.id,
            "env_version": spec.version,
            "task": spec.task,
            "env_args": request.env_args,
            "wrap": plan.env.wrap,
            "seed": plan.seed,
            "actions": "greedy" if plan.greedy else "sample",
            "max_steps": plan.max_steps,
            "search": plan.settings.search,
            "side": ALTERNATE if plan.side is None else plan.side,
            "sides": [each.name for each in spec.sides],
            "seats": seats,
            "draw": request.draw,
            "num_envs": request.num_envs,
            "autoreset": request.autoreset,
            "details": request.details,
            "masked": spec.masked,
            "replayable": plan.repeats,
            "idle_seconds": request.idle_seconds,
            **{
                name: (space.stacked(seats) if seats > 1 else space).to_json()
                for name, space in spaces.items()
            },
            "seq": self.seq,
            "episodes": self.finished,
            "episodes_done": self.episodes_done,
            "episodes_in_progress": in_progress,
            "abandoned_episodes": self.begun - self.finished - in_progress,
            "players": player_names(plan),
        }
        warnings = [*plan.warnings(), *summary.get("warnings", ())]
        if self.first_row:
            warnings.append(
                f"The rows of the first {self.first_row:,} episodes are no longer kept. The grades "
                "still count them. SCRIMMAGE_SESSION_ROWS sets how many are."
            )
        return SessionDocument.of(fields | summary, warnings=warnings)


class SessionStore:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    async def create(
        self, request: SessionRequest, plan: SessionPlan, idempotency_key: str | None
    ) -> SessionRecord:
        """The same key and request always give the same session, while it lives."""
        assert request.idle_seconds
        fields = [wire.dump(request), wire.dump(plan), int(request.idle_seconds * 1000)]
        return await self._open(_new_id("session", idempotency_key), fields)

    async def fork(self, source_id: str, idempotency_key: str | None) -> SessionRecord:
        """A copy with the episodes in progress, and none of the finished ones."""
        source = await self.get(source_id)
        if not source.plan.repeats:
            logged = (policy.id for policy in source.plan.policies if not policy.deterministic)
            name = next(logged, source.plan.spec.id)
            message = (
                f"{name} says that it is not deterministic, so its episodes cannot "
                "be replayed, and a fork is a replay. Open another session."
            )
            raise ScrimmageError("not_replayable", message, 409)
        fields = [source._fields[name] for name in (b"request", b"plan", b"idle")]
        return await self._open(_new_id(f"fork {source_id}", idempotency_key), fields, source_id)

    async def get(self, session_id: str) -> SessionRecord:
        if not ID.fullmatch(session_id):
            raise unknown_session(session_id)
        flat = await self._redis.call("HGETALL", keys.session(session_id).record)
        return SessionRecord(session_id, flat)

    async def delete(self, session_id: str) -> None:
        await self._run("delete", session_id)

    async def adopt(self, session_id: str, worker: str) -> SessionRecord:
        """Make `worker` the owner, unless another live worker is."""
        return SessionRecord(
            session_id, await self._run("adopt", session_id, worker, also=[WORKERS])
        )

    async def read_log(self, session_id: str, last_seq: int) -> list[LogEntry]:
        stored = await self._redis.call("XRANGE", keys.session(session_id).log, "-", last_seq)
        entries = [wire.load(LogEntry, data) for _, (_, data) in stored]
        for entry in entries:
            entry.moves = [BatchCall(*call) for call in entry.moves]
        return entries

    async def commit_and_reply(
        self,
        session_id: str,
        worker: str,
        seq: int,
        step: StepCommit | None,
        ticket: Ticket,
        reply: bytes | ScrimmageError,
    ) -> bool:
        """Store `step` as number `seq`, and then reply. It is safe to repeat.

        Returns False, having done neither, if `worker` has lost the session.
        """
        inbox, data = encode_reply(ticket, reply)
        sending = (data, int(len(data) <= MAX_PUBLISHED_BYTES), INBOX_SECONDS)
        arguments = [worker, seq, *sending, *(_step_arguments(step) if step else ())]
        return bool(await self._run("commit_step", session_id, *arguments, also=[inbox]))

    async def sweep(self) -> list[str]:
        """Unlist the expired sessions, and return the ids of those with episodes to grade."""
        ungraded = await _scripts.run(self._redis, "sweep", [keys.SESSIONS, keys.UNGRADED])
        return [session_id.decode() for session_id in ungraded]

    async def ungraded(self, session_id: str) -> UngradedSteps:
        played = keys.session(session_id).played
        return UngradedSteps(await self._redis.call("LRANGE", played, 0, STEPS_PER_GRADING - 1))

    async def commit_grades(
        self,
        session_id: str,
        steps: UngradedSteps,
        graded: Episodes,
        summary: SessionSummary,
        trim: Trim | None,
    ) -> bool:
        """Replace `steps` with their graded episodes. Returns False if another grader was first."""
        stored = (wire.dump(graded), wire.pack({"format": wire.FORMAT, **summary}))
        trimming = (trim.first_row, wire.dump(trim)) if trim else ()
        arguments = (graded.start, graded.stop, len(steps), *stored, *trimming)
        return bool(await self._run("commit_grades", session_id, *arguments))

    async def totals(self, session: SessionRecord) -> dict[str, Any]:
        """Those of the session's last `Trim`."""
        entry_id = session._fields[b"totals"]
        entries = await self._redis.call(
            "XRANGE", keys.session(session.id).results, entry_id, entry_id
        )
        if not entries:
            raise unknown_session(session.id)
        return wire.load(Trim, entries[0][1][-1]).totals

    async def _open(
        self, session_id: str, fields: Sequence[Any], source: str = ""
    ) -> SessionRecord:
        limit = settings().max_sessions
        copied = keys.session(source)[:2] if source else ()
        outcome = await self._run("create", session_id, *fields, limit, also=copied)
        if outcome == b"conflict":
            message = "This Idempotency-Key opened another kind of session. Use a new one."
            raise ScrimmageError("idempotency_conflict", message, 409)
        if outcome == b"full":
            message = f"{limit:,} sessions are open, which is the limit. Close some, or wait."
            raise ScrimmageError("too_many_sessions", message, 429)
        if outcome == b"no source":
            raise unknown_session(source)
        return await self.get(session_id)

    async def _run(self, script: str, session_id: str, *args: Any, also: Sequence[str] = ()) -> Any:
        """Run a script that includes `session.lua`, with `also` after the keys that it names."""
        names = (*_script_keys(session_id), *also)
        return await _scripts.run(self._redis, script, names, session_id, *args)


@lru_cache(maxsize=1024)
def _script_keys(session_id: str) -> tuple[str, ...]:
    return (*keys.session(session_id), keys.SESSIONS, keys.UNGRADED)


def _step_arguments(step: StepCommit) -> list[Any]:
    finished = wire.pack({"format": wire.FORMAT, "parts": step.finished}) if step.finished else ""
    arguments = [wire.dump(step.entry), step.oldest_seq, finished]
    if step.counts:
        arguments += chain(*zip(("begun", "finished", "live"), step.counts, strict=True))
    if step.recent_scores is not None:
        arguments += ["form", wire.pack(step.recent_scores)]
    if step.plan:
        arguments += ["plan", wire.dump(step.plan)]
    return arguments


def _new_id(purpose: str, idempotency_key: str | None) -> str:
    return job_id_for(f"{purpose} {idempotency_key or secrets.token_hex()}")


def unknown_session(session_id: str) -> ScrimmageError:
    message = (
        f"There is no session {session_id[:40]!r}: it may have been closed, or have expired while "
        "idle. Open a new one."
    )
    return ScrimmageError("unknown_session", message, 404)
