"""A change is acknowledged only once it is on the store's disk."""

from aiohttp import web
from aiohttp.typedefs import Middleware

from scrimmage.services.gateway.bodies import Handler
from scrimmage.shared.store.disk import StoreDisk

NEVER_WAIT = ("/v1/sessions", "/v1/folders", "/v1/exploits")
"""Live play does not wait for the disk, and the other two routes store nothing."""


def flush_before_reply(disk: StoreDisk) -> Middleware:
    @web.middleware
    async def flush(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await handler(request)
        is_change = request.method not in ("GET", "HEAD") and request.path.startswith("/v1/")
        if is_change and not request.path.startswith(NEVER_WAIT):
            await disk.flush()
        return response

    return flush
