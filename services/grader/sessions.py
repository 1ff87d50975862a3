"""Grading live sessions' finished episodes. Any grader may; the quickest one's commit counts."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.shared.admission.sessions import SessionPlan
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs import Round
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.tasks import forever
from scrimmage.shared.store import keys
from scrimmage.shared.store.results import ResultLog
from scrimmage.shared.store.sessions.records import Finished, Session, SessionStore

SWEEP_SECONDS = 2
ENTRIES_A_COMMIT = 2048
KEEP_JUDGE_SECONDS = 120
UNENDING = 2**62
_NO_ROUND = Round(np.empty((0, 0), np.int32), np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass
class _Desk:
    """What this grader has seen of one session. It can be rebuilt from the store."""

    judge: RunJudge | None = None
    position: int = 0
    steps: int = 0
    used: float = field(default_factory=time.monotonic)
    turns: asyncio.Lock = field(default_factory=asyncio.Lock)

    def add(self, episodes: Episodes) -> None:
        assert self.judge
        self.judge.add(_NO_ROUND, episodes)
        self.position, self.steps = episodes.stop, self.steps + int(episodes.length.sum())


class SessionGrader:
    def __init__(self, node: Node) -> None:
        self._node, self._store, self._log = node, SessionStore(node.store), ResultLog(node.store)
        self._desks: dict[str, _Desk] = {}
        node.mail.handle("grade_session", self.grade)

    async def serve(self) -> None:
        await forever(self._sweep)

    async def grade(self, session_id: str) -> None:
        """Grade all that the session has finished by now."""
        desk = self._desks.setdefault(session_id, _Desk())
        async with desk.turns:
            try:
                session = await self._store.get(session_id)
                goal = session.count("finished")
                while session.count("graded") < goal:
                    if not await self._commit(desk, session):
                        desk.judge = None
                    session = await self._store.get(session_id)
            except BaseException:
                desk.judge = None
                raise
            desk.used = time.monotonic()

    async def _sweep(self) -> None:
        for ungraded in await self._node.store.run(
            "sweep_sessions", [keys.SESSIONS, keys.UNGRADED]
        ):
            try:
                await self.grade(ungraded.decode())
            except ScrimmageError as error:
                if error.status != 404:
                    raise
        unused = time.monotonic() - KEEP_JUDGE_SECONDS
        self._desks = {key: desk for key, desk in self._desks.items() if desk.used > unused}
        await asyncio.sleep(SWEEP_SECONDS)

    async def _commit(self, desk: _Desk, session: Session) -> bool:
        start, names = session.count("graded"), keys.session(session.id)
        if desk.judge is None or desk.position > start:
            desk.judge, desk.position, desk.steps = RunJudge(session.plan, UNENDING), 0, 0
        async for episodes in self._log.episodes(session.id, desk.position, start):
            desk.add(episodes)
        # If another grader has trimmed this list meanwhile, `start` is stale and the commit fails.
        entries = await self._node.store.call("LRANGE", names.played, 0, ENTRIES_A_COMMIT - 1)
        if not entries:
            return False
        with self._node.meters.timing("grader.grade"):
            graded = await asyncio.to_thread(_judge, desk, session.plan, entries)
        arguments = (start, desk.position, len(entries), *graded)
        if committed := await self._store.run_script("grade_session", session.id, *arguments):
            self._node.meters.count("grader.episodes", desk.position - start)
        return bool(committed)


def _judge(desk: _Desk, plan: SessionPlan, entries: list[bytes]) -> tuple[bytes, bytes]:
    """Count these played entries. Returns them as episodes, and the summary."""
    assert desk.judge
    parts = [Finished(**part) for entry in entries for part in wire.unpack(entry)["parts"]]
    desk.add(episodes := _episodes(plan, parts, desk.position))
    summary = {"format": wire.FORMAT, "steps": desk.steps, **desk.judge.summary(), "warnings": []}
    return wire.dump(episodes), wire.pack(summary)


def _episodes(plan: SessionPlan, parts: list[Finished], start: int) -> Episodes:
    def joined(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    # Each part numbers its reasons as the worker of the moment did.
    texts = np.array([text for part in parts for text in part.reasons])
    firsts = np.cumsum([0, *(len(part.reasons) for part in parts[:-1])])
    places = joined("reason") + firsts.repeat([len(part.seed) for part in parts])
    reasons, codes = np.unique(texts[places], return_inverse=True)

    lineup = joined("lineup")
    sides = np.array(plan.seatings, np.int8)[lineup.argmin(axis=1)]
    won = sides == joined("winner")[:, None]
    return Episodes(
        start=start,
        counter=np.arange(start, start + len(lineup)),
        seed=joined("seed"),
        players=np.broadcast_to(np.arange(sides.shape[1], dtype=np.int32), sides.shape),
        policies=np.take_along_axis(lineup, sides, axis=1),
        sides=sides,
        returns=np.take_along_axis(joined("returns"), sides, axis=1),
        winner=np.where(won.any(axis=1), won.argmax(axis=1), NO_WINNER).astype(np.int8),
        length=joined("length"),
        truncated=joined("truncated"),
        reason=codes.astype(np.int16),
        reasons=reasons.tolist(),
        digest=joined("digest"),
    )
