"""Where an archive lies. The launcher imports this, so it loads no library."""

import re
from pathlib import Path

from scrimmage.shared.contracts.errors import ScrimmageError


def archive_location(given: str) -> str:
    """An S3 URL as it is, or a folder's absolute path."""
    if is_bucket(given):
        return given
    if scheme := re.match(r"\w+://", given):
        message = f"--archive takes a folder or s3://BUCKET/PREFIX, and not {scheme[0]}."
        raise ScrimmageError("bad_archive", message)
    return str(Path(given).expanduser().resolve())


def is_bucket(location: str) -> bool:
    return location.startswith("s3://")


def without_secrets(location: str) -> str:
    """An S3 URL may hold keys before an `@`, and options after a `?`."""
    return re.sub(r"^s3://(?:.*@)?([^?]*).*", r"s3://\1", location)
