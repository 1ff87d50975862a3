"""Turn folders and policies into a ranking's candidates. A folder's bad files are skipped."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scrimmage.client.uploads import Entrants, as_list, label, split_options
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.names import parse_name
from scrimmage.shared.contracts.skipped import refusal
from scrimmage.shared.run_folders.files import SUFFIXES, find, is_checkpoint_folder

POLL_SECONDS = 0.5
SETTLE_SECONDS = 1.0
"""How long a watched file must stay unchanged before it is read."""
_MOST_SKIPPED = 1000


@dataclass(frozen=True)
class Found:
    """A checkpoint that was found in a folder, rather than named by the user."""

    path: Path


@dataclass(frozen=True)
class OnSide:
    """A policy, a folder or a `Found`, which keeps this side."""

    source: Any
    side: str


def with_sides(policies: Any, sides: Mapping[str, Any] | None) -> list[Any]:
    """`policies`, and those that `sides` lists under each side's name."""
    if not isinstance(sides, Mapping | None):
        raise ScrimmageError("bad_option", "sides maps each side's name to its policies.")
    kept = (OnSide(one, side) for side, own in (sides or {}).items() for one in as_list(own))
    return [*as_list(policies), *kept]


async def request(
    uploads: Entrants, env: str, policies: Any, options: Mapping[str, Any]
) -> dict[str, Any]:
    """The body of a ranking's request, with every file uploaded."""
    fields, reading = split_options(options)
    sources, passed = await asyncio.to_thread(_expand, as_list(policies))
    results = await asyncio.gather(*(candidate(uploads, source, reading) for source in sources))
    failed = [result for result in results if isinstance(result, tuple)]
    skipped = [{"policy": label(path), "reason": label(why)} for path, why in failed + passed]
    candidates = [result for result in results if not isinstance(result, tuple)]
    if not sources:
        raise ScrimmageError("nothing_to_rank", "Name at least one policy or folder.")
    if not candidates:
        reasons = [(entry["policy"], entry["reason"]) for entry in skipped]
        raise refusal("nothing_to_rank", "No checkpoint could be read.", reasons, 400)
    if len(skipped) > _MOST_SKIPPED:
        rest = {"policy": f"{len(skipped) - _MOST_SKIPPED:,} more files", "reason": "not listed"}
        skipped[_MOST_SKIPPED:] = [rest]
    anchor = fields.get("anchor")
    if anchor is not None and (not isinstance(anchor, str) or os.path.lexists(anchor)):
        fields["anchor"] = await uploads.entrant(anchor, reading)
    return {"env": env, "policies": candidates, "skipped": skipped, **fields}


def arrivals(policies: Any) -> AsyncIterator[list[Any]]:
    """Yield the ready `policies`, and then each checkpoint that is written to their folders.

    A file is ready once it has stopped changing. One whose writer only paused fails to read, and
    comes again when it has changed.
    """
    policies = as_list(policies)
    folders = [policy for policy in policies if _is_folder(policy)]
    if not folders:
        raise ScrimmageError("bad_option", "Watching needs a folder that exists. Make it first.")
    return _arrivals(folders, [policy for policy in policies if not _is_folder(policy)])


async def _arrivals(folders: list[Any], ready: list[Any]) -> AsyncIterator[list[Any]]:
    seen: dict[Found | OnSide, tuple[object, float]] = {}
    given: dict[Found | OnSide, object] = {}
    began = None
    while True:
        states = await asyncio.to_thread(_file_versions, folders)
        now = time.monotonic()
        for found, state in states.items():
            if found not in seen or seen[found][0] != state:
                seen[found] = state, now
            elif now - seen[found][1] >= SETTLE_SECONDS and given.get(found) != state:
                given[found] = state
                ready.append(found)
        # What was there from the start comes as one batch, as it would without watching.
        began = began or now
        if ready and (not seen or now - began >= SETTLE_SECONDS):
            yield ready
            ready = []
        await asyncio.sleep(POLL_SECONDS)


def _is_folder(policy: Any) -> bool:
    if isinstance(policy, OnSide):
        return _is_folder(policy.source)
    if not isinstance(policy, str | os.PathLike) or parse_name(str(policy)).reserved:
        return False
    path = Path(policy).expanduser()
    return os.path.isdir(path) and not is_checkpoint_folder(path)  # noqa: PTH112 (it never raises)


def _expand(policies: Sequence[Any]) -> tuple[list[Any], list[tuple[Path, str]]]:
    sources: list[Any] = []
    skipped = []
    for policy in policies:
        if isinstance(policy, OnSide):
            own, passed = _expand([policy.source])
            sources += (OnSide(source, policy.side) for source in own)
            skipped += passed
            continue
        if not _is_folder(policy):
            sources += as_list(policy)
            continue
        checkpoints, passed = find(policy)
        if not checkpoints:
            others = f" It has {len(passed):,} other files." if passed else ""
            message = (
                f"There is no checkpoint in or below {label(policy)}. Looked for files ending in "
                f"{', '.join(SUFFIXES)}, and for others that PyTorch, Stable-Baselines3, Keras, "
                f"numpy, Flax or orbax saved.{others}"
            )
            raise ScrimmageError("nothing_to_rank", message)
        sources += map(Found, checkpoints)
        skipped += passed
    return sources, skipped


async def candidate(uploads: Entrants, source: Any, reading: dict[str, Any]) -> Any:
    """An entrant or, for a found file that cannot be read, the reason why it is skipped."""
    if isinstance(source, OnSide):
        entrant = await candidate(uploads, source.source, reading)
        entrant = {"policy": entrant} if isinstance(entrant, str) else entrant
        return entrant if isinstance(entrant, tuple) else entrant | {"side": source.side}
    if not isinstance(source, Found):
        return await uploads.entrant(source, reading)
    try:
        return await uploads.entrant(source.path, reading) | {"optional": True}
    except ScrimmageError as error:
        is_general = error.code in ("bad_option", "bad_loader")
        if error.status >= 500 or error.status in (401, 403, 429) or is_general:
            raise
        return source.path, error.message.removeprefix(f"{label(source.path)}: ")


def _file_versions(folders: Sequence[Any]) -> dict[Found | OnSide, object]:
    """For each checkpoint, a value that changes whenever it is written to."""
    states: dict[Found | OnSide, object] = {}
    for folder in folders:
        if isinstance(folder, OnSide):
            own = _file_versions([folder.source])
            states |= {OnSide(found, folder.side): state for found, state in own.items()}
            continue
        try:
            for path in find(folder)[0]:
                files = sorted(path.rglob("*")) if path.is_dir() else [path]
                stats = map(Path.stat, files)
                states[Found(path)] = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
        except (OSError, ScrimmageError):
            continue  # The trainer has just moved or deleted something; the next scan finds it.
    return states
