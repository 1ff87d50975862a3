"""Fetches `hf:OWNER/REPO[@REVISION][/FILE]` from the Hugging Face Hub, into its usual cache."""

import os
import re
from glob import escape
from pathlib import Path, PurePosixPath
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.run_folders.files import is_checkpoint_name

PREFIX = "hf:"
_NAME = re.compile(r"hf:([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.+))?")
_BESIDE = ("*config.yml", "*args.yml", "*vec*norm*.pkl")
"""What says how a checkpoint was trained."""


def is_on_hub(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and str(source).startswith(PREFIX)


def fetch(name: str) -> Path:
    """The checkpoint's path in the cache, with the files that belong to it beside it."""
    if (parsed := _NAME.fullmatch(name)) is None:
        message = f"{name!r} is not hf:OWNER/REPO, with @REVISION or /FILE after it if need be."
        raise ScrimmageError("bad_option", message)
    repository, revision, wanted = parsed.groups()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import huggingface_hub as hub
    except ImportError:
        message = f"{name} needs huggingface_hub. Install it here: pip install 'scrimmage[hub]'"
        raise ScrimmageError("missing_dependency", message) from None
    try:
        chosen = _choose(name, _files(hub, repository, revision), wanted)
        patterns = [escape(chosen), escape(f"{chosen}.data"), *_BESIDE]
        folder = hub.snapshot_download(repository, revision=revision, allow_patterns=patterns)
    except ScrimmageError:
        raise
    except Exception as error:  # The errors of its HTTP library differ between its versions.
        cause = " ".join(str(error).split())
        message = (
            f"Cannot fetch {name}: {cause:.300}. Check the name, and for a private repository, "
            "that HF_TOKEN is set."
        )
        raise ScrimmageError("unreadable_file", message) from None
    return Path(str(folder), chosen)


def _files(hub: Any, repository: str, revision: str | None) -> list[str]:
    from huggingface_hub import constants

    if not constants.HF_HUB_OFFLINE:
        return hub.list_repo_files(repository, revision=revision)
    cached = Path(hub.snapshot_download(repository, revision=revision, allow_patterns=_BESIDE))
    return [path.relative_to(cached).as_posix() for path in cached.rglob("*")]


def _choose(name: str, files: list[str], wanted: str | None) -> str:
    if wanted in files:
        return wanted
    # The zoo uploads each zip twice: whole, and unpacked into a folder of its name.
    unpacked = {file.removesuffix(".zip") for file in files if file.endswith(".zip")}
    paths = (PurePosixPath(file) for file in sorted(files))
    found = [str(p) for p in paths if is_checkpoint_name(p) and str(p.parent) not in unpacked]
    if wanted is None and len(found) == 1:
        return found[0]
    if wanted is not None:
        message = f"There is no file {name}.{suggest(wanted, found)}"
    elif found:
        message = (
            f"{name} holds {len(found)} checkpoints ({', '.join(found[:8])}). Name one, as in "
            f"{name}/{found[0]}."
        )
    else:
        message = f"{name} holds no checkpoint: its files are {', '.join(files[:8]) or 'none'}."
    raise ScrimmageError("unreadable_file", message)
