"""Sessions as the API has them. A `TimeStep` is a dict, with numpy arrays where JSON has lists."""

import asyncio
import json
import secrets
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from scrimmage.client.http import Http
from scrimmage.client.live.transport import (
    AsyncTransport,
    BlockingTransport,
    Sequencer,
    allowing_no_episode,
)
from scrimmage.client.loop import BackgroundLoop
from scrimmage.client.results import Rows, SessionResult
from scrimmage.client.uploads import Uploads, split_options
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.live_steps import TimeStep, Verb
from scrimmage.shared.contracts.messages.sessions import SessionDocument
from scrimmage.shared.contracts.results.runs import EpisodeRow

CLOSING_SECONDS = 3


class AsyncSession:
    """Made by `AsyncClient.session`. It takes one request at a time.

    A request is sent again after a lost connection, gateway or worker, and is applied once. One
    that is cancelled may still be applied, and `state` then shows what came of it.
    """

    def __init__(self, pool: "SessionPool", document: Mapping[str, Any]) -> None:
        self.document = SessionDocument.of(document)
        """The session as it was opened, with its spaces."""
        self.id: str = document["id"]
        self._pool = pool
        self._http = pool.http
        self._path = f"/v1/sessions/{self.id}"
        self._sequencer = Sequencer(self._http.url, document["seq"])
        self._transport = AsyncTransport(self._http, f"{self._path}/socket")
        self._closing = asyncio.Lock()
        self._on_close = ExitStack()
        self._last: SessionResult | None = None
        pool.open.add(self)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def reset(
        self, seed: Any = None, *, mask: Any = None, render: Sequence[str] = ()
    ) -> TimeStep:
        """Begin an episode, or with `num_envs` one in each environment that `mask` picks."""
        return await self._request(
            Verb.RESET, render, seed=wire.jsonable(seed), mask=wire.jsonable(mask)
        )

    async def step(self, action: Any, *, render: Sequence[str] = ()) -> TimeStep:
        """Act, and wait for your next turn. `render` lists any of `text`, `state` and `image`."""
        return await self._request(Verb.STEP, render, action=action)

    async def state(self, *, render: Sequence[str] = ()) -> TimeStep:
        """The last time step again."""
        return await self._request(Verb.STATE, render)

    async def fork(self) -> "AsyncSession":
        """An independent copy, in the same state."""
        return await self._pool.post(f"{self._path}/fork", {})

    async def get(self) -> SessionResult:
        """The session, with the grades of its finished episodes."""
        return self._last or SessionResult.of(await self._http.request("GET", self._path))

    async def episodes(self, start: int = 0, limit: int | None = None) -> Rows:
        """Its finished episodes, a row each, with the client as player 0."""
        params = {"start": start, "limit": limit}
        async with self._http.open("GET", f"{self._path}/episodes", params) as response:
            return Rows([EpisodeRow.of(json.loads(line)) async for line in response.content])

    async def disconnect(self) -> None:
        """Give up its connection while it is idle. The next request makes a new one."""
        await self._transport.close()

    async def close(self) -> SessionResult | None:
        """Close it. Returns its last grades, or None if it had expired."""
        # It stays in the pool until it is closed, so that a closing client waits for that.
        async with self._closing:
            if self not in self._pool.open:
                return self._last
            try:
                self._sequencer.closed = True
                self._on_close.close()
                await self._transport.close()
                last = await self._http.request("DELETE", self._path)
                self._last = last and SessionResult.of(last)
            except ScrimmageError as error:
                if error.status != 404:
                    raise
            finally:
                self._pool.open.remove(self)
        return self._last

    async def _request(self, verb: Verb, render: Sequence[str], **fields: Any) -> TimeStep:
        if self._sequencer.needs_state(verb):
            with allowing_no_episode():
                await self.state()
        with self._sequencer.exchange(verb, render, **fields) as exchange:
            await self._transport.complete(exchange)
        return exchange.time_step


class Session:
    """Made by `Client.session`: an AsyncSession's methods, as blocking calls.

    With a `timeout`, a request raises TimeoutError after that many seconds. Like one that Ctrl-C
    interrupts, it may still be applied, and `state` then shows what came of it.
    """

    def __init__(self, session: AsyncSession, loop: BackgroundLoop) -> None:
        self._session = session
        self._loop = loop
        self._sequencer = session._sequencer
        self._transport = BlockingTransport(session._http, f"{session._path}/socket")
        session._on_close.callback(self._transport.close)
        self.id = session.id
        self.document = session.document

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def reset(
        self,
        seed: Any = None,
        *,
        mask: Any = None,
        render: Sequence[str] = (),
        timeout: float | None = None,
    ) -> TimeStep:
        seed = wire.jsonable(seed)
        mask = wire.jsonable(mask)
        return self._request(Verb.RESET, render, timeout, seed=seed, mask=mask)

    def step(
        self, action: Any, *, render: Sequence[str] = (), timeout: float | None = None
    ) -> TimeStep:
        return self._request(Verb.STEP, render, timeout, action=action)

    def state(self, *, render: Sequence[str] = (), timeout: float | None = None) -> TimeStep:
        return self._request(Verb.STATE, render, timeout)

    def fork(self) -> "Session":
        return Session(self._loop.run(self._session.fork()), self._loop)

    def get(self) -> SessionResult:
        return self._session._last or self._loop.run(self._session.get())

    def episodes(self, start: int = 0, limit: int | None = None) -> Rows:
        return self._loop.run(self._session.episodes(start, limit))

    def disconnect(self) -> None:
        self._transport.close()

    def close(self) -> SessionResult | None:
        return self._session._last if self._loop.closed else self._loop.run(self._session.close())

    def close_when_dropped(self) -> Self:
        """Close it once nothing refers to it, because tree searches never close their copies."""
        weakref.finalize(self, _close_soon, self._session, self._loop).atexit = False
        return self

    def _request(
        self, verb: Verb, render: Sequence[str], timeout: float | None, **fields: Any
    ) -> TimeStep:
        if self._sequencer.needs_state(verb):
            with allowing_no_episode():
                self.state(timeout=timeout)
        with self._sequencer.exchange(verb, render, **fields) as exchange:
            self._transport.complete(exchange, timeout)
        return exchange.time_step


def _close_soon(session: AsyncSession, loop: BackgroundLoop) -> None:
    # A finalizer may run in any thread, the loop's too, so it must not wait.
    with suppress(ScrimmageError, RuntimeError):
        loop.start(session.close())


class SessionPool:
    """One client's open sessions."""

    def __init__(self, http: Http, uploads: Uploads) -> None:
        self.http = http
        self.uploads = uploads
        self.open: set[AsyncSession] = set()

    async def create(self, env: str, options: dict[str, Any]) -> AsyncSession:
        fields, reading = split_options(options)
        if "opponents" in fields:
            fields["opponents"] = await self.uploads.entrants(fields["opponents"], reading)
        if "opponent" in fields:
            (fields["opponent"],) = await self.uploads.entrants([fields["opponent"]], reading)
        return await self.post("/v1/sessions", {"env": env, **fields})

    async def post(self, path: str, body: dict[str, Any]) -> AsyncSession:
        headers = {"Idempotency-Key": secrets.token_hex()}
        document = await self.http.request("POST", path, json=body, headers=headers)
        return AsyncSession(self, document)

    async def close(self) -> None:
        """Close them all. Any that cannot be closed now will expire on the server."""
        closing = asyncio.gather(*(s.close() for s in list(self.open)), return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(closing, CLOSING_SECONDS)
