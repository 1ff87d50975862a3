"""Describes a checkpoint that a loader opens. Its bytes are stored as they are."""

import zipfile

import numpy as np

from scrimmage.services.policy.checkpoints.errors import CheckpointError
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.networks import LOADER, Description, Question
from scrimmage.shared.contracts.policies.records import PolicyInfo, ReadOptions
from scrimmage.shared.networks.description import NetworkFile, Origin, check_network_size
from scrimmage.shared.networks.loaders.checkpoint import RawCheckpoint, suffix_of

REPLAY_NOTE = (
    "It plays through a loader. A model's last bit may depend on the batch, so a replay is not "
    "promised to repeat its episode."
)
_STATE_DICT_OPTIONS = ("activation", "last_activation", "actor", "max_action", "ignore_tensors")


def checked_checkpoint(
    data: bytes, source: str | None, options: ReadOptions, normalization: bytes | None
) -> RawCheckpoint:
    """Refuse what cannot be played, before any of the loader's code runs."""
    unused = [name for name in _STATE_DICT_OPTIONS if getattr(options, name) is not None]
    if normalization is not None:
        unused.append("vecnormalize")
    if unused:
        message = f"`{unused[0]}=...` does not apply with a loader. Let its model do that itself."
        raise ScrimmageError("bad_option", message, option=unused[0])
    if (options.frame_stack or 1) > 1:
        message = (
            "A loader's model gets observations as the environment gives them. To stack frames, "
            f'add `wrap="FrameStackObservation(stack_size={options.frame_stack})"`.'
        )
        raise ScrimmageError("bad_option", message, option="wrap")
    checkpoint = RawCheckpoint(data, suffix_of(source or ""))
    try:
        check_network_size(checkpoint.unpacked_bytes)
    except zipfile.BadZipFile as error:
        raise CheckpointError(f"This packed folder is damaged: {error}.") from None
    return checkpoint


def loaded_file(
    checkpoint: RawCheckpoint, options: ReadOptions, key: str, name: str, memory: int
) -> NetworkFile:
    """The file to store. `key` and `name` are the loader's, and `memory` is its model's."""
    unanswered: tuple[Question, ...] = () if options.head else ("head",)
    network = Description(
        loader=key,
        memory=memory,
        output=options.head or "auto",
        squash=options.squash,
        unanswered=unanswered,
        first_action=options.first_action,
        wrap=options.wrap or options.trained_wrap,
        env_args=options.trained_env_args,
    )
    origin = Origin(
        algorithm=LOADER,
        loader=name,
        suffix=checkpoint.suffix,
        step=options.step,
        env=options.trained_env,
        wrap=options.trained_wrap,
    )
    return NetworkFile(network, {"checkpoint": np.frombuffer(checkpoint.data, np.uint8)}, origin)


def loaded_info(file: NetworkFile) -> PolicyInfo:
    network = file.description
    check_network_size(network.state_bytes)
    return PolicyInfo(
        id=file.id,
        algorithm=LOADER,
        step=file.origin.step,
        state_bytes=network.state_bytes,
        can_sample=network.output not in ("values", "actions"),
        wrap=network.wrap,
        trained_env=file.origin.env,
        trained_wrap=file.origin.wrap,
        layers=(f"the model of {file.origin.loader}",),
        observations="as the environment gives them",
        actions="its model's outputs" if network.output == "auto" else network.output,
        notes=(REPLAY_NOTE,),
        network=network,
    )
