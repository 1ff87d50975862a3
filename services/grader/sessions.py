"""Grades sessions' finished episodes. Any grader may do so, and the first commit counts."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scrimmage.services.grader.counts import PlayerTotals, by_position
from scrimmage.services.grader.job_state import MAX_WARNINGS
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.services.grader.snapshots import restored, snapshot
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.messages.live_steps import FinishedEpisodes
from scrimmage.shared.contracts.messages.sessions import GradeSession, SessionPlan, SessionSummary
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import forever
from scrimmage.shared.store.results import ResultLog
from scrimmage.shared.store.sessions.records import SessionRecord, SessionStore, Trim, UngradedSteps

SWEEP_SECONDS = 2
KEEP_JUDGE_SECONDS = 120
_NO_ROUND = Round(np.empty((0, 0), np.int32), np.empty(0, np.int64), np.empty(0, np.int64))


class _SessionTotals:
    """The episodes that this grader has counted for a session. The store can rebuild them."""

    def __init__(self, plan: SessionPlan) -> None:
        self._plan = plan
        self._judge = RunJudge(plan, 2**62)  # A session has no last episode.
        self.episodes = self._steps = 0
        self._warnings: list[str] = []
        self._counts = PlayerTotals(plan)

    def add(self, episodes: Episodes) -> None:
        self._judge.add(_NO_ROUND, episodes)
        self._counts.add(episodes)
        self._warnings = sorted({*self._warnings, *episodes.warnings})[:MAX_WARNINGS]
        self.episodes = episodes.stop
        self._steps += int(episodes.length.sum())

    def grade(self, steps: UngradedSteps) -> tuple[Episodes, SessionSummary]:
        episodes = _episodes(self._plan, steps.episodes(), self.episodes)
        self.add(episodes)
        summary = {"steps": self._steps, **self._judge.summary()}
        return episodes, self._counts.added_to(SessionSummary.of(summary, warnings=self._warnings))


@dataclass
class _CachedTotals:
    totals: _SessionTotals | None = None
    used: float = field(default_factory=time.monotonic)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class SessionGrader:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._store = SessionStore(node.store)
        self._log = ResultLog(node)
        self._cache: dict[str, _CachedTotals] = {}
        node.rpc.handle(GradeSession, lambda call: self._grade(call.session_id))

    async def serve(self) -> None:
        await forever(self._sweep)

    async def _grade(self, session_id: str) -> None:
        cached = self._cache.setdefault(session_id, _CachedTotals())
        async with cached.lock:
            # The totals are put back only on success, since a failure may leave them ahead.
            totals = cached.totals
            cached.totals = None
            session = await self._store.get(session_id)
            goal = session.finished
            while session.episodes_done < goal:
                if not totals or not session.first_row <= totals.episodes <= session.episodes_done:
                    totals = _SessionTotals(session.plan)
                    if session.first_row:
                        totals = restored(totals, await self._store.totals(session))
                if not await self._commit(totals, session):
                    totals = None
                session = await self._store.get(session_id)
            cached.totals = totals
            cached.used = time.monotonic()

    async def _sweep(self) -> None:
        for session_id in await self._store.sweep():
            try:
                await self._grade(session_id)
            except ScrimmageError as error:
                if error.status != 404:
                    raise
        cutoff = time.monotonic() - KEEP_JUDGE_SECONDS
        self._cache = {key: cached for key, cached in self._cache.items() if cached.used > cutoff}
        await asyncio.sleep(SWEEP_SECONDS)

    async def _commit(self, totals: _SessionTotals, session: SessionRecord) -> bool:
        async for episodes in self._log.episodes(
            session.id, totals.episodes, session.episodes_done
        ):
            totals.add(episodes)
        # If another grader has committed since `session` was read, this commit is refused.
        if not (steps := await self._store.ungraded(session.id)):
            return False
        with self._node.meters.timing("grader.grade"):
            graded, summary = await asyncio.to_thread(totals.grade, steps)
        trim = None
        kept = settings().session_rows
        if graded.stop - session.first_row > 2 * kept:  # Trimming is rare, since totals are large.
            trim = Trim(graded.stop - kept, snapshot(totals))
        if committed := await self._store.commit_grades(session.id, steps, graded, summary, trim):
            self._node.meters.count("grader.episodes", graded.stop - graded.start)
        return committed


def _episodes(plan: SessionPlan, parts: list[FinishedEpisodes], start: int) -> Episodes:
    def joined(name: str) -> Any:
        return np.concatenate([getattr(part, name) for part in parts])

    # Parts may come from different workers, and each worker numbers its reasons differently.
    texts = np.array([text for part in parts for text in part.reasons])
    firsts = np.cumsum([0, *(len(part.reasons) for part in parts[:-1])])
    places = joined("reason") + firsts.repeat([len(part.seed) for part in parts])
    reasons, codes = np.unique(texts[places], return_inverse=True)

    lineup = joined("lineup")
    nothing = np.zeros((*lineup.shape, len(Count)), np.int64)
    counts = [nothing[: len(p.seed)] if p.counts is None else p.counts for p in parts]
    sides = np.array(plan.player_sides, np.int8)[lineup.argmin(axis=1)]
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
        counts=by_position(np.concatenate(counts), sides),
        warnings=sorted({text for part in parts for text, about in part.warnings.items() if about}),
    )
