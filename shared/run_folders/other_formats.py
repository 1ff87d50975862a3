"""Recognises the checkpoints that only a loader can read: Keras, numpy, Flax and orbax."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies import example_loaders
from scrimmage.shared.contracts.policies.example_loaders import ExampleLoader

HEAD_BYTES = 300
_SUFFIXES = (
    ".keras", ".h5", ".hdf5", ".npy", ".npz", ".msgpack", ".flax", ".pkl", ".pickle", ".bin",
    ".weights", ".params", ".joblib", ".eqx", ".tflite",
)  # fmt: skip
_MSGPACK_MAP = re.compile(rb"([\x81-\x8f]|\xde..)[\xa1-\xbf][\w.]", re.DOTALL)
"""How Flax's serialisation starts: as a msgpack map, whose first key is a short name."""


class OtherFormat(NamedTuple):
    name: str
    loader: ExampleLoader

    def refusal(self) -> ScrimmageError:
        message = f"This is {self.name}, which Scrimmage does not read. {self.loader.offer()}"
        return ScrimmageError("needs_code", message, 422, "loader")


def format_of_head(head: bytes) -> OtherFormat | None:
    """The format of a file that starts with `head`."""
    if head.startswith(b"\x93NUMPY"):
        return OtherFormat("a numpy array (.npy)", example_loaders.NUMPY_ARRAY)
    if head.startswith(b"\x89HDF"):
        return OtherFormat("an HDF5 file, as Keras saves (.h5)", example_loaders.KERAS)
    if _MSGPACK_MAP.match(head):
        return OtherFormat("a msgpack file, as Flax saves its parameters", example_loaders.FLAX)
    return None


def format_of_zip(members: Collection[str]) -> OtherFormat | None:
    if "model.weights.h5" in members:
        return OtherFormat("a Keras model (.keras)", example_loaders.KERAS)
    if members and all(name.endswith(".npy") for name in members):
        return OtherFormat("a set of numpy arrays (.npz)", example_loaders.NUMPY_ARRAYS)
    return None


def format_of_folder(folder: Path) -> OtherFormat | None:
    """The format of a folder that is one checkpoint."""
    if (folder / "saved_model.pb").is_file():
        return OtherFormat("a SavedModel folder, as Keras 2 saves", example_loaders.KERAS)
    if (folder / "_METADATA").is_file():
        return OtherFormat("an orbax checkpoint", example_loaders.orbax(None))
    if (folder / "_CHECKPOINT_METADATA").is_file():
        items = sorted(metadata.parent.name for metadata in folder.glob("*/_METADATA"))
        return OtherFormat("an orbax checkpoint", example_loaders.orbax(next(iter(items), None)))
    return None


def may_need_loader(path: Path) -> bool:
    """Whether `path` is a file of one of these formats, or a pickle. It may also be a log."""
    if path.suffix.lower() in _SUFFIXES:
        return path.is_file()
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return format_of_head(file.read(HEAD_BYTES)) is not None
    return False
