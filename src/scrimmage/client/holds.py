"""Keeps `policies prune` away from the policies that a watch or a trainer uses between its jobs."""

import asyncio
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Self

from scrimmage.client.http import Http
from scrimmage.client.uploads import Uploads, as_list
from scrimmage.shared.contracts.errors import ScrimmageError

HOLD_SECONDS = 3600
"""How long a process that was killed still holds its policies."""
RENEW_SECONDS = 300
RELEASE_TIMEOUT_SECONDS = 2


class HeldUploads(Uploads):
    """Uploads whose entrants are held until the `async with` block ends."""

    def __init__(self, http: Http) -> None:
        super().__init__(http)
        self._holder = secrets.token_hex(8)
        self._held: set[str] = set()
        self._renewal: asyncio.Handle | asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        self._renew_later()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._renewal:
            self._renewal.cancel()
        with suppress(ScrimmageError, TimeoutError):
            await asyncio.wait_for(self._hold(self._held, 0), RELEASE_TIMEOUT_SECONDS)

    async def entrant(self, policy: Any, options: Mapping[str, Any]) -> Any:
        entrant = await super().entrant(policy, options)
        named = as_list(entrant["policy"] if isinstance(entrant, dict) else entrant)
        await self._hold(named, HOLD_SECONDS)
        self._held.update(named)
        return entrant

    def _renew_later(self) -> None:
        """Schedule the next renewal. A timer, unlike a task, lets a client close during a watch."""

        def begin() -> None:
            self._renewal = asyncio.create_task(self._renew())

        self._renewal = asyncio.get_running_loop().call_later(RENEW_SECONDS, begin)

    async def _renew(self) -> None:
        with suppress(ScrimmageError):
            await self._hold(self._held, HOLD_SECONDS)
        self._renew_later()

    async def _hold(self, policies: Iterable[str], seconds: int) -> None:
        body = {"holder": self._holder, "policies": list(policies), "seconds": seconds}
        if body["policies"]:
            await self._http.request("POST", "/v1/policies/hold", json=body)
