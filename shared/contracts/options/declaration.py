"""How an option is declared, and the limits that several share."""

from collections.abc import Sequence
from typing import Any, get_args

MAX_NAME = 4096
NAME: dict[str, Any] = {"min_length": 1, "max_length": MAX_NAME}
LABEL: dict[str, Any] = {"min_length": 1, "max_length": 200}
INT32: dict[str, Any] = {"lt": 2**31, "strict": True}
INT64: dict[str, Any] = {"lt": 2**63, "strict": True}


class Option:
    """What an option means, its default, and how it is written on the command line.

    `flags` is None if the flag is the option's own name, and empty if the option has no flag.
    `panel` is its heading in `--help`. `limits` are pydantic's, such as `ge` and `max_length`.
    """

    def __init__(
        self,
        description: str,
        default: Any = None,
        *,
        flags: Sequence[str] | None = None,
        metavar: str | None = None,
        panel: str | None = None,
        **limits: Any,
    ) -> None:
        self.description = description
        self.default = default
        self.flags = flags
        self.metavar = metavar
        self.panel = panel
        self.limits = limits


def declared(options: type) -> dict[str, tuple[Any, Option]]:
    """The type and the `Option` of each key of one of these TypedDicts."""
    return {name: get_args(hint) for name, hint in options.__annotations__.items()}
