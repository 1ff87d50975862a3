"""Gets checkpoints ready to upload: files with their statistics, and live torch modules."""

import io
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scrimmage.checkpoints.folders import find, find_statistics, is_unzipped, step_in_name
from scrimmage.checkpoints.hub import fetch, is_on_hub
from scrimmage.checkpoints.zoo import read_config
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.policies import ReadOptions
from scrimmage.shared.networks.description import write_mlp

__all__ = ["Upload", "find", "prepare", "write_mlp"]


@dataclass(frozen=True)
class Upload:
    data: bytes
    normalization: bytes | None
    options: ReadOptions


def prepare(
    source: Any,
    *,
    vecnormalize: str | os.PathLike[str] | None = None,
    example: Any = None,
    state: Any = None,
    ignore_wrappers: bool = False,
    **options: Any,
) -> Upload:
    """What to send for a file, `hf:OWNER/REPO`, a Stable-Baselines3 model or a `torch.nn.Module`.

    `options` are those of `ReadOptions`. A file's statistics and wrappers are found beside it
    unless they are given; `ignore_wrappers` leaves out the zoo's wrappers and arguments. A module
    is converted here, which takes one `example` observation and, if it is recurrent, its `state`
    for a batch of one.
    """
    given = {name: value for name, value in options.items() if value is not None}
    statistics = None if vecnormalize is None else _read(Path(vecnormalize).expanduser())
    if is_on_hub(source):
        source = fetch(str(source))
    if isinstance(source, str | os.PathLike):
        return _prepare_file(Path(source).expanduser(), statistics, ignore_wrappers, given)
    if isinstance(source, bytes):
        return Upload(source, statistics, _checked(given))
    from scrimmage.checkpoints.modules import convert

    data, own_statistics, defaults = convert(source, example, state)
    return Upload(data, statistics or own_statistics, _checked(defaults | given))


def _prepare_file(
    path: Path, statistics: bytes | None, ignore_wrappers: bool, given: dict[str, Any]
) -> Upload:
    data = _zipped(path) if is_unzipped(path) else _read(path)
    defaults: dict[str, Any] = {"step": step_in_name(path)}
    if _is_sb3(data):
        config = read_config(path, ignore_wrappers)
        defaults |= {"frame_stack": config.frame_stack, "wrap": config.wrap}
        defaults |= {"normalized": config.normalize, "trained_env_args": config.env_args}
        if statistics is None and (found := find_statistics(path)):
            statistics, defaults["shared_statistics"] = _read(found.path), found.shared
        if statistics is None and config.normalize and not given.get("allow_unnormalized"):
            message = (
                f"{path} was trained under VecNormalize, says {config.path}, and those statistics "
                "are not beside it. Pass `vecnormalize=FILE`, or `allow_unnormalized=True` to go "
                "on without them."
            )
            raise ScrimmageError("needs_normalization", message, 422, "vecnormalize")
    elif path.suffix == ".onnx" and find_statistics(path):
        # The graph may already include the statistics, so they are applied only on request.
        defaults["normalized"] = True
    if data.startswith(b"\x08") and b"location" in data:
        from scrimmage.checkpoints.external_data import with_external_data

        data = with_external_data(path, data, _read)
    return Upload(data, statistics, _checked(defaults | given))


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
