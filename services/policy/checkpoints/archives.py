"""Zip files, read within the limits on what they unpack to."""

import io
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO

from scrimmage.services.policy.checkpoints.errors import CheckpointError
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.settings import MB, settings

SIGNATURE = b"PK"


class Archive:
    """A checkpoint's zip. Members are found by base name, since zipping again may add a folder."""

    def __init__(self, file: BinaryIO) -> None:
        self._room = settings().max_upload_bytes
        """How much more may be read into memory: in all, no more than of an unpacked upload."""
        length = file.seek(0, io.SEEK_END)
        try:
            self._zip = zipfile.ZipFile(file)
        except zipfile.BadZipFile:
            raise CheckpointError(
                f"This zip is cut off or damaged: its {length:,} bytes end without a table of "
                "contents. Copy it again, or wait until training has finished writing it."
            ) from None
        self._members = {
            member.filename.replace("\\", "/"): member
            for member in self._zip.infolist()
            if not member.is_dir() and not member.filename.startswith("__MACOSX")
        }
        self.names = list(self._members)
        size = sum(member.file_size for member in self._members.values())
        if size > (limit := settings().max_unpacked_bytes):
            message = (
                f"This zip unpacks to {size / MB:,.1f} MB, past the limit of {limit / MB:,.1f} MB. "
                "Raise SCRIMMAGE_MAX_UNPACKED_BYTES where the policy service runs."
            )
            raise ScrimmageError("too_large", message, 413)

    def folders_with(self, name: str) -> list[str]:
        """The prefixes, such as `""` or `"model/"`, under which there is a member `name`."""
        return [path.removesuffix(name) for path in self.names if f"/{path}".endswith(f"/{name}")]

    def read(self, name: str, most_bytes: int | None = None) -> bytes:
        with self._open(name) as stream:
            size = self._members[name].file_size
            limit = min(self._room, most_bytes or self._room)
            if size > limit:
                message = (
                    f"The zip's member {name!r:.100} unpacks to {size / MB:,.1f} MB, and only "
                    f"{limit / MB:,.1f} MB may be read into memory. Save the network alone."
                )
                raise ScrimmageError("too_large", message, 413)
            self._room -= size
            return stream.read(size)

    @contextmanager
    def unpacked(self, name: str) -> Iterator[BinaryIO]:
        """A member as a temporary file, or in memory if it is small."""
        if name in self._members and self._members[name].file_size <= MB:
            with self._open(name) as stream:
                data = stream.read(MB)
            yield io.BytesIO(data)
            return
        with tempfile.TemporaryFile() as file:
            with self._open(name) as stream:
                shutil.copyfileobj(stream, file)
            file.seek(0)
            yield file

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        if (member := self._members.get(name)) is None:
            raise CheckpointError(f"This zip lacks its member {name!r}. Save the checkpoint again.")
        # Only these methods stop unpacking at the size that they are given.
        bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not bounded or member.flag_bits & 1:
            raise CheckpointError(
                f"The zip's member {name!r} is encrypted, or compressed by another method than "
                "deflate. Use the file as training saved it."
            )
        try:
            with self._zip.open(member) as stream:
                yield stream
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise CheckpointError(f"This zip is damaged ({error}). Copy it again.") from None
