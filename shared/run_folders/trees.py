"""Finds training runs by a pattern of paths, such as `runs/{algo}/{env}/seed{seed}`."""

import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.files import find, is_checkpoint, is_checkpoint_folder
from scrimmage.shared.run_folders.steps import stage_in_name, step_in_name
from scrimmage.shared.wording import listed, natural

FIELDS = ("algo", "env", "seed", "step")
MAX_BLANKS = 6
NO_CHECKPOINT = "It has no checkpoint."
_TOKEN = re.compile(r"(\{[^{}]*\}|\*)")
Match = tuple[Path, dict[str, str]]


class SavedRun(NamedTuple):
    algorithm: str
    env: str | None
    seed: str
    path: Path
    steps: dict[Path, int | None]
    """Its checkpoints from first to last, each with its training step if its path has one."""


def find_runs(pattern: str | os.PathLike[str]) -> list[SavedRun]:
    """A match is a run's folder, or one of its checkpoints. `*` stands for any part of a name."""
    text = os.fspath(pattern).replace("{algorithm}", "{algo}")
    named = [token[1:-1] for token in _TOKEN.findall(text) if token != "*"]
    if unknown := set(named) - {*FIELDS}:
        message = (
            f"A pattern's fields are {{algo}}, {{env}}, {{seed}} and {{step}}, not "
            f"{{{min(unknown)}}}. Write * for any other part of a name."
        )
        raise ScrimmageError("bad_pattern", message)
    # Each one multiplies the ways in which a name can be matched.
    if any(len(_TOKEN.findall(part)) > MAX_BLANKS for part in Path(text).parts):
        message = f"One name in a pattern has at most {MAX_BLANKS} fields and stars."
        raise ScrimmageError("bad_pattern", message)
    if "seed" not in named and "algo" not in named:
        message = (
            f"{text} has no {{algo}} or {{seed}}. Write it as 'runs/{{algo}}/{{env}}/seed{{seed}}'."
        )
        raise ScrimmageError("bad_pattern", message)
    runs: dict[tuple[str, str | None, str], SavedRun] = {}
    for path, fields in _matches(text):
        # The zoo names a folder after `ALE/Pong-v5` with a dash for the slash.
        env = re.sub(r"^ALE[-_]", "ALE/", fields["env"]) if "env" in fields else None
        key = fields.get("algo", "algorithm"), env, fields.get("seed", "0")
        is_folder = path.is_dir() and not is_checkpoint_folder(path)
        if is_folder and key in runs and "step" not in fields and runs[key].path.is_dir():
            message = f"{runs[key].path} and {path} are the same algorithm, environment and seed."
            raise ScrimmageError("duplicate_run", f"{message} Narrow the pattern, or move one.")
        steps = runs.setdefault(key, SavedRun(*key, path, {})).steps
        for file in find(path)[0] if is_folder else [path]:
            steps[file] = int(fields["step"]) if "step" in fields else step_in_name(file)
    return [
        run._replace(steps=dict(sorted(run.steps.items(), key=_order))) for run in runs.values()
    ]


def _matches(pattern: str) -> list[Match]:
    parts, found = Path(pattern).expanduser().parts, [(Path(), dict[str, str]())]
    for depth, part in enumerate(parts, 1):
        deeper = [match for path, fields in found for match in _children(path, fields, part)]
        if depth < len(parts):
            deeper = [match for match in deeper if match[0].is_dir()]
        else:
            usual = [match for match in deeper if match[0].is_dir() or is_checkpoint(match[0])]
            deeper = usual or [
                match for match in deeper if is_checkpoint(match[0], any_format=True)
            ]
        if not deeper:
            raise _no_match(pattern, part, [path for path, _ in found])
        found = deeper
    return found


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
    pieces, values = [], {"algo": ".+?", "env": ".+?", "seed": seed, "step": r"\d{1,15}"}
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
    return [path for path in paths if not path.name.startswith(".") and path.name != "__MACOSX"]


def _no_match(pattern: str, part: str, folders: list[Path]) -> ScrimmageError:
    paths = [path for folder in folders[:100] for path in _entries(folder)]
    literal = _TOKEN.sub("", part)
    paths.sort(key=lambda path: -SequenceMatcher(None, literal, path.name).ratio())
    shown = "".join(f"\n  {path}" for path in (paths or folders)[:5])
    where = listed([str(folder) for folder in folders], 1)
    message = f"Nothing matches {pattern}: there is no {part} in {where}. The nearest paths:{shown}"
    return ScrimmageError("no_match", message)


def _order(checkpoint: tuple[Path, int | None]) -> tuple[int, bool, int, tuple[str, str]]:
    """The order in which they are listed. Admission, which knows every step, chooses the final."""
    path, step = checkpoint
    return stage_in_name(path), step is None, step or 0, natural(path.name)
