"""Gathers each training run's scores, from what a pattern and its files say of them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.client.scores.logs import is_log, read_log
from scrimmage.client.scores.tables import (
    ENV_ALIASES,
    Place,
    Row,
    ScoreTable,
    bad_scores,
    folded,
    read_csv,
    read_records,
)
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests.parents import MAX_SCORES
from scrimmage.shared.run_folders.patterns import Match, Pattern
from scrimmage.shared.run_folders.unmatched import unmatched
from scrimmage.shared.wording import listed

COLUMNS = ("algo", "env", "seed", "step", "score")
_ALIASES = {"algorithm": "algo", "method": "algo"} | ENV_ALIASES
_ONLY_ONE = {"algo": "algorithm", "env": "environment", "seed": "0"}
"""The names that tell runs apart, and what each is where nothing gives it."""
_MOST_COLUMNS_SHOWN = 40


class RunName(NamedTuple):
    algo: str
    env: str
    seed: str

    def __str__(self) -> str:
        return f"{self.algo} on {self.env} with seed {self.seed}"


class ReadScore(NamedTuple):
    place: Place
    run: RunName
    step: int | None
    score: float


class Columns:
    """The user's names for the columns. An empty name says that there is no such column."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self.theirs = {_ALIASES.get(name, name): theirs for name, theirs in given.items()}
        for name in self.theirs.keys() - {*COLUMNS}:
            message = f"The columns that can be named are {', '.join(COLUMNS)}, not {name!r}."
            raise ScrimmageError("bad_option", message, option="columns")
        self._ours: dict[str, str] = {}
        for name, theirs in self.theirs.items():
            if theirs and self._ours.setdefault(folded(theirs), name) != name:
                message = f"{theirs!r} cannot be both {self._ours[folded(theirs)]} and {name}."
                raise ScrimmageError("bad_option", message, option="columns")

    def rename(self, heading: str) -> str:
        if heading in self._ours:
            return self._ours[heading]
        name = _ALIASES.get(heading, heading)
        return f"{heading} (not read)" if name in self.theirs else name


def read_scores(
    source: Any,
    columns: Mapping[str, str] | None = None,
    env: str | None = None,
    curves: bool = False,
) -> list[dict[str, Any]]:
    """The `scores` of a comparison's request. `compare_scores` describes the arguments."""
    named = Columns(columns or {})
    given = {"env": env} if env else {}
    if isinstance(source, str | os.PathLike):
        scores = list(_from_files(_matches(source, given), named, curves))
    else:
        scores = _from_table(read_records(source, COLUMNS, named.rename), given, named)
    _check_spelling(scores, "algo")
    _check_spelling(scores, "env")
    by_run: dict[RunName, list[ReadScore]] = defaultdict(list)
    for score in scores:
        by_run[score.run].append(score)
    for own in by_run.values():
        _check_one_run(own)
    if len(scores) > MAX_SCORES and not curves:
        scores = [max(own, key=_order) for own in by_run.values()]
    if len(scores) > MAX_SCORES:
        message = f"A comparison takes up to {MAX_SCORES:,} scores, and there are {len(scores):,}."
        raise bad_scores(message + " Curves need them all." * curves)
    return [
        {"algorithm": run.algo, "env": run.env, "seed": run.seed, "step": step, "score": score}
        for _, run, step, score in scores
    ]


def unmatched_scores(source: Any) -> list[Path]:
    """The files of scores, and the folders of such files, that the pattern `source` misses."""
    if not isinstance(source, str | os.PathLike) or not _is_pattern(source):
        return []
    pattern = Pattern(source)
    matched = [path for path, _ in pattern.matches(_without_stray_files)]
    table_suffixes = {path.suffix for path in matched if not is_log(path)}

    def is_wanted(path: Path) -> bool:
        return path.is_file() and (
            path.suffix in table_suffixes if table_suffixes else is_log(path)
        )

    return unmatched(pattern, matched, is_wanted)


def _is_pattern(source: str | os.PathLike[str]) -> bool:
    path = Path(source).expanduser()
    return bool(re.search(r"[{*]", str(path))) and not path.exists()


def _matches(source: str | os.PathLike[str], given: dict[str, str]) -> list[Match]:
    if not _is_pattern(source):
        return [(Path(source).expanduser(), given)]
    pattern = Pattern(source)
    if pattern.fields & given.keys():
        message = "Name the environment with {env} in the pattern or with `env=ENV`, not both."
        raise ScrimmageError("bad_pattern", message, option="env")
    return [(path, fields | given) for path, fields in pattern.matches(_without_stray_files)]


def _without_stray_files(matches: list[Match]) -> list[Match]:
    """Where a pattern matches runs' folders, a note or a script beside them is no run."""
    if not any(path.is_dir() for path, _ in matches):
        return matches
    return [match for match in matches if is_log(match[0]) or match[0].suffix in (".csv", ".tsv")]


def _from_files(matches: list[Match], columns: Columns, curves: bool) -> Iterator[ReadScore]:
    logs: dict[RunName, list[Path]] = defaultdict(list)
    for path, fields in matches:
        if is_log(path):
            logs[_run(fields)].append(path)
        elif path.suffix.lower() in (".json", ".jsonl"):
            raise bad_scores(f"{path} is JSON, which is not read. Save its scores as a CSV file.")
        else:
            yield from _from_table(read_csv(path, COLUMNS, columns.rename), fields, columns)
    for run, paths in logs.items():
        for name in COLUMNS[:-1]:
            if columns.theirs.get(name):
                message = f"{paths[0]} is no table, so only its score can be named, not its {name}."
                raise bad_scores(message)
        for place, step, score in read_log(paths, columns.theirs.get("score"), curves):
            yield ReadScore(place, run, step, score)


def _from_table(table: ScoreTable, fields: dict[str, str], columns: Columns) -> list[ReadScore]:
    """`fields` are what the file's path says of all its rows."""
    table.check(required=())
    others = [name for name in table.columns if name not in COLUMNS]
    if {"step", "score"} <= {*table.columns}:
        table.rows = _without_other_figures(table.rows, others)
    _check_columns(table, fields, columns, others)
    table.check(name for name in (*_ONLY_ONE, "score") if name in table.columns)
    scores = []
    numbers = zip(table.numbers("step"), table.numbers("score"), strict=True)
    for (place, cells), (step, score) in zip(table.rows, numbers, strict=True):
        assert score is not None
        if step is not None and (step < 0 or not step.is_integer()):
            raise bad_scores(f"{place}: a step is a whole number, not {cells['step']!r}.")
        own = {name: cells[name] for name in _ONLY_ONE if name in table.columns}
        if step is not None:
            own["step"] = str(int(step))
        for name in own.keys() & fields.keys():
            if _label(own[name]) != _label(fields[name]):
                raise bad_scores(
                    f"{place}: its {name} is {own[name]!r}, but {fields[name]!r} was given for the "
                    f"whole file. Leave that out, or give {_naming(name, '')} to ignore its own.",
                    "columns",
                )
        own = fields | own
        scores.append(
            ReadScore(place, _run(own), int(own["step"]) if "step" in own else None, score)
        )
    return scores


def _without_other_figures(rows: list[Row], others: list[str]) -> list[Row]:
    """A training log also has rows for other figures, such as a loss, which have no score.

    Such rows are most of the log, or fill a column that no scored row does. Any other row without
    a score has lost it, and stays to be refused.
    """
    scored = [row for row in rows if row.cells.get("score")]
    if not scored:
        return rows
    if len(scored) <= len(rows) / 2:
        figures = [name for name in others if name]
    else:
        figures = [name for name in others if not any(row.cells.get(name) for row in scored)]
    return [row for row in rows if row.cells.get("score") or not any(map(row.cells.get, figures))]


def _check_columns(
    table: ScoreTable, fields: dict[str, str], columns: Columns, others: list[str]
) -> None:
    """Ask for a column that is needed and not found. `others` are those that nothing reads."""
    shown = listed([name[:80] for name in others if name], _MOST_COLUMNS_SHOWN) or "none"
    hint = f"Its other columns are: {shown}."
    for name, theirs in columns.theirs.items():
        if theirs and name not in table.columns:
            raise bad_scores(f"{table.name} has no column {theirs!r}. {hint}", "columns")
    if "score" not in table.columns:
        message = f"{table.name} has no column score. Say which it is, with {_naming('score')}."
        raise bad_scores(f"{message} {hint}", "columns")
    # Runs could be told apart by any column that varies, and must not be taken for one run.
    if all(len({row.cells.get(name) for row in table.rows}) == 1 for name in others):
        return
    for name in _ONLY_ONE:
        if name not in (*fields, *table.columns, *columns.theirs):
            only_one = "`env=NAME`" if name == "env" else _naming(name, "")
            raise bad_scores(
                f"{table.name} has no column {name}. Put {{{name}}} in a pattern, or name its "
                f"column with {_naming(name)}, or give {only_one} if there is only one. {hint}",
                "columns",
            )


def _naming(name: str, theirs: str = "NAME") -> str:
    return f'`columns={{"{name}": "{theirs}"}}`'


def _run(names: Mapping[str, str]) -> RunName:
    run = RunName(*(names.get(name, only_one) for name, only_one in _ONLY_ONE.items()))
    return run._replace(seed=re.sub(r"^(\d+)[.,]0+$", r"\1", run.seed))


def _label(text: str) -> str:
    """What is equal in two spellings of one name or whole number."""
    spelled = unicodedata.normalize("NFKC", text).casefold().strip(".\0")
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", spelled)


def _check_spelling(scores: list[ReadScore], column: str) -> None:
    """A slip in a name would make a further algorithm or environment of one row."""
    places: dict[str, Place] = {}
    for score in scores:
        places.setdefault(getattr(score.run, column), score.place)
    first: dict[str, str] = {}
    for name, place in places.items():
        other = first.setdefault(_label(name), name)
        if name != other:
            earlier = f"{other!r} on {places[other].seen_from(place)}"
            message = f"{place}: the {column} {name!r} is spelled {earlier}. Use one spelling."
            raise bad_scores(message)


def _check_one_run(scores: list[ReadScore]) -> None:
    """Refuse scores that may come from several runs, though they have the same names."""
    scores = sorted(scores, key=_order)
    files = [scores[0].place.file]
    for earlier, later in pairwise(scores):
        other = earlier.place.seen_from(later.place)
        if later.step == earlier.step:
            column = "step" if later.step is None else "seed"
            raise bad_scores(
                f"{later.place}: {later.run} is a duplicate of {other}. If the path or a column "
                f"tells them apart, say so with {{{column}}} in a pattern or {_naming(column)}.",
                "columns",
            )
        if later.place.file != earlier.place.file:
            if later.place.file in files:
                raise bad_scores(
                    f"{later.place.file} and {earlier.place.file} both have {later.run}, over the "
                    "same steps. Narrow the pattern, or add {seed} to it."
                )
            files.append(later.place.file)


def _order(score: ReadScore) -> float:
    """Sorts a run's scores by step. A score with no step is the final one."""
    return float("inf") if score.step is None else score.step
