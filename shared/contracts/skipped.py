"""Explains why a folder's files were skipped, once for each cause and not once for each file."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError, first_option
from scrimmage.shared.wording import listed

MOST_CAUSES = 10


class Cause(NamedTuple):
    names: list[str]
    reason: str
    """The reason for the first of them."""
    varies: bool
    """Whether the others' reasons have other names or numbers in them."""

    def text(self, most_names: int = 3) -> str:
        prose, gap, code = self.reason.partition("\n\n")
        example = f" (for {self.names[0]})" if self.varies else ""
        return f"{listed(self.names, most_names)}: {prose}{example}{gap}{code}"


def causes(skipped: Iterable[tuple[str, str]]) -> list[Cause]:
    """`skipped` pairs a name with a reason. Reasons that differ only in numbers are one cause."""
    grouped = defaultdict(list)
    for name, reason in skipped:
        # A loader to copy may follow the first paragraph, and must stay as it is.
        prose, gap, code = reason.partition("\n\n")
        prose = re.sub(rf"(?<!\S){re.escape(name)}(?![^\s.,:])", "it", prose)
        prose = prose.replace(f"Policy {name!r}", "It", 1)
        key = re.sub(r"(?<=^a duplicate of ).*|\d+", "", prose)
        grouped[key].append((name, prose + gap + code))
    return [
        Cause([name for name, _ in entries], entries[0][1], len({why for _, why in entries}) > 1)
        for entries in grouped.values()
    ]


def refusal(
    code: str, message: str, skipped: Iterable[tuple[str, str]], status: int = 422
) -> ScrimmageError:
    """The error for a job that has too few policies left, with the causes after `message`."""
    # The longest explanation comes last, so that a loader to copy ends the message.
    found = sorted(causes(skipped), key=lambda cause: -len(cause.reason))[:MOST_CAUSES]
    message += "".join(f"\n  {cause.text()}" for cause in reversed(found))
    return ScrimmageError(code, message, status, first_option(message))
