"""Making writes durable."""

import os
from pathlib import Path


def fsync(path: str | Path) -> None:
    """Return once a file's contents, or a folder's entries, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
