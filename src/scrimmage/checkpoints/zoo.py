"""What rl-baselines3-zoo's `config.yml` says was wrapped around the environment in training."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from scrimmage.shared.contracts.errors import ScrimmageError

_ATARI = "AtariWrapper"
_FRAME_STACK = "VecFrameStack"
_HARMLESS = ("Monitor", "VecMonitor", "RecordEpisodeStatistics", "VecCheckNan")
"""Wrappers that change neither observations nor actions."""


class _Loader(yaml.BaseLoader):
    """Makes only strings, lists and dicts, whatever the tags say. A class becomes its name."""


_Loader.add_multi_constructor("tag:yaml.org,2002:python/name:", lambda loader, name, node: name)


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    frame_stack: int | None = None
    wrap: str | None = None
    normalize: bool | None = None
    """None where there is no zoo config that says."""


def read_config(checkpoint: Path, ignore_wrappers: bool) -> Config:
    if (path := _find(checkpoint)) is None:
        return Config()
    try:
        return _config(path, _settings(path), ignore_wrappers)
    except (yaml.YAMLError, ValueError, TypeError, OSError, RecursionError) as error:
        message = (
            f"Cannot read {path}, which says how {checkpoint.name} was trained: "
            f"{' '.join(str(error).split()):.300}. Fix it, or move it away."
        )
        raise ScrimmageError("bad_config", message) from None


def _find(checkpoint: Path) -> Path | None:
    """`ENV/config.yml` beside `ENV.zip` and the run's other zips; on the Hub, right beside them."""
    folder = checkpoint.parent
    for path in (folder / checkpoint.stem / "config.yml", folder / "config.yml"):
        if path.is_file():
            return path
    found = [path for path in folder.glob("*/config.yml") if not any(path.parent.glob("*.zip"))]
    return found[0] if len(found) == 1 else None


def _settings(path: Path) -> dict[str, Any]:
    document = yaml.load(path.read_bytes(), _Loader)
    if isinstance(document, list) and len(document) == 1:  # This is an OrderedDict's arguments.
        document = document[0]
    if not document or isinstance(document, str):
        raise ValueError("it holds no settings")
    return dict(document)


def _config(path: Path, settings: dict[str, Any], ignore_wrappers: bool) -> Config:
    frame_stack, wrap = _count(settings.get("frame_stack")), None
    for name, arguments in _wrappers(settings):
        kind = name.rpartition(".")[2]
        # Neither changes what the network sees, and scores are over whole, unclipped games.
        unknown = set(arguments) - {"clip_reward", "terminal_on_life_loss"}
        if kind == _ATARI and not unknown:
            wrap = "atari"
        elif kind == _FRAME_STACK and set(arguments) == {"n_stack"} and frame_stack is None:
            frame_stack = _count(arguments["n_stack"])
        elif kind not in _HARMLESS and not ignore_wrappers:
            named = f"{name} with {', '.join(arguments)}" if arguments else name
            message = (
                f"{path} says that training used the wrapper {named}, which Scrimmage does not "
                "apply. Serve the wrapped environment as a plug-in, with `ignore_wrappers=True`."
            )
            raise ScrimmageError("unknown_wrapper", message, 422, "ignore_wrappers")
    # Other tools write a config.yml too, and theirs may omit VecNormalize although it was used.
    tells = "normalize" in settings or "n_timesteps" in settings
    return Config(
        path, frame_stack, wrap, _normalizes(settings.get("normalize")) if tells else None
    )


def _wrappers(settings: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    found: list[tuple[str, dict[str, Any]]] = []
    for key in ("env_wrapper", "vec_env_wrapper"):
        listed = settings.get(key, "null")
        for entry in listed if isinstance(listed, list) else [listed]:
            if isinstance(entry, dict):
                found += [(name, {} if _is_null(v) else dict(v)) for name, v in entry.items()]
            elif not isinstance(entry, str):
                raise ValueError(f"{key} holds no wrapper's name")
            elif not _is_null(entry):
                found.append((entry, {}))
    return found


def _normalizes(value: Any) -> bool:
    """`true`, a mapping, or Python source such as `{'norm_obs': True}`, which is not evaluated."""
    if isinstance(value, dict):
        value = value.get("norm_obs", "true")
    if not isinstance(value, str) or _is_null(value) or value.lower() in ("false", "no", "off"):
        return False
    return not re.search(r"norm_obs\W+False", value)


def _count(value: Any) -> int | None:
    if _is_null(value):
        return None
    if not isinstance(value, str) or not value.strip().isdecimal():
        raise ValueError("the number of stacked frames is not a whole number")
    return int(value)


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value.lower() in ("", "~", "null", "none"))
