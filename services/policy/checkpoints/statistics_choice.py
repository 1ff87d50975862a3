"""Decides whether a checkpoint plays with VecNormalize statistics, or the user must be asked."""

from dataclasses import replace

from scrimmage.services.policy.checkpoints.errors import CheckpointError
from scrimmage.services.policy.checkpoints.normalization import add_statistics
from scrimmage.services.policy.checkpoints.sb3 import OFF_POLICY
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.networks.description import (
    NetworkFile,
)


def with_statistics(
    file: NetworkFile, was_normalized: bool | None, options: ReadOptions, statistics: bytes | None
) -> NetworkFile:
    """`file` with the saved VecNormalize applied if it should be, and a note on any doubt."""
    if any(given.normalization for given in file.description.inputs):
        if statistics is None:
            return file
        raise CheckpointError(
            "This policy file has its statistics inside. Leave out `vecnormalize=FILE`."
        )
    if statistics is None:
        return _noted(file, _missing_statistics(file, was_normalized, options))
    is_stray = was_normalized is False and options.found_statistics and not options.normalized
    if (was_normalized is False and options.shared_statistics) or (
        is_stray and options.allow_unnormalized
    ):
        return _noted(file, "Its folder's VecNormalize statistics are not used: it had none.")
    kept = tuple(note for note in file.origin.notes if "statistics" not in note)
    origin = file.origin.model_copy(
        update={"shared_statistics": options.shared_statistics, "notes": kept}
    )
    file = replace(add_statistics(file, statistics), origin=origin)
    if not any(given.normalization for given in file.description.inputs):
        return file
    if is_stray:
        raise CheckpointError(
            "This checkpoint seems trained without VecNormalize, and has statistics beside it, "
            "which may be an earlier run's. Pass `vecnormalize=FILE` to apply them, or "
            "`allow_unnormalized=True` to leave them out.",
            "needs_normalization",
        )
    if was_normalized is False:
        return _noted(file, "It plays with VecNormalize statistics, and seems trained without any.")
    shared = (
        "Its VecNormalize statistics are shared by its folder, and may be from another step of "
        "training or another model."
    )
    return _noted(file, shared if options.shared_statistics else None)


def _missing_statistics(
    file: NetworkFile, was_normalized: bool | None, options: ReadOptions
) -> str | None:
    """What to tell the user of a network that plays without statistics."""
    if was_normalized and file.origin.algorithm == "MLP":
        cause = "is laid out as CleanRL's continuous PPO, which normalises observations"
        cure = (
            "CleanRL does not save them: pickle the obs_rms of its NormalizeObservation wrapper, "
            "and pass that as `vecnormalize=FILE`."
        )
        harmless = "if it was trained on raw observations"
    elif was_normalized:
        cause = "was trained under VecNormalize"
        cure = "Put vecnormalize.pkl beside it or pass `vecnormalize=FILE`."
        harmless = "for norm_obs=False"
    else:
        cause = "lies in a folder that shows training under VecNormalize"
        cure = "Pass `vecnormalize=FILE`."
        harmless = "if the network scales its own observations or was trained on raw ones"
    if was_normalized or (was_normalized is None and options.normalized):
        if options.allow_unnormalized:
            return f"It {cause}, and it plays without the statistics (`vecnormalize=FILE`)."
        raise CheckpointError(
            f"This checkpoint {cause}, and would play badly without those statistics. {cure} To "
            f"go on without them, as is right {harmless}, pass `allow_unnormalized=True`.",
            "needs_normalization",
        )
    if options.normalized:
        return f"It {cause}, and it plays without the statistics (`vecnormalize=FILE`)."
    unknown = was_normalized is None and options.normalized is None
    if unknown and file.origin.algorithm in OFF_POLICY:
        return (
            "Its zip does not show whether it was trained under VecNormalize. If it was, it plays "
            "badly without `vecnormalize=FILE`."
        )
    return None


def _noted(file: NetworkFile, note: str | None) -> NetworkFile:
    notes = file.origin.notes
    if note is None or any("VecNormalize" in old or "statistics" in old for old in notes):
        return file
    return replace(file, origin=file.origin.model_copy(update={"notes": (*notes, note)}))
