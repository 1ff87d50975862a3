"""The one error type that crosses services and reaches users."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class ScrimmageError(Exception):
    """A failure with a stable `code`, a `message` that names cause and cure, and an HTTP status."""

    def __init__(self, code: str, message: str, status: int = 400) -> None:
        super().__init__(code, message, status)
        self.code = code
        self.message = message
        self.status = status

    def __str__(self) -> str:
        return self.message

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message}


class Unavailable(ScrimmageError):
    """Redis or a worker is out of reach. The same request may succeed later."""

    def __init__(self, code: str, message: str, status: int = 503) -> None:
        super().__init__(code, message, status)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = [repr(by_folded[match]) for match in get_close_matches(name.casefold(), by_folded)]
    return f" Did you mean {' or '.join(near)}?" if near else ""
