"""All the sessions that are open."""

from collections.abc import AsyncIterator

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.store import keys
from scrimmage.shared.store.sessions.records import SessionRecord, SessionStore


async def open_sessions(redis: RedisClient) -> AsyncIterator[SessionRecord]:
    store = SessionStore(redis)
    for session_id in await redis.call("ZRANGE", keys.SESSIONS, 0, -1):
        try:
            yield await store.get(session_id.decode())
        except ScrimmageError as error:
            if error.code != "unknown_session":
                raise


async def count_sessions(redis: RedisClient) -> int:
    """How many sessions there are. An expired one counts until a grader has swept it."""
    return await redis.call("ZCARD", keys.SESSIONS)
