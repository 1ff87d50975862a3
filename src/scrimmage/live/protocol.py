"""The client's half of a session's socket protocol. It does no I/O, so both transports share it."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from yarl import URL

from scrimmage.client.http import RECONNECT_SECONDS
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable

Position = dict[str, Any]


class Exchange:
    """One request, which is sent again until it has a reply."""

    def __init__(self, gateway: URL, fields: dict[str, Any]) -> None:
        self.frame = _frame(fields)
        self.position: Position = {}
        self._gateway, self._id = gateway, fields["id"]
        self._failing_since = 0.0

    def accept(self, frame: bytes) -> bool:
        """Whether `frame` is the reply. Replies to abandoned requests may still arrive."""
        reply = wire.unpack(frame)
        if reply["id"] not in (self._id, None):
            return False
        if error := reply.get("error"):
            raise (Unavailable if error["status"] == 503 else ScrimmageError)(**error)
        self.position = reply["position"]
        return True

    def retry_delay(self, error: Exception) -> float:
        """Seconds to wait before sending again. Raises once it has been failing for too long."""
        self._failing_since = self._failing_since or time.monotonic()
        if time.monotonic() - self._failing_since <= RECONNECT_SECONDS:
            return 0.25
        if isinstance(error, Unavailable):
            raise error
        message = f"The gateway at {self._gateway} is out of reach ({error})."
        raise Unavailable("gateway_unreachable", message) from None


class Sequencer:
    """Numbers a session's requests, so that one that is sent twice is applied once."""

    def __init__(self, gateway: URL, seq: int) -> None:
        self.closed = self._busy = False
        self._gateway, self._ids = gateway, itertools.count()
        self._seq: int | None = seq
        """None after a request that may or may not have been applied."""

    def needs_state(self, verb: str) -> bool:
        """Whether the session's `seq` must be read again before this request is made."""
        return verb != "state" and self._seq is None

    @contextmanager
    def exchange(self, verb: str, render: Sequence[str], **fields: Any) -> Iterator[Exchange]:
        if self._busy or self.closed:
            cause = "has a request in progress. Await it" if self._busy else "is closed. Open one"
            raise ScrimmageError("session_unusable", f"This session {cause} first.", 409)
        fields["verb"], fields["id"], seq = verb, next(self._ids), self._seq
        if render:
            fields["render"] = list(render)
        if verb != "state":
            fields["seq"], self._seq = None if seq is None else seq + 1, None
        self._busy = True
        try:
            yield (exchange := Exchange(self._gateway, fields))
            self._seq = exchange.position["seq"]
        except ScrimmageError as error:
            if error.status < 500 and error.code != "wrong_seq":
                self._seq = seq  # The request was refused, so nothing has changed.
            raise
        finally:
            self._busy = False


@contextmanager
def allowing_no_episode() -> Iterator[None]:
    try:
        yield
    except ScrimmageError as error:
        if error.code != "needs_reset":
            raise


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
