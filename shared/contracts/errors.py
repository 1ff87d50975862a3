"""The one error type that crosses services and reaches users."""

import logging
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

log = logging.getLogger(__name__)

OPTION = re.compile(r"`([a-z][a-z0-9_]*)=([^`\n]+)`")
"""How an error or a warning names an option: as a Python keyword, such as `openings=4`."""


class ScrimmageError(Exception):
    """A failure with a stable `code`, a `message` with the cause and the fix, and an HTTP status.

    `option` names the keyword, or the field of the request, that would fix it. The message then
    writes options in the form of `OPTION`, and the command line rewords them as flags.
    """

    def __init__(
        self, code: str, message: str, status: int = 400, option: str | None = None
    ) -> None:
        super().__init__(code, message, status, option)
        self.code = code
        self.message = message
        self.status = status
        self.option = option

    def __str__(self) -> str:
        return self.message

    def to_json(self) -> dict[str, Any]:
        option = {"option": self.option} if self.option else {}
        return {"code": self.code, "message": self.message, **option}

    def reworded(self, message: str) -> "ScrimmageError":
        """The same failure with another message. Subclasses have constructors of their own."""
        kind = Unavailable if isinstance(self, Unavailable) else ScrimmageError
        return kind(self.code, message, self.status, self.option)


class Unavailable(ScrimmageError):
    """Redis or a worker is out of reach. The same request may succeed later."""

    def __init__(
        self, code: str, message: str, status: int = 503, option: str | None = None
    ) -> None:
        super().__init__(code, message, status, option)


def explained(error: Exception) -> ScrimmageError:
    """`error` as users may see it. An unexpected one is logged with its traceback."""
    if isinstance(error, ScrimmageError):
        return error
    log.error("Unexpected failure", exc_info=error)
    if isinstance(error, MemoryError):
        message = f"A worker ran out of memory while it worked on this. {error!s:.300}"
        return ScrimmageError("out_of_memory", message.strip(), 500)
    message = f"A worker failed unexpectedly ({error!r:.300}). Its log has the traceback."
    return ScrimmageError("internal", message, 500)


def too_slow(what: str, seconds: float | None) -> ScrimmageError:
    message = f"{what} took more than {seconds:g} s. If it should, raise SCRIMMAGE_CALL_SECONDS."
    return ScrimmageError("too_slow", message, 504)


def first_option(message: str) -> str | None:
    """The name of the first option that `message` mentions."""
    found = OPTION.search(message)
    return found[1] if found else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = [repr(by_folded[match]) for match in get_close_matches(name.casefold(), by_folded)]
    return f" Did you mean {' or '.join(near)}?" if near else ""
