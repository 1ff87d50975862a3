"""How names are written for people."""

import re
from collections.abc import Sequence
from itertools import takewhile


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def natural(name: str) -> tuple[str, str]:
    """A key that sorts `seed2` before `seed10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name


def common_folder(names: Sequence[str]) -> str:
    """The folder that all files among `names` share, with its separator.

    Both separators count, because a gateway on Linux may show the paths of a client on Windows.
    A name with a prefix, such as `bot:reader(book="a/b")` or `hf:OWNER/REPO`, is no file's.
    """
    files = (name for name in names if not re.match(r"[a-z]{2,}:", name))
    folders = filter(None, (re.findall(r"[^/\\]*[/\\]", name) for name in files))
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))
    return "".join(parts[0] for parts in shared)
