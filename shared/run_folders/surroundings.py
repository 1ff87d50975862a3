"""What the files around a checkpoint say of how to read it."""

from pathlib import Path
from typing import Any, NamedTuple

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.run_folders.files import find_statistics
from scrimmage.shared.run_folders.steps import step_in_name
from scrimmage.shared.run_folders.zoo import read_config


class FolderHints(NamedTuple):
    options: dict[str, Any]
    """Defaults for its `ReadOptions`."""
    statistics: Path | None = None
    unnormalized: ScrimmageError | None = None
    """Set if it was trained with statistics that are missing."""


def surroundings(
    path: Path, is_sb3: bool, *, has_statistics: bool, ignore_wrappers: bool = False
) -> FolderHints:
    """What the files beside a checkpoint say of it, such as its statistics and its wrappers."""
    options: dict[str, Any] = {"step": step_in_name(path)}
    if not is_sb3:
        if path.suffix in (".onnx", ".pt", ".pth") and find_statistics(path):
            # The statistics may be inside the graph or another model's, so the user is asked.
            options["normalized"] = True
        return FolderHints(options)
    config = read_config(path, ignore_wrappers)
    options |= {"frame_stack": config.frame_stack, "trained_wrap": config.wrap}
    options |= {"normalized": config.normalize, "trained_env_args": config.env_args}
    options["trained_env"] = config.env
    if not has_statistics and (found := find_statistics(path)):
        options |= {"found_statistics": True, "shared_statistics": found.shared}
        return FolderHints(options, found.path)
    if has_statistics or not config.normalize:
        return FolderHints(options)
    message = (
        f"{path} was trained under VecNormalize, says {config.path}, and those statistics "
        "are not beside it. Pass `vecnormalize=FILE`, or `allow_unnormalized=True` to go "
        "on without them."
    )
    error = ScrimmageError("needs_normalization", message, 422, "vecnormalize")
    return FolderHints(options, None, error)
