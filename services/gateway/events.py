"""A job's results as server-sent events.

An event's id is `EPISODES-KIND`: how many episodes precede it, then 0 for `episodes`, 1 for
`summary` and 2 for `end`. Each subscriber reads the store at its own pace, so a slow one needs
no buffer and delays no other.
"""

import re
import resource
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from contextlib import aclosing
from typing import Any

from aiohttp import web

from scrimmage.services.gateway.bodies import to_json
from scrimmage.services.gateway.context import Context, context, listed_in
from scrimmage.services.gateway.presentation import rows
from scrimmage.services.gateway.presentation.reports import ReportQuery
from scrimmage.services.gateway.presentation.waiting import job_document
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import wait_or_timeout
from scrimmage.shared.store.jobs.records import Job

KINDS = ("episodes", "summary", "end")
EVENT_EPISODES = 1024
"""The most in one event, which keeps it well under the line limits of common clients."""
KEEP_ALIVE_SECONDS = 5

EventId = tuple[int, int]


async def stream(
    request: web.Request, job: Job, kinds: Collection[str], wanted: ReportQuery
) -> web.StreamResponse:
    gateway = context(request)
    seen = _last_event_id(request)
    if job.finished and seen >= (job.episodes_done, 2):
        return web.Response(status=204)  # This tells a browser not to reconnect.
    if len(gateway.subscribers) >= (limit := _most_subscribers()):
        message = f"This gateway has {limit} subscribers, which is the limit. Poll, or try later."
        raise ScrimmageError("too_many_subscribers", message, 429)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers | {"Content-Type": "text/event-stream"})
    with listed_in(gateway.subscribers):
        await response.prepare(request)
        async with aclosing(_Subscriber(gateway, job, kinds, seen, wanted).events()) as events:
            async for text in events:
                await response.write(text.encode())
    return response


def _most_subscribers() -> int:
    """How many event streams may be open. Each takes up to two of the process's descriptors."""
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(settings().max_subscribers, descriptors * 2 // 5 if descriptors > 0 else 2**62)


class _Subscriber:
    def __init__(
        self, gateway: Context, job: Job, kinds: Collection[str], seen: EventId, wanted: ReportQuery
    ) -> None:
        self._gateway = gateway
        self._job = job
        self._kinds = kinds
        self._seen = seen
        self._wanted = wanted
        self._sent_state: tuple[str, str | None] | None = None

    async def events(self) -> AsyncGenerator[str, None]:
        with self._gateway.notifier.listen(self._job.id) as changed:
            wrote = time.monotonic()
            while True:
                try:
                    async for text in self._new_events():
                        wrote = time.monotonic()
                        yield text
                    if self._job.finished:
                        return
                except Unavailable:
                    pass
                # Only a write shows that a client has gone.
                if time.monotonic() - wrote > KEEP_ALIVE_SECONDS:
                    wrote = time.monotonic()
                    yield ": waiting\n\n"
                await wait_or_timeout(changed, 1)

    async def _new_events(self) -> AsyncIterator[str]:
        job = await self._gateway.jobs.find(self._job.id) or self._job.deleted()
        if "episodes" in self._kinds and job.plan:
            async for shard in self._gateway.results.episodes(
                job.id, self._seen[0], job.episodes_done
            ):
                for start in range(max(self._seen[0], shard.start), shard.stop, EVENT_EPISODES):
                    stop = min(start + EVENT_EPISODES, shard.stop)
                    yield self._event(stop, "episodes", rows.columns(shard, job.plan, start, stop))
        if "summary" not in self._kinds and not job.finished:
            self._job = job  # A large ranking's document is costly to build at every commit.
            return
        document = job_document(self._gateway.node, job)
        state = (job.status, document["waiting_for"])
        is_new = (job.episodes_done, 1) > self._seen
        has_changed = (
            job.episodes_done == self._seen[0] and state != self._sent_state and not job.finished
        )
        if "summary" in self._kinds and (is_new or has_changed):
            yield self._event(job.episodes_done, "summary", self._wanted.applied_to(document))
        if "end" in self._kinds and job.finished:
            yield self._event(job.episodes_done, "end", self._wanted.applied_to(document))
        self._job = job
        self._sent_state = state

    def _event(self, episodes: int, kind: str, data: Any) -> str:
        self._seen = (episodes, KINDS.index(kind))
        return f"id: {episodes}-{self._seen[1]}\nevent: {kind}\ndata: {to_json(data)}\n\n"


def _last_event_id(request: web.Request) -> EventId:
    text = request.headers.get("Last-Event-ID") or "0-0"
    if not (match := re.fullmatch(r"([0-9]{1,18})(?:-([012]))?", text)):
        raise ScrimmageError("invalid_request", f"Last-Event-ID {text!r} is not an event's id.")
    return int(match[1]), int(match[2] or 0)
