"""Sessions as the API has them. Positions are dicts, with numpy arrays where JSON has lists."""

import asyncio
import itertools
import json
import secrets
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from scrimmage.client.http import RECONNECT_SECONDS, Http
from scrimmage.client.loop import BackgroundLoop
from scrimmage.client.results import Document, Rows, Run
from scrimmage.client.uploads import Uploads, split_options
from scrimmage.live.transport import AsyncTransport, BlockingTransport, Transport, at_once
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable

Position = dict[str, Any]
CLOSING_SECONDS = 3


class AsyncSession:
    """Made by `AsyncClient.session`. It takes one request at a time.

    A request is sent again after a lost connection, gateway or worker, and is applied once. One
    that is cancelled may still be applied, and `state` then shows what came of it.
    """

    def __init__(self, lobby: "SessionPool", document: Mapping[str, Any], blocking: bool) -> None:
        self.document = Document(document)
        """The session as it was opened, with its spaces."""
        self.id: str = document["id"]
        self._lobby, self._http, self._blocking = lobby, lobby.http, blocking
        self._path = f"/v1/sessions/{self.id}"
        kind: Callable[[Http, str], Transport] = BlockingTransport if blocking else AsyncTransport
        self._line = kind(self._http, f"{self._path}/socket")
        self._numbers = itertools.count()
        self._seq: int | None = document["seq"]
        """None after a request whose fate is unknown."""
        self._busy = False
        self._last: Run | None = None
        lobby.open.add(self)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def reset(
        self, seed: Any = None, *, mask: Any = None, render: Sequence[str] = ()
    ) -> Position:
        """Begin an episode, or with `num_envs` one in each environment that `mask` picks."""
        fields = {"seed": wire.jsonable(seed), "mask": wire.jsonable(mask)}
        return await self._change("reset", fields, render)

    async def step(self, action: Any, *, render: Sequence[str] = ()) -> Position:
        """Act, and wait for your next turn. `render` lists any of `text`, `state` and `image`."""
        return await self._change("step", {"action": action}, render)

    async def state(self, *, render: Sequence[str] = ()) -> Position:
        """The last position again."""
        return await self._ask({"verb": "state", "render": list(render)})

    async def fork(self) -> "AsyncSession":
        """An independent copy, at the same position."""
        return await self._lobby.post(f"{self._path}/fork", {}, self._blocking)

    async def get(self) -> Run:
        """The session, with the grades of its finished episodes."""
        return self._last or Run(await self._http.request("GET", self._path))

    async def episodes(self, start: int = 0, limit: int | None = None) -> Rows:
        """Its finished episodes, a row each, with the client as player 0."""
        params = {"start": start, "limit": limit}
        async with self._http.open("GET", f"{self._path}/episodes", params) as response:
            return Rows([Document(json.loads(line)) async for line in response.content])

    async def disconnect(self) -> None:
        """Give up its connection while it is idle. The next request makes a new one."""
        await self._line.close()

    async def close(self) -> Run | None:
        """Close it. Returns its last grades, or None if it had expired."""
        if self in self._lobby.open:
            self._lobby.open.remove(self)
            await self._line.close()
            try:
                last = await self._http.request("DELETE", self._path)
                self._last = last and Run(last)
            except ScrimmageError as error:
                if error.status != 404:
                    raise
        return self._last

    async def _change(self, verb: str, fields: dict[str, Any], render: Sequence[str]) -> Position:
        if self._seq is None:
            await self._catch_up()
        seq, self._seq = self._seq, None
        fields["verb"], fields["seq"] = verb, None if seq is None else seq + 1
        if render:
            fields["render"] = list(render)
        return await self._ask(fields, seq)

    async def _catch_up(self) -> None:
        try:
            await self.state()
        except ScrimmageError as error:
            if error.code != "needs_reset":
                raise

    async def _ask(self, fields: dict[str, Any], seq_before: int | None = None) -> Position:
        if self._busy or self not in self._lobby.open:
            cause = "has a request in progress. Await it" if self._busy else "is closed. Open one"
            raise ScrimmageError("session_unusable", f"This session {cause} first.", 409)
        self._busy, number = True, next(self._numbers)
        try:
            position = await self._exchange(number, _frame(fields | {"id": number}))
            self._seq = position["seq"]
            return position
        except ScrimmageError as error:
            if seq_before is not None and error.status < 500 and error.code != "wrong_seq":
                self._seq = seq_before
            raise
        finally:
            self._busy = False

    async def _exchange(self, number: int, frame: bytes) -> Position:
        failing_since = None
        while True:
            try:
                await self._line.send(frame)
                # Replies to requests that were given up on may still come.
                reply = wire.unpack(await self._line.receive())
                while reply["id"] not in (number, None):
                    reply = wire.unpack(await self._line.receive())
                if "position" in reply:
                    return reply["position"]
                if reply["error"]["status"] != 503:
                    raise ScrimmageError(**reply["error"])
                failure = Unavailable(**reply["error"])
            except ConnectionError as error:
                message = f"The gateway at {self._http.url} is out of reach ({error})."
                failure = Unavailable("gateway_unreachable", message)
            failing_since = failing_since or time.monotonic()
            if time.monotonic() - failing_since > RECONNECT_SECONDS:
                raise failure
            await self._line.pause(0.25)


class Session:
    """Made by `Client.session`: an AsyncSession's methods, each waited for.

    With a `timeout`, a request raises TimeoutError after that many seconds. Like one that Ctrl-C
    interrupts, it may still be applied, and `state` then shows what came of it.
    """

    def __init__(self, session: AsyncSession, loop: BackgroundLoop) -> None:
        assert isinstance(session._line, BlockingTransport)
        self._session, self._loop, self._line = session, loop, session._line
        self.id, self.document = session.id, session.document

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
    ) -> Position:
        self._line.timeout = timeout
        return at_once(self._session.reset(seed, mask=mask, render=render))

    def step(
        self, action: Any, *, render: Sequence[str] = (), timeout: float | None = None
    ) -> Position:
        self._line.timeout = timeout
        return at_once(self._session.step(action, render=render))

    def state(self, *, render: Sequence[str] = (), timeout: float | None = None) -> Position:
        self._line.timeout = timeout
        return at_once(self._session.state(render=render))

    def fork(self) -> "Session":
        return Session(self._loop.run(self._session.fork()), self._loop)

    def get(self) -> Run:
        return self._session._last or self._loop.run(self._session.get())

    def episodes(self, start: int = 0, limit: int | None = None) -> Rows:
        return self._loop.run(self._session.episodes(start, limit))

    def disconnect(self) -> None:
        at_once(self._session.disconnect())

    def close(self) -> Run | None:
        return self._session._last if self._loop.closed else self._loop.run(self._session.close())

    def close_when_dropped(self) -> Self:
        """Close it once nothing refers to it: a search that copies environments closes none."""
        weakref.finalize(self, _close_soon, self._session, self._loop).atexit = False
        return self


def _close_soon(session: AsyncSession, loop: BackgroundLoop) -> None:
    # A finalizer may run in any thread, the loop's too, so it must not wait.
    with suppress(ScrimmageError, RuntimeError):
        loop.start(session.close())


class SessionPool:
    """One client's open sessions."""

    def __init__(self, http: Http, uploads: Uploads) -> None:
        self.http, self._uploads = http, uploads
        self.open: set[AsyncSession] = set()

    async def create(self, env: str, options: dict[str, Any], blocking: bool) -> AsyncSession:
        fields, reading = split_options(options)
        if "opponents" in fields:
            fields["opponents"] = await self._uploads.entrants(fields["opponents"], reading)
        if "opponent" in fields:
            (fields["opponent"],) = await self._uploads.entrants([fields["opponent"]], reading)
        return await self.post("/v1/sessions", {"env": env, **fields}, blocking)

    async def post(self, path: str, body: dict[str, Any], blocking: bool) -> AsyncSession:
        headers = {"Idempotency-Key": secrets.token_hex()}
        document = await self.http.request("POST", path, json=body, headers=headers)
        return AsyncSession(self, document, blocking)

    async def close(self) -> None:
        """Any that cannot be closed now will expire."""
        closing = asyncio.gather(*(s.close() for s in list(self.open)), return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(closing, CLOSING_SECONDS)


def _frame(fields: dict[str, Any]) -> bytes:
    with suppress(TypeError, OverflowError, ValueError):
        return wire.pack(fields)
    action = fields.get("action")
    with suppress(TypeError, OverflowError, ValueError, AttributeError):
        return wire.pack(fields | {"action": action.tolist()})  # type: ignore[union-attr]
    message = (
        f"The request cannot be sent: it must hold only numbers and arrays, not {fields!r:.200}."
    )
    raise ScrimmageError("bad_action" if "action" in fields else "invalid_request", message, 422)
