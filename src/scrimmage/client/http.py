"""The gateway's HTTP API: requests, errors, and event streams that resume."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
from yarl import URL

from scrimmage.client.encoding import encode
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.requests.runs import PLUGINS_HEADER

RECONNECT_SECONDS = 60.0
"""How long to keep trying a gateway that has answered before, and may be restarting."""
SILENCE_SECONDS = 30
"""An event stream is never silent this long, unless its connection is dead."""
STORE_RETRIES = 2
"""Enough to get past a lost reply, and few enough that a store that is down is reported at once."""


class Event(NamedTuple):
    id: str
    kind: str
    data: Any


class Http:
    def __init__(self, url: str, token: str | None = None, plugins: Sequence[str] = ()) -> None:
        try:
            self.url = URL(url if "://" in url else f"http://{url}")
            if self.url.scheme not in ("http", "https") or not self.url.host:
                raise ValueError
        except ValueError:
            message = f"{url!r} is not a gateway's URL, such as http://127.0.0.1:7860."
            raise ScrimmageError("bad_url", message) from None
        if (
            self.url.user or self.url.password
        ):  # The form of a token for clients that take only a URL.
            token = self.url.password or token
            self.url = self.url.with_user(None)
        if linked := self.url.query.get("access_token"):  # The link that a gateway prints.
            token = linked
            self.url = self.url.with_query(None).with_fragment(None)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.session = aiohttp.ClientSession(
            headers=headers | ({PLUGINS_HEADER: ",".join(plugins)} if plugins else {}),
            timeout=aiohttp.ClientTimeout(sock_connect=5),
            connector=aiohttp.TCPConnector(limit=0),
            read_bufsize=2**24,  # Also bounds an event, and a ranking's summary is a long one.
        )
        self._has_answered = False

    def address(self, path: str) -> URL:
        return URL(str(self.url).rstrip("/") + path, encoded=True)

    @asynccontextmanager
    async def open(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response. Raises the gateway's error as a ScrimmageError."""
        given = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            address = self.address(path).with_query(given)
            async with self.session.request(method, address, **options) as response:
                if response.status >= 400:
                    raise await _error_of(response)
                self._has_answered = True
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            message = (
                f"The gateway at {self.url} is out of reach ({error}). "
                "Check the URL, or start one with `scrimmage up`."
            )
            raise Unavailable("gateway_unreachable", message) from None

    async def request(
        self, method: str, path: str, params: Mapping[str, Any] | None = None, **options: Any
    ) -> Any:
        """The JSON reply to a request, which is sent again if the gateway is restarting.

        So the request must be idempotent, or carry an Idempotency-Key.
        """
        if "json" in options:
            options["data"] = encode(options.pop("json"))
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        began = time.monotonic()
        failures = 0
        while True:
            try:
                async with self.open(method, path, params, **options) as response:
                    return None if response.status == 204 else await _json_of(response)
            except Unavailable as error:
                failures += 1
                if error.code == "gateway_unreachable":
                    await self._pause(error, began)
                elif error.code != "redis_unreachable" or failures > STORE_RETRIES:
                    raise
            except ScrimmageError as error:
                if failures and method == "DELETE" and error.status == 404:
                    return None  # The attempt whose reply was lost had got through.
                raise

    async def events(
        self, path: str, params: Mapping[str, Any], last_id: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """Server-sent events up to `end`, resumed after any break."""
        timeout = aiohttp.ClientTimeout(sock_connect=5, sock_read=SILENCE_SECONDS)
        heard = time.monotonic()
        while True:
            headers = {"Last-Event-ID": last_id} if last_id else {}
            try:
                async with self.open(
                    "GET", path, params, headers=headers, timeout=timeout
                ) as reply:
                    async for event in _events_of(reply):
                        heard = time.monotonic()
                        if event:
                            last_id = event.id
                            yield event
                            if event.kind == "end":
                                return
                    if reply.status == 204:
                        return
                raise Unavailable("stream_ended", "The gateway keeps ending the result stream.")
            except Unavailable as error:
                await self._pause(error, heard)

    async def _pause(self, error: Unavailable, since: float) -> None:
        if not self._has_answered or time.monotonic() - since > RECONNECT_SECONDS:
            raise error
        await asyncio.sleep(0.25)


def segment(name: str) -> str:
    """A user's text as one segment of a path."""
    return quote(name, safe="", errors="replace").replace(".", "%2E")


async def _events_of(response: aiohttp.ClientResponse) -> AsyncIterator[Event | None]:
    """Each whole event, and None for each comment that keeps the stream alive."""
    fields: dict[str, str] = {}
    async for line in response.content:
        if line != b"\n":
            name, _, value = line.decode(errors="replace").rstrip("\n").partition(": ")
            fields[name] = value
            continue
        yield (
            Event(fields["id"], fields["event"], json.loads(fields["data"]))
            if "id" in fields
            else None
        )
        fields = {}


async def _json_of(response: aiohttp.ClientResponse) -> Any:
    try:
        return json.loads(await response.read())
    except ValueError:
        raise _not_a_gateway(response) from None


async def _error_of(response: aiohttp.ClientResponse) -> ScrimmageError:
    try:
        error = json.loads(await response.read())["error"]
        kind = Unavailable if response.status == 503 else ScrimmageError
        return kind(error["code"], error["message"], response.status, error.get("option"))
    except (ValueError, LookupError, TypeError):
        return _not_a_gateway(response)


def _not_a_gateway(response: aiohttp.ClientResponse) -> ScrimmageError:
    message = f"{response.url.origin()} answered {response.status}, and not as a gateway would."
    if response.status in (502, 503, 504):  # A proxy in front of a gateway that is away.
        return Unavailable("gateway_unreachable", message)
    return ScrimmageError("not_a_gateway", message)
