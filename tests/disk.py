"""A small file system that really fills up."""

import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


class SmallDisk:
    """A tmpfs at `folder`. A test that uses it is skipped where mounting is not allowed."""

    def __init__(self, megabytes=64):
        self._size = f"size={megabytes}m"

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="disk-"))
        mount = ["mount", "-t", "tmpfs", "-o", self._size, "tmpfs", self.folder]
        if subprocess.run(mount, capture_output=True).returncode:
            self.folder.rmdir()
            pytest.skip("A full disk needs the right to mount a tmpfs.")
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.folder], check=True)
        self.folder.rmdir()

    def remount(self, options):
        subprocess.run(["mount", "-o", f"remount,{options}", self.folder], check=True)

    @contextmanager
    def full(self):
        with tempfile.TemporaryFile(dir=self.folder, buffering=0) as filler:
            with suppress(OSError):
                while True:
                    filler.write(bytes(2**20))
            yield
