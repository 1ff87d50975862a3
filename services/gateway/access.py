"""Who may use the gateway: its own Unix user or whoever has its token, and no foreign web page."""

import asyncio
import base64
import hashlib
import hmac
import ipaddress
import os
import socket
from urllib.parse import urlsplit
from weakref import WeakSet

from aiohttp import web
from aiohttp.typedefs import Middleware

from scrimmage.services.gateway.bodies import Handler, reply
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.socket_owners import socket_owner
from scrimmage.shared.runtime.tokens import TOKEN_PARAMETER

OPEN_PATHS = ("/", "/health")
OPEN_FOLDER = "/static/"


def guard(token: str | None, serves_everyone: bool) -> Middleware:
    names = {name.strip().lower() for name in settings().allowed_hosts.split(",")} - {""}
    # One task serves all requests of a connection, so the caller is looked up only once.
    owners_connections: WeakSet[asyncio.Task[None]] = WeakSet()

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_open(request):
            _check_origin(request, names)
            if token is None:
                _check_host(request, names)
                if not serves_everyone and request.task not in owners_connections:
                    _check_user(request)
                    owners_connections.add(request.task)
            elif not hmac.compare_digest(_digest(_token_of(request)), _digest(token)):
                return _challenge()
        if TOKEN_PARAMETER in request.query:
            request = request.clone(rel_url=request.rel_url.without_query_params(TOKEN_PARAMETER))
        return await handler(request)

    return check


def _is_open(request: web.Request) -> bool:
    """Whether a request needs no token. The matched route decides, not the path's spelling."""
    resource = request.match_info.route.resource
    path = resource.canonical if resource else ""
    is_public = path in OPEN_PATHS or f"{path}/".startswith(OPEN_FOLDER)
    return is_public and request.method in ("GET", "HEAD")


def _check_user(request: web.Request) -> None:
    """Refuse other Unix users, even root, since a proxy run by root speaks for everyone."""
    caller = request.get_extra_info("peername")
    gateway = request.get_extra_info("sockname")
    if not (caller and gateway) or socket_owner(caller, gateway) != os.geteuid():
        message = (
            "This gateway serves only the Unix user who started it. To share it, or to reach it "
            "through a proxy, start it with SCRIMMAGE_TOKEN."
        )
        raise ScrimmageError("other_user", message, 403)


def _check_origin(request: web.Request, names: set[str]) -> None:
    """Refuse a request from another site's page. Only browsers send the headers that show it."""
    if (origin := request.headers.get("Origin")) is not None:
        authority = origin.partition("://")[2].lower()
        is_ours = authority == request.host.lower() or _host_name(authority) in names
    else:
        is_ours = request.headers.get("Sec-Fetch-Site") not in ("cross-site", "same-site")
    if not is_ours:
        message = (
            "Another site's page may not use this gateway. If that is a proxy of yours, "
            "add its name to SCRIMMAGE_ALLOWED_HOSTS."
        )
        raise ScrimmageError("foreign_origin", message, 403)


def _check_host(request: web.Request, names: set[str]) -> None:
    """Refuse an unknown host name, since another site could point its own DNS name at us."""
    name = _host_name(request.headers.get("Host", "localhost"))
    if name in names or "*" in names or name in ("localhost", socket.gethostname().lower()):
        return
    try:
        ipaddress.ip_address(name)
    except ValueError:
        message = (
            f"This gateway does not answer to the name {name!r:.100}. "
            "Add it to SCRIMMAGE_ALLOWED_HOSTS, or start the gateway with a token."
        )
        raise ScrimmageError("foreign_host", message, 403) from None


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _token_of(request: web.Request) -> str:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    if scheme.lower() == "basic":  # OpenEnv's clients take only a URL: http://user:TOKEN@host.
        try:
            return base64.b64decode(credentials).decode().partition(":")[2]
        except ValueError:
            return ""
    return request.query.get(TOKEN_PARAMETER, "") if request.method == "GET" else ""


def _digest(token: str) -> bytes:
    """A token's hash. All hashes are equally long, so comparing them reveals no token's length."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _challenge() -> web.Response:
    message = (
        "This gateway needs its token: pass `token=TOKEN`, set SCRIMMAGE_TOKEN, "
        "or send the header `Authorization: Bearer TOKEN`. "
        "A gateway that made its own token printed it in a link when it started."
    )
    error = ScrimmageError("unauthorized", message, 401, "token")
    response = reply({"error": error.to_json()}, error.status)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
