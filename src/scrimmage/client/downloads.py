"""Saving responses and tables to files."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from scrimmage.shared.contracts.errors import ScrimmageError

if TYPE_CHECKING:
    from scrimmage.client.http import Http

REPORT_SUFFIXES = (".html", ".md", ".tex", ".json")
"""The files that any result can be saved as."""
TABLE_SUFFIXES = (".csv", ".parquet")
IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


async def download(http: "Http", path: str, params: dict[str, Any], target: Path) -> None:
    async with http.open("GET", path, params) as response:
        with replacing(target) as file:
            async for chunk in response.content.iter_any():
                file.write(chunk)


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(Path(path)) as file:
        file.write(data)


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file at `target` is replaced only by a whole new one. A pipe is written to as it is."""
    target = target.expanduser()
    is_pipe = target.exists() and not target.is_file()
    partial = target if is_pipe else target.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        if not is_pipe:
            partial.replace(target)
    except OSError as error:
        from aiohttp import ClientError

        if isinstance(error, ClientError):  # A download broke off, which is not the file's fault.
            raise
        message = f"Cannot write {target}: {error.strerror}."
        raise ScrimmageError("unwritable_file", message) from None
    finally:
        if not is_pipe:
            partial.unlink(missing_ok=True)
