"""Gets checkpoints ready to upload: files with their statistics, and live torch modules."""

import io
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scrimmage.checkpoints.hub import fetch, is_on_hub
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.networks.description import write_mlp
from scrimmage.shared.networks.loaders.checkpoint import pack_folder
from scrimmage.shared.networks.loaders.installed import Reference
from scrimmage.shared.run_folders.files import find, is_unzipped
from scrimmage.shared.run_folders.other_formats import format_of_folder
from scrimmage.shared.run_folders.steps import step_in_name
from scrimmage.shared.run_folders.surroundings import surroundings

__all__ = ["Upload", "find", "prepare", "write_mlp"]


@dataclass(frozen=True)
class Upload:
    data: bytes
    normalization: bytes | None
    options: ReadOptions
    loader: Reference | None = None
    """The loader as it was given. A gateway is sent only its name."""
    file_name: str = ""


def prepare(
    source: Any,
    *,
    vecnormalize: str | os.PathLike[str] | None = None,
    example: Any = None,
    state: Any = None,
    ignore_wrappers: bool = False,
    loader: Reference | None = None,
    **options: Any,
) -> Upload:
    """What to send for a file, `hf:OWNER/REPO`, a Stable-Baselines3 model or a `torch.nn.Module`.

    `options` are those of `ReadOptions`. A file's statistics and wrappers are found beside it
    unless they are given; `ignore_wrappers` leaves out the wrappers and arguments of training. A
    module is converted here, which takes one `example` observation and, if it is recurrent, its
    `state` for a batch of one.
    """
    given = {name: value for name, value in options.items() if value is not None}
    statistics = None if vecnormalize is None else _read(Path(vecnormalize).expanduser())
    if is_on_hub(source):
        source = fetch(str(source))
    if loader is not None:
        return _prepare_for_loader(source, loader, statistics, given)
    if isinstance(source, str | os.PathLike):
        return _prepare_file(Path(source).expanduser(), statistics, ignore_wrappers, given)
    if isinstance(source, bytes):
        return Upload(source, statistics, _checked(given))
    from scrimmage.checkpoints.modules import convert

    data, own_statistics, defaults = convert(
        source, example, state, bool(given.get("wrap")), ignore_wrappers
    )
    return Upload(data, statistics or own_statistics, _checked(defaults | given))


def _prepare_file(
    path: Path, statistics: bytes | None, ignore_wrappers: bool, given: dict[str, Any]
) -> Upload:
    if other := format_of_folder(path):
        raise other.refusal()
    data = _zipped(path) if is_unzipped(path) else _read(path)
    around = surroundings(
        path, _is_sb3(data), has_statistics=statistics is not None, ignore_wrappers=ignore_wrappers
    )
    if around.unnormalized and not given.get("allow_unnormalized"):
        raise around.unnormalized
    if around.statistics:
        statistics = _read(around.statistics)
    if data.startswith(b"\x08") and b"location" in data:
        from scrimmage.checkpoints.external_data import with_external_data

        data = with_external_data(path, data, _read)
    return Upload(data, statistics, _checked(around.options | given))


def _prepare_for_loader(
    source: Any, loader: Reference, statistics: bytes | None, given: dict[str, Any]
) -> Upload:
    """The file or the folder as it is. Nothing beside it is read."""
    if isinstance(source, bytes):
        return Upload(source, statistics, _checked(given), loader)
    if not isinstance(source, str | os.PathLike):
        message = f"A loader opens a file or a folder, and not a {type(source).__name__}."
        raise ScrimmageError("bad_option", message, option="loader")
    path = Path(source).expanduser()
    try:
        data = pack_folder(path) if path.is_dir() else _read(path)
    except OSError as error:
        raise ScrimmageError("unreadable_file", f"Cannot read {path}: {error}.") from None
    options = _checked({"step": step_in_name(path)} | given)
    return Upload(data, statistics, options, loader, path.name)


def _is_sb3(data: bytes) -> bool:
    try:
        return any(n.endswith("policy.pth") for n in zipfile.ZipFile(io.BytesIO(data)).namelist())
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False  # It is uploaded anyway, and the server reports the fault.


def _zipped(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in ("data", "policy.pth"):
            archive.writestr(zipfile.ZipInfo(name), _read(folder / name))
    return buffer.getvalue()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except IsADirectoryError:
        message = f"{path} is a folder. Give one checkpoint in it, or rank it: `scrimmage rank`."
    except FileNotFoundError:
        beside = [entry.name for entry in path.parent.glob("*")]
        message = f"There is no file {path}.{suggest(path.name, beside)}"
    except OSError as error:
        message = f"Cannot read {path}: {error.strerror}."
    raise ScrimmageError("unreadable_file", message)


def _checked(options: dict[str, Any]) -> ReadOptions:
    try:
        return ReadOptions(**options)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            message = f"There is no option {name!r}.{suggest(name, ReadOptions.model_fields)}"
        else:
            message = f"The option {name} cannot be {error['input']!r}. {error['msg']}."
        raise ScrimmageError("bad_option", message) from None
