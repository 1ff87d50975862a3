"""With this folder on PYTHONPATH, every worker reaches Redis through redis-py and hiredis.

This is redis-py at its fastest: one bare connection, with no pool, retries, timeouts or reply
callbacks. Commands are pipelined, and those of one turn of the event loop share a write.
"""

import asyncio
from collections import deque
from typing import Any

from redis._parsers import _AsyncHiredisParser
from redis.asyncio import UnixDomainSocketConnection
from redis.exceptions import NoScriptError, ResponseError

from scrimmage.shared.runtime import connection


class RedisPyProtocol:
    broken = False
    receive: Any = None

    def __init__(self, address: connection.Address) -> None:
        self._redis = UnixDomainSocketConnection(
            path=str(address).removeprefix("unix://"),
            protocol=2,
            socket_timeout=None,
            parser_class=_AsyncHiredisParser,
        )
        self._unsent: list[bytes] = []
        self._pending: deque[asyncio.Future[Any]] = deque()
        self._has_unsent = asyncio.Event()
        self._tasks = [asyncio.create_task(self._write())]

    def call(self, command: connection.Command, seconds: float, hold: bool) -> asyncio.Future[Any]:
        self._unsent += self._redis.pack_command(*command)
        self._pending.append(reply := asyncio.get_running_loop().create_future())
        self._has_unsent.set()
        return reply

    def fail(self, cause: object) -> None:
        for task in self._tasks:
            task.cancel()

    async def _write(self) -> None:
        await self._redis.connect()
        self._tasks.append(asyncio.create_task(self._read()))
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent, []
            await self._redis.send_packed_command(unsent, check_health=False)

    async def _read(self) -> None:
        while True:
            try:
                outcome = await self._redis.read_response()
            except NoScriptError:
                outcome = ResponseError("NOSCRIPT")
            except ResponseError as error:
                outcome = error
            if self.receive and isinstance(outcome, list) and outcome[0] == b"message":
                self.receive(outcome[2])
            elif not (reply := self._pending.popleft()).done():
                is_error = isinstance(outcome, ResponseError)
                (reply.set_exception if is_error else reply.set_result)(outcome)


assert hasattr(connection, "_Protocol")
connection._Protocol = RedisPyProtocol  # type: ignore[assignment, misc]
