"""Zip files, read within the limit on what they unpack to."""

import io
import zipfile
import zlib

from scrimmage.services.policy.checkpoints.errors import CheckpointError
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.settings import MB, settings

SIGNATURE = b"PK"


class Archive:
    """Members are found by their base name, in whatever folder a desktop has put them."""

    def __init__(self, data: bytes) -> None:
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except zipfile.BadZipFile:
            raise CheckpointError(
                f"This zip is cut off or damaged: its {len(data):,} bytes end without a table of "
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

    def read(self, name: str) -> bytes:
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
                return stream.read(member.file_size)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise CheckpointError(f"This zip is damaged ({error}). Copy it again.") from None
