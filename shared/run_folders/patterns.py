"""Patterns of paths, such as `runs/{algo}/{env}/seed{seed}`. `*` stands for any part of a name."""

import os
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from pathlib import Path

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.wording import listed, natural

FIELDS = ("algo", "env", "seed", "step")
MAX_BLANKS = 6
_TOKEN = re.compile(r"(\{[^{}]*\}|\*)")
Match = tuple[Path, dict[str, str]]
"""A path, and the value that it gives each of the pattern's fields."""


class Pattern:
    def __init__(self, pattern: str | os.PathLike[str]) -> None:
        self.text = os.fspath(pattern).replace("{algorithm}", "{algo}")
        self.fields = {token[1:-1] for token in _TOKEN.findall(self.text) if token != "*"}
        if unknown := self.fields - {*FIELDS}:
            message = (
                f"A pattern's fields are {{algo}}, {{env}}, {{seed}} and {{step}}, not "
                f"{{{min(unknown)}}}. Write * for any other part of a name."
            )
            raise ScrimmageError("bad_pattern", message)
        # Each one multiplies the ways in which a name can be matched.
        if any(len(_TOKEN.findall(part)) > MAX_BLANKS for part in Path(self.text).parts):
            message = f"One name in a pattern has at most {MAX_BLANKS} fields and stars."
            raise ScrimmageError("bad_pattern", message)

    @property
    def fixed_folder(self) -> Path:
        """The folder before its first field or star."""
        parts = Path(self.text).expanduser().parts
        return Path(*takewhile(lambda part: not _TOKEN.search(part), parts))

    @property
    def ends_in_fixed_name(self) -> bool:
        return not _TOKEN.search(Path(self.text).name)

    def matches(self, keep: Callable[[list[Match]], list[Match]] = list) -> list[Match]:
        """The files and folders that match, or those of them that `keep` chooses. Never none."""
        parts = Path(self.text).expanduser().parts
        found: list[Match] = [(Path(), {})]
        for depth, part in enumerate(parts, 1):
            deeper = [match for path, fields in found for match in _children(path, fields, part)]
            if depth < len(parts):
                deeper = [match for match in deeper if match[0].is_dir()]
            else:
                deeper = keep(deeper)
            if not deeper:
                raise _no_match(self.text, part, [path for path, _ in found])
            found = deeper
        for _, fields in found:
            if "env" in fields:
                # RL Zoo names a folder after `ALE/Pong-v5` with a dash for the slash.
                fields["env"] = re.sub(r"^ALE[-_]", "ALE/", fields["env"])
        return found


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _children(folder: Path, fields: dict[str, str], part: str) -> Iterator[Match]:
    if not _TOKEN.search(part):
        yield from [(folder / part, fields)] if (folder / part).exists() else []
        return
    # A seed is first taken to be a number, so that `{algo}_{seed}` reads `ppo_lstm_1` rightly.
    expressions = [_expression(part, fields, seed) for seed in (r"\d+", ".+?")]
    for path in _entries(folder):
        if match := next(filter(None, (e.fullmatch(path.name) for e in expressions)), None):
            readable = {
                k: os.fsencode(v).decode(errors="replace") for k, v in match.groupdict().items()
            }
            yield path, fields | readable


def _expression(part: str, known: dict[str, str], seed: str) -> re.Pattern[str]:
    pieces = []
    values = {"algo": ".+?", "env": ".+?", "seed": seed, "step": r"\d{1,15}"}
    for piece in _TOKEN.split(part):
        name = piece[1:-1]
        if not _TOKEN.fullmatch(piece):
            pieces.append(re.escape(piece))
        elif piece == "*":
            pieces.append(".*?")
        elif name in known:
            pieces.append(re.escape(known[name]))
        else:
            pieces.append(f"(?P<{name}>{values.pop(name)})" if name in values else f"(?P={name})")
    return re.compile("".join(pieces))


def _entries(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir(), key=lambda path: natural(path.name))
    except OSError as error:
        raise ScrimmageError(
            "unreadable_file", f"Cannot read {folder}: {error.strerror}."
        ) from None
    return [path for path in paths if not is_hidden(path.name)]


def _no_match(pattern: str, part: str, folders: list[Path]) -> ScrimmageError:
    paths = [path for folder in folders[:100] for path in _entries(folder)]
    literal = _TOKEN.sub("", part)
    paths.sort(key=lambda path: -SequenceMatcher(None, literal, path.name).ratio())
    shown = "".join(f"\n  {path}" for path in (paths or folders)[:5])
    where = listed([str(folder) for folder in folders], 1)
    message = f"Nothing matches {pattern}: there is no {part} in {where}. The nearest paths:{shown}"
    return ScrimmageError("no_match", message)
