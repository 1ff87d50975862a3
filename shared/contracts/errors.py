"""The one error type that crosses services and reaches users."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self


class ScrimmageError(Exception):
    """A failure with a stable `code`, a `message` that names cause and cure, and an HTTP status.

    `option` is the field of the request that would cure it, if there is one.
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

    def reworded(self, message: str) -> Self:
        return type(self)(self.code, message, self.status, self.option)


class Unavailable(ScrimmageError):
    """Redis or a worker is out of reach. The same request may succeed later."""

    def __init__(
        self, code: str, message: str, status: int = 503, option: str | None = None
    ) -> None:
        super().__init__(code, message, status, option)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    near = [repr(by_folded[match]) for match in get_close_matches(name.casefold(), by_folded)]
    return f" Did you mean {' or '.join(near)}?" if near else ""
