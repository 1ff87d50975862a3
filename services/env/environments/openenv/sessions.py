"""The sessions that one batch holds open on an OpenEnv server.

Workers do not coordinate. Each opens sessions until the server says that it is full, and tries
again later. None waits for a session while it has an episode to play, and none keeps a session
that it does not use, so a server with a single session cannot deadlock them.
"""

import threading
import time

from scrimmage.services.env.environments.openenv.client import (
    ServerSession,
    SocketLost,
    open_session,
)
from scrimmage.services.env.environments.openenv.servers import EnvServer

RETRY_SECONDS = 0.1
"""How often a batch that has no session asks a full server for one."""
GROWTH_SECONDS = 1.0
"""How often a batch that has some asks for more."""
SPARE_SECONDS = 0.2
"""How long a session is kept for a next episode."""
TURN_SECONDS = 10.0
"""A session that is this old is closed after its episode. The batch then waits for longer than
`RETRY_SECONDS`, so that another job can get a turn on a full server."""
OPENING_SHARE = 0.05
"""Where sessions are slow to open, turns are longer, so that opening takes this share of them."""
RESTART_SECONDS = 30.0
"""How long a server that has answered may be down, as during a restart, before the job fails."""


class ServerSessionPool:
    def __init__(self, server: EnvServer, reply_seconds: float) -> None:
        self._server = server
        self._reply_seconds = reply_seconds
        self._opened_at: dict[ServerSession, float] = {}
        """Every open session, whether it is in use or spare."""
        self._spare: dict[ServerSession, float] = {}
        """When each session without an episode is to be closed."""
        self._lock = threading.Lock()
        self._is_closing_spares = False
        self._next_attempt = 0.0
        self._has_answered = False
        self._opening_seconds = 0.0
        """How long the last session took to open."""
        self._down_since: float | None = None

    def __len__(self) -> int:
        return len(self._opened_at)

    def take(self) -> ServerSession | None:
        """A session, or None if there is none to be had now."""
        with self._lock:
            if self._spare:
                return self._spare.popitem()[0]
        if time.monotonic() < self._next_attempt:
            return None
        began = time.monotonic()
        session = self._open()
        if session:
            self._opened_at[session] = time.monotonic()
            self._opening_seconds = time.monotonic() - began
        else:
            self._next_attempt = time.monotonic() + (GROWTH_SECONDS if self else RETRY_SECONDS)
        return session

    def wait_for(self, seconds: float) -> ServerSession:
        deadline = time.monotonic() + seconds
        while not (session := self.take()):
            if time.monotonic() > deadline:
                raise self._server.failure(f"has had no free session for {seconds:g} s.")
            time.sleep(RETRY_SECONDS / 2)
        return session

    def give_back(self, session: ServerSession) -> None:
        """Keep a session whose episode has ended, in case another episode follows at once."""
        turn = max(TURN_SECONDS, len(self) * self._opening_seconds / OPENING_SHARE)
        if time.monotonic() - self._opened_at[session] > turn:
            self.discard(session)
            self._next_attempt = time.monotonic() + 2 * RETRY_SECONDS
            return
        with self._lock:
            self._spare[session] = time.monotonic() + SPARE_SECONDS
            if not self._is_closing_spares:
                self._is_closing_spares = True
                threading.Thread(target=self._close_spares, daemon=True).start()

    def discard(self, session: ServerSession) -> None:
        session.close()
        self._opened_at.pop(session, None)
        self._next_attempt = 0.0

    def close(self) -> None:
        sessions = list(self._opened_at)
        for session in sessions:  # The server closes them all at the same time.
            session.send("close")
        for session in sessions:
            self.discard(session)

    def _close_spares(self) -> None:
        """Close unused sessions. A thread does this, since nothing calls an idle batch."""
        has_more = True
        while has_more:
            time.sleep(SPARE_SECONDS / 2)
            with self._lock:
                due = [each for each, when in self._spare.items() if when < time.monotonic()]
                for session in due:
                    del self._spare[session]
                has_more = self._is_closing_spares = bool(self._spare)
            for session in due:
                self.discard(session)

    def _open(self) -> ServerSession | None:
        try:
            session = open_session(self._server, self._reply_seconds)
        except SocketLost as lost:
            self._down_since = self._down_since or time.monotonic()
            if self._has_answered and time.monotonic() - self._down_since < RESTART_SECONDS:
                return None
            raise self._server.failure(f"gives no session: {lost}.") from None
        self._has_answered = True
        self._down_since = None
        return session
