"""Finds what a pattern of paths missed, so that a comparison can say what it leaves out."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from scrimmage.shared.run_folders.patterns import Pattern, is_hidden
from scrimmage.shared.wording import natural

MOST_SEARCHED = 500
"""A folder with more entries is reported unsearched, since it may be a whole home folder."""


def unmatched(
    pattern: Pattern,
    matched: Collection[Path],
    is_wanted: Callable[[Path], bool],
    root: Path | None = None,
) -> list[Path]:
    """The wanted files that lie outside `matched`. A folder with no match stands for its files.

    The search starts at `root`, or else at the folder before the pattern's first field or star.
    """
    on_the_way = {parent for path in matched for parent in path.parents}
    # A pattern that ends in a fixed name, such as `best_model.zip`, leaves out the rest on purpose.
    settled = {*matched, *(path.parent for path in matched if pattern.ends_in_fixed_name)}

    def below(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.glob("*"), key=lambda path: natural(path.name)):
            if path in settled or is_hidden(path.name):
                continue
            if path in on_the_way:
                yield from below(path)
            elif _may_hold(path, is_wanted):
                yield path

    return list(below(root or pattern.fixed_folder))


def _may_hold(path: Path, is_wanted: Callable[[Path], bool]) -> bool:
    """Whether `path` is wanted, or is a folder that has something wanted in it."""
    with suppress(OSError):  # A folder that the user may not read holds none of their runs.
        for searched, each in enumerate(_tree(path)):
            if searched > MOST_SEARCHED or is_wanted(each):
                return True
    return False


def _tree(path: Path) -> Iterator[Path]:
    yield path
    for parent, folders, files in os.walk(path):
        folders[:] = [name for name in folders if not is_hidden(name)]
        yield from (Path(parent, name) for name in (*files, *folders) if not is_hidden(name))
