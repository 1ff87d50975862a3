"""What rl-baselines3-zoo's YAML files say of the environment in which a checkpoint was trained."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from scrimmage.shared.contracts.environments.wrappers import (
    ATARI,
    WrapperCall,
    short_name,
    wrap_text,
)
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.files import is_zoo_folder, listing

_FRAME_STACK = "VecFrameStack"
_HARMLESS = ("Monitor", "VecMonitor", "RecordEpisodeStatistics", "VecCheckNan")
"""Wrappers that change neither observations nor actions."""
_PYTHON = "tag:yaml.org,2002:python/"
_MAX_ARGUMENTS_TEXT = 100_000


class _InertYamlLoader(yaml.SafeLoader):
    """Runs nothing, whatever the tags say. A class becomes its name."""

    def tagged(self, tag: str, node: yaml.Node) -> Any:
        kind, _, name = tag.removeprefix(_PYTHON).partition(":")
        if kind == "name":
            return name
        if isinstance(node, yaml.SequenceNode) and kind == "tuple":
            return self.construct_sequence(node, deep=True)
        if isinstance(node, yaml.SequenceNode) and name == "collections.OrderedDict":
            return dict(*self.construct_sequence(node, deep=True))
        return _PythonObject(name or tag)


_InertYamlLoader.add_multi_constructor("", _InertYamlLoader.tagged)


@dataclass(frozen=True)
class _PythonObject:
    name: str


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    frame_stack: int | None = None
    wrap: str | None = None
    env_args: dict[str, Any] = field(default_factory=dict)
    normalize: bool | None = None
    """None where there is no zoo config that says."""
    env: str | None = None
    """The id that it was trained on."""


def read_config(checkpoint: Path, ignore_wrappers: bool) -> Config:
    """`ignore_wrappers` is for an environment that a plug-in has already set up and wrapped."""
    if (folder := _find(checkpoint)) is None:
        return Config(env=_env_of_run_folder(checkpoint))
    path = folder / "config.yml"
    with _settings(path, checkpoint) as settings:
        frame_stack, wrappers = _wrapping(path, settings, ignore_wrappers)
        # Other tools write a config.yml too, and theirs may omit VecNormalize although it was used.
        tells = "normalize" in settings or "n_timesteps" in settings
        normalize = _normalizes(settings.get("normalize")) if tells else None
        env_args = {} if ignore_wrappers else _arguments(settings.get("env_kwargs"))
    with _settings(folder / "args.yml", checkpoint) as given:
        env = _env_id(given.get("env")) or _env_of_run_folder(checkpoint)
        # As in the zoo's enjoy.py, those given to the training command replace the config's.
        if given.get("env_kwargs") is not None and not ignore_wrappers:
            env_args = _arguments(given["env_kwargs"])
    if not ignore_wrappers:
        with _settings(folder / "env_kwargs.yml", checkpoint) as uploaded:
            env_args |= _arguments(uploaded)
    env_args.pop("render_mode", None)
    return Config(path, frame_stack, wrap_text(wrappers), env_args, normalize, env)


def _env_of_run_folder(checkpoint: Path) -> str | None:
    """The zoo names a run's folder `ENV_1`, and writes the slash of `ALE/Pong-v5` as a dash."""
    folder = checkpoint.absolute().parent
    name, _, number = folder.name.rpartition("_")
    if not number.isdecimal() or not (checkpoint.stem == name or (folder / name).is_dir()):
        return None
    return _env_id(re.sub(r"^ALE-", "ALE/", name))


def _env_id(name: Any) -> str | None:
    return (
        name if isinstance(name, str) and re.fullmatch(r"[\w./-]{1,190}-v\d{1,3}", name) else None
    )


def _find(checkpoint: Path) -> Path | None:
    """The folder of RL Zoo's config: `ENV/` beside the zips or, on the Hub, the zip's own."""
    folder = checkpoint.parent
    below = listing(folder).folders
    for name in ("config.yml", "args.yml", "env_kwargs.yml"):
        for place in (folder / checkpoint.stem, folder):
            if (place / name).is_file():
                return place
        found = [place for place in below if (place / name).is_file() and is_zoo_folder(place)]
        if len(found) == 1:
            return found[0]
    return None


@contextmanager
def _settings(path: Path, checkpoint: Path) -> Iterator[dict[str, Any]]:
    """A file's settings, of which a missing or empty one has none. Their faults name the file."""
    try:
        document = yaml.load(path.read_bytes(), _InertYamlLoader) if path.is_file() else None
        if isinstance(document, str) and path.name == "config.yml":
            raise ValueError("it holds no settings")
        yield {} if isinstance(document, str) else dict(document or {})
    except (yaml.YAMLError, ValueError, TypeError, SyntaxError, OSError, RecursionError) as error:
        message = (
            f"Cannot read {path}, which says how {checkpoint.name} was trained: "
            f"{' '.join(str(error).split()):.300}. Fix it, or move it away."
        )
        raise ScrimmageError("bad_config", message) from None


def _wrapping(
    path: Path, settings: dict[str, Any], ignore_wrappers: bool
) -> tuple[int | None, list[WrapperCall]]:
    """How many frames were stacked, and the wrappers around each copy of the environment."""
    frame_stack = _count(settings.get("frame_stack"))
    wrappers = []
    for name, arguments in _listed(settings, "env_wrapper"):
        if short_name(name) == ATARI:
            wrappers.append(WrapperCall(ATARI, _arguments(arguments, without="clip_reward")))
        elif name.rpartition(".")[2] not in _HARMLESS and not ignore_wrappers:
            wrappers.append(WrapperCall(short_name(name), _arguments(arguments)))
    for name, arguments in _listed(settings, "vec_env_wrapper"):
        kind = name.rpartition(".")[2]
        arguments = arguments or {}
        if kind == _FRAME_STACK and set(arguments) == {"n_stack"} and frame_stack is None:
            frame_stack = _count(arguments["n_stack"])
        elif kind not in _HARMLESS and not ignore_wrappers:
            named = f"{name} with {', '.join(arguments)}" if arguments else name
            message = (
                f"{path} says that training used the wrapper {named}, which Scrimmage does not "
                "apply. Serve the wrapped environment as a plug-in, with `ignore_wrappers=True`."
            )
            raise ScrimmageError("unknown_wrapper", message, 422, "ignore_wrappers")
    return frame_stack, wrappers


def _listed(settings: dict[str, Any], key: str) -> Iterator[tuple[str, Any]]:
    listed = settings.get(key)
    for entry in listed if isinstance(listed, list) else [listed]:
        if isinstance(entry, dict):
            yield from ((str(name), arguments) for name, arguments in entry.items())
        elif isinstance(entry, str) and not _is_null(entry):
            yield entry, None
        elif not _is_null(entry):
            raise ValueError(f"{key} holds no wrapper's name")


def _arguments(given: Any, without: str = "") -> dict[str, Any]:
    """Plain JSON, from a mapping or from source such as `dict(g=9.8)`, which is not evaluated."""
    if _is_null(given):
        return {}
    if isinstance(given, str):
        tree = ast.parse(given, mode="eval").body
        match tree:
            case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
                given = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
            case _:
                given = ast.literal_eval(tree)
    kept = {key: value for key, value in dict(given).items() if key != without}
    text = ""
    # YAML's aliases can make a small file stand for a huge value.
    for piece in json.JSONEncoder(allow_nan=False, default=_refuse).iterencode(kept):
        if len(text := text + piece) > _MAX_ARGUMENTS_TEXT:
            raise ValueError("its arguments are too long")
    return json.loads(text)


def _refuse(value: Any) -> None:
    kind = value.name if isinstance(value, _PythonObject) else type(value).__name__
    raise ValueError(
        f"an argument is a Python object ({kind}), which only a plug-in can make; with one, pass "
        "`ignore_wrappers=True`"
    )


def _normalizes(value: Any) -> bool:
    """`true`, a mapping, or Python source such as `{'norm_obs': True}`, which is not evaluated."""
    if isinstance(value, dict):
        value = value.get("norm_obs", True)
    if not isinstance(value, str):
        return bool(value)
    off = _is_null(value) or value.lower() in ("false", "no", "off")
    return not off and not re.search(r"norm_obs\W+False", value)


def _count(value: Any) -> int | None:
    if _is_null(value):
        return None
    if not str(value).strip().isdecimal():
        raise ValueError("the number of stacked frames is not a whole number")
    return int(value)


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in ("", "~", "null", "none"))
