"""Finds the checkpoints in a training run's folder, and the statistics of each."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path, PurePath
from typing import NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.other_formats import format_of_folder, may_need_loader
from scrimmage.shared.run_folders.patterns import is_hidden
from scrimmage.shared.run_folders.steps import step_in_name
from scrimmage.shared.wording import natural

SUFFIXES = (".zip", ".pt", ".pth", ".pt2", ".onnx", ".safetensors", ".cleanrl_model", ".ckpt")
_SAVED_BY_TORCH_OR_SB3 = re.compile(
    rb"PK\x03\x04.{22}(\x04\x00..data|.{4}[^/]+/data\.pkl)|\x80.{1,10}\x8a\x0a\x6c\xfc\x9c\x46",
    re.DOTALL,
)
"""How such a file starts: as a zip whose first entry is `data` or `NAME/data.pkl`, or with the
magic number of PyTorch's older format."""
_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".crdownload")
"""A file with such a suffix is still being written, and will be renamed."""
_STATISTICS = re.compile(r"vec_?-?norm(ali[sz]e|ali[sz]ation)?", re.IGNORECASE)
_STEPS = re.compile(r"(\d+)_steps$")
_NOT_A_POLICY = re.compile(r"optim|replay_buffer|trainer_state|pytorch_variables", re.IGNORECASE)
_ACTOR_WORDS = {"actor", "policy", "pi"}
_CRITIC_WORDS = {"critic", "value", "vf", "qf", "q"}
_HUB_LOGS = "train_eval_metrics.zip"
"""The zoo uploads this beside each checkpoint."""
_SB3_LOGS = "evaluations.npz"
_SETTLED_SECONDS = 2
"""Some file systems keep times this coarsely, so a later change may not alter a newer time."""


class Statistics(NamedTuple):
    path: Path
    shared: bool


class Listing:
    """What a folder holds. It is read once, since each of thousands of checkpoints asks."""

    def __init__(self, folder: Path) -> None:
        self._paths: list[Path] = []
        with suppress(OSError):
            self._paths = sorted(folder.iterdir())

    @cached_property
    def folders(self) -> list[Path]:
        return [path for path in self._paths if path.is_dir()]

    @cached_property
    def zips(self) -> list[Path]:
        return [path for path in self._paths if path.suffix == ".zip"]

    @cached_property
    def statistics(self) -> list[Path]:
        named = (p for p in self._paths if p.suffix == ".pkl" and _STATISTICS.search(p.stem))
        return [path for path in named if not path.name.startswith(".")]

    @cached_property
    def by_owner(self) -> dict[tuple[str, ...], list[Path]]:
        """The statistics, by the other words in their names."""
        owned = defaultdict(list)
        for path in self.statistics:
            owned[_owner(path)].append(path)
        return dict(owned)

    @cached_property
    def models(self) -> list[tuple[str, ...]]:
        return [_words(path.stem) for path in self.zips if path.name != _HUB_LOGS]

    @cached_property
    def common(self) -> list[Path]:
        """The statistics that are named after no step and no checkpoint."""
        models = {*self.models}
        return [p for p in self.statistics if not _STEPS.search(p.stem) and _owner(p) not in models]


def listing(folder: Path) -> Listing:
    with suppress(OSError):
        if time.time() - (status := folder.stat()).st_ctime > _SETTLED_SECONDS:
            return _kept_listing(folder, status.st_dev, status.st_ino, status.st_ctime_ns)
    return Listing(folder)


@lru_cache(maxsize=64)
def _kept_listing(folder: Path, *version: int) -> Listing:
    return Listing(folder)


def find(folder: str | os.PathLike[str]) -> tuple[list[Path], list[tuple[Path, str]]]:
    """The checkpoints in and below `folder`, in natural order, and the files skipped, with why.

    A numpy, Keras or Flax file counts only where there is no other checkpoint, since trainers
    write their logs in some of those formats too.
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise ScrimmageError("unreadable_file", f"There is no folder {root}.")
    checkpoints, skipped = _find(root, any_format=False)
    return (checkpoints, skipped) if checkpoints else _find(root, any_format=True)


def _find(root: Path, any_format: bool) -> tuple[list[Path], list[tuple[Path, str]]]:
    if is_checkpoint_folder(root):
        return [root], []
    checkpoints = []
    skipped = []
    paths = sorted(root.iterdir(), key=lambda path: natural(path.name))
    actors = {_rest_of_name(path, _ACTOR_WORDS) for path in paths} - {None}
    for path in paths:
        if is_hidden(path.name):
            continue
        if path.is_dir():
            # Links to folders are not followed, since they can form a loop.
            if path.is_symlink():
                skipped.append((path, "a link to a folder"))
                continue
            found, passed = _find(path, any_format)
            checkpoints += found
            skipped += passed
        elif why := _why_skipped(path, any_format):
            skipped.append((path, why))
        elif actors and _rest_of_name(path, _CRITIC_WORDS) in actors:
            skipped.append((path, "the critic of an actor beside it"))
        else:
            checkpoints.append(path)
    return checkpoints, skipped


def is_unzipped(path: Path) -> bool:
    """Whether `path` is the folder that a Stable-Baselines3 zip unpacks to."""
    return (path / "data").is_file() and (path / "policy.pth").is_file()


def is_checkpoint_folder(path: Path) -> bool:
    """Whether `path` is a folder that is one checkpoint, and not a folder of checkpoints."""
    return is_unzipped(path) or format_of_folder(path) is not None


def is_checkpoint_name(path: PurePath) -> bool:
    """For a file that is not on this machine, and so can be judged only by its name."""
    return _why_no_checkpoint(path, _has_checkpoint_suffix(path)) is None


def is_checkpoint(path: Path, any_format: bool = False) -> bool:
    """With `any_format`, the files that only a loader can read count too."""
    return _why_skipped(path, any_format) is None


def is_statistics(path: Path) -> bool:
    return path.suffix == ".pkl" and bool(_STATISTICS.search(path.stem) or _holds_statistics(path))


def find_statistics(checkpoint: Path) -> Statistics | None:
    """The checkpoint's own VecNormalize file, or else the only one of its run's folder."""
    beside = listing(checkpoint.parent)
    owners = [_words(checkpoint.stem)]
    if (step := step_in_name(checkpoint)) is not None:
        spelled = [word for word in owners[0] if step_in_name(PurePath(word)) == step]
        owners += [(word, *unit) for word in (str(step), *spelled) for unit in ((), ("steps",))]
    own = [path for owner in owners for path in beside.by_owner.get(owner, ())]
    own += [path for path in [checkpoint.with_suffix(".pkl")] if _holds_statistics(path)]
    own += listing(checkpoint.parent / checkpoint.stem).statistics
    if own:
        return Statistics(own[0], shared=False)
    # The zoo keeps a run's statistics in the folder named after the environment.
    below = (path for folder in beside.folders for path in sorted(folder.glob("vec*normalize.pkl")))
    zoo = [path for path in below if not _owner(path) and is_zoo_folder(path.parent)]
    common = beside.common
    is_only_model = len(beside.models) <= 1
    if is_only_model and common and not any(map(_owner, common)):
        return Statistics(common[0], shared=False)
    if len(common + zoo) != 1:
        return None
    return Statistics((common + zoo)[0], shared=not (common and is_only_model))


def is_zoo_folder(folder: Path) -> bool:
    """The zoo's layout is `ENV_1/ENV/`; any other folder with a zip inside is another run."""
    return not listing(folder).zips


def _holds_statistics(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return b"VecNormalize" in stream.read(200)


def _rest_of_name(path: Path, roles: set[str]) -> tuple[str, ...] | None:
    """The other words of a name that has one of `roles`. Numbers are left out."""
    words = re.findall(r"[a-z]+", re.sub(r"\d[km]?(?![a-z])", "_", path.name.lower()))
    return tuple(word for word in words if word not in roles) if roles & {*words} else None


def _why_skipped(path: Path, any_format: bool) -> str | None:
    has_format = _has_checkpoint_suffix(path) or _starts_as_checkpoint(path)
    if any_format and not has_format and path.suffix.lower() not in _UNFINISHED:
        has_format = may_need_loader(path) and not is_statistics(path)
    return _why_no_checkpoint(path, has_format) or (None if path.is_file() else "a broken link")


def _has_checkpoint_suffix(path: PurePath) -> bool:
    return path.name.lower().removesuffix(".tar").endswith(SUFFIXES)


def _starts_as_checkpoint(path: Path) -> bool:
    """Trainers save under any name, such as `policy.pkl` or `checkpoint_500`."""
    if path.is_file() and path.suffix.lower() not in _UNFINISHED:
        with suppress(OSError), path.open("rb") as stream:
            return bool(_SAVED_BY_TORCH_OR_SB3.match(stream.read(300)))
    return False


def _why_no_checkpoint(path: PurePath, has_format: bool) -> str | None:
    if _STATISTICS.search(path.stem) and path.suffix == ".pkl":
        return "VecNormalize statistics"
    if not has_format or path.name in (_HUB_LOGS, _SB3_LOGS):
        return "not a checkpoint"
    if _NOT_A_POLICY.search(path.stem) and path.suffix.lower() != ".zip":
        return "a trainer's state"
    return None


def _owner(statistics: Path) -> tuple[str, ...]:
    return _words(_STATISTICS.sub("", statistics.stem))


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name))
