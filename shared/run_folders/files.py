"""Finds the checkpoints in a training run's folder, and the statistics of each."""

import os
import re
from pathlib import Path, PurePath
from typing import NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.wording import natural

SUFFIXES = (".zip", ".pt", ".pth", ".pt2", ".onnx", ".safetensors", ".cleanrl_model", ".ckpt")
_STATISTICS = re.compile(r"vec_?-?norm(ali[sz]e|ali[sz]ation)?", re.IGNORECASE)
_STEPS = re.compile(r"(\d+)_steps$")
_NOT_A_POLICY = re.compile(r"optim|replay_buffer|trainer_state|pytorch_variables", re.IGNORECASE)
_HUB_LOGS = "train_eval_metrics.zip"
"""The zoo uploads this beside each checkpoint."""


class Statistics(NamedTuple):
    path: Path
    shared: bool


def find(folder: str | os.PathLike[str]) -> tuple[list[Path], list[tuple[Path, str]]]:
    """The checkpoints in and below `folder`, in natural order, and the files skipped, with why."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise ScrimmageError("unreadable_file", f"There is no folder {root}.")
    if is_unzipped(root):
        return [root], []
    checkpoints, skipped = [], []
    for path in sorted(root.iterdir(), key=lambda path: natural(path.name)):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            # Links to folders are not followed, since they can form a loop.
            found, passed = (
                ([], [(path, "a link to a folder")]) if path.is_symlink() else find(path)
            )
            checkpoints += found
            skipped += passed
        elif why := _why_skipped(path):
            skipped.append((path, why))
        else:
            checkpoints.append(path)
    return checkpoints, skipped


def is_unzipped(path: Path) -> bool:
    """Whether `path` is the folder that a Stable-Baselines3 zip unpacks to."""
    return (path / "data").is_file() and (path / "policy.pth").is_file()


def is_checkpoint_name(path: PurePath) -> bool:
    return _why_no_checkpoint(path) is None


def is_statistics(path: Path) -> bool:
    return path.suffix == ".pkl" and bool(_STATISTICS.search(path.stem) or _holds_statistics(path))


def step_in_name(path: Path) -> int | None:
    """The number in `model_90.zip` or `rl_model_500_steps.zip`; not in `CartPole-v1.zip`."""
    match = re.search(r"(?:^|[_\-=]|step|iter|epoch)(\d{1,15})(?:_?steps?)?$", path.stem)
    return int(match[1]) if match else None


def find_statistics(checkpoint: Path) -> Statistics | None:
    """The checkpoint's own VecNormalize file, or else the only one of its run's folder."""
    folder = checkpoint.parent
    beside = _statistics_in(folder)
    own = [path for path in beside if _owner(path) == _words(checkpoint.stem)]
    if (step := step_in_name(checkpoint)) is not None:
        own += [path for path in beside if _owner(path) in ([str(step)], [str(step), "steps"])]
    own += [path for path in [checkpoint.with_suffix(".pkl")] if _holds_statistics(path)]
    own += _statistics_in(folder / checkpoint.stem)
    if own:
        return Statistics(own[0], shared=False)
    # The zoo keeps a run's statistics in the folder named after the environment.
    below = sorted(folder.glob("*/vec*normalize.pkl"))
    zoo = [path for path in below if not _owner(path) and _is_zoo_folder(path.parent)]
    if not beside and not zoo:
        return None
    # A file named after a step or after another checkpoint is not shared by the whole run.
    zips = [_words(path.stem) for path in folder.glob("*.zip") if path.name != _HUB_LOGS]
    common = [path for path in beside if not _STEPS.search(path.stem) and _owner(path) not in zips]
    if len(zips) <= 1 and common and not any(map(_owner, common)):
        return Statistics(common[0], shared=False)
    if len(common + zoo) != 1:
        return None
    alone = common and len(zips) <= 1
    return Statistics((common + zoo)[0], shared=not alone)


def _is_zoo_folder(folder: Path) -> bool:
    """The zoo's layout is `ENV_1/ENV/`; any other folder with a zip inside is another run."""
    return not any(folder.glob("*.zip"))


def _statistics_in(folder: Path) -> list[Path]:
    paths = sorted(folder.glob("*.pkl")) if folder.is_dir() else []
    return [p for p in paths if _STATISTICS.search(p.stem) and not p.name.startswith(".")]


def _holds_statistics(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return b"VecNormalize" in stream.read(200)


def _why_skipped(path: Path) -> str | None:
    return _why_no_checkpoint(path) or (None if path.is_file() else "a broken link")


def _why_no_checkpoint(path: PurePath) -> str | None:
    if _STATISTICS.search(path.stem) and path.suffix == ".pkl":
        return "VecNormalize statistics"
    if path.suffix.lower() not in SUFFIXES or path.name == _HUB_LOGS:
        return "not a checkpoint"
    if _NOT_A_POLICY.search(path.stem) and path.suffix.lower() != ".zip":
        return "a trainer's state"
    return None


def _owner(statistics: Path) -> list[str]:
    return _words(_STATISTICS.sub("", statistics.stem))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)
