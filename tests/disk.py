"""A small file system that really fills up."""

import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import pytest

MOUNT = ["mount", "-t", "tmpfs", "tmpfs"]


@cache
def may_mount():
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run([*MOUNT, folder], capture_output=True).returncode:
            return False
        return subprocess.run(["umount", folder]).returncode == 0


class SmallDisk:
    """A tmpfs at `folder`. A test that uses it is skipped where mounting is not allowed."""

    def __init__(self, megabytes=64):
        self._size = f"size={megabytes}m"

    def __enter__(self):
        if not may_mount():
            pytest.skip("A full disk needs the right to mount a tmpfs.")
        self.folder = Path(tempfile.mkdtemp(prefix="disk-"))
        subprocess.run([*MOUNT, "-o", self._size, self.folder], check=True)
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.folder], check=True)
        self.folder.rmdir()

    def remount(self, options):
        subprocess.run(["mount", "-o", f"remount,{options}", self.folder], check=True)

    @contextmanager
    def full(self):
        with tempfile.TemporaryFile(dir=self.folder, buffering=0) as filler:
            for size in (2**22, 2**12):
                with suppress(OSError):
                    while True:
                        filler.write(bytes(size))
            yield
