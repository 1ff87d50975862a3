"""Arguments come from clients, so none may name a file to open or a module to import."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError

_RESERVED = {"id", "render_mode", "disable_env_checker", "entry_point"}
_FILE_NAME = re.compile(r"(?<!pro)files?$|file_?names?$|paths?$")
_RISKY_NAME = re.compile(
    r"(?<!pro)file|path|folder|director|xml|urdf|module|import|entry_?point|class|command"
    r"|dirs?(_|$)|(^|_)(root|rom|url|uri|host|cls|cmd|exe|executable|binary|script|lib)s?(_|$)"
)
_RISKY_TEXT = re.compile(r"[/\\\0]|^[~.]\D|^\.$|\w[.:][A-Za-z_]")
_POSITION = re.compile(r"[pnbrqk1-9]+(/[pnbrqk1-9]+){3,}( [-\w]+)*", re.IGNORECASE)


def check_arguments(args: Mapping[str, Any]) -> None:
    """Refuse, at any depth, what is named like a file or a module, or looks like one."""
    for name, value in args.items():
        folded = name.casefold()
        if folded in _RESERVED:
            raise bad_arguments(f"{name!r} is set by Scrimmage. Leave it out.")
        texts = list(_texts(value))
        if name == "fen" and all(map(_POSITION.fullmatch, texts)):
            continue
        named = _FILE_NAME.search(folded) or (texts and _RISKY_NAME.search(folded))
        if named or any(map(_RISKY_TEXT.search, texts)):
            raise file_argument(name)


def unknown_task(env_id: str, task: str, tasks: Sequence[str]) -> ScrimmageError:
    offered = f"has the tasks {', '.join(tasks)}" if tasks else "has no tasks"
    return bad_arguments(f"{env_id} {offered}, so not {task!r}.")


def bad_arguments(message: str) -> ScrimmageError:
    return ScrimmageError("bad_env_args", f"Bad environment arguments: {message}")


def file_argument(name: str) -> ScrimmageError:
    return bad_arguments(
        f"{name!r} could name a file or a module, which a request may not choose. "
        "Set it in a plug-in, and start the workers with --plugin."
    )


def _texts(value: Any) -> Iterator[str]:
    """The strings in a value. A mapping in it is checked as arguments of its own."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        check_arguments(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
