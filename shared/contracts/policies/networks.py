"""The description of a network: its inputs, layers and outputs, without its weights."""

import math
from typing import Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, JsonValue, NonNegativeInt, PositiveInt, model_validator

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import Record, SpaceField
from scrimmage.shared.contracts.environments.wrappers import Wrap
from scrimmage.shared.contracts.errors import ScrimmageError, first_option
from scrimmage.shared.contracts.options import Activation, FirstAction, Squash

MASK_KEYS = ("action_mask", "action_masks", "mask")
"""Inputs of these names take the legal actions, unless the observation has such a part itself."""

SB3_ALGORITHMS = (
    "A2C", "PPO", "TRPO", "MaskablePPO", "RecurrentPPO", "DQN", "QR-DQN", "DDPG", "TD3", "SAC",
    "TQC", "ARS",
)  # fmt: skip
LOADER = "loader"
UNKNOWN_TRAINERS = ("MLP", "ONNX", LOADER)
"""What stands for the algorithm where a file does not tell it."""

Output = Literal["auto", "logits", "probabilities", "values", "gaussian", "actions"]
Question = Literal["head", "squash", "max_action"]


class Misfit(ScrimmageError):
    def __init__(self, cause: str) -> None:
        super().__init__("policy_does_not_fit", cause, 422, first_option(cause))


def flat_size(space: Space) -> int:
    """The width of a value as Gymnasium flattens it, with discrete parts one-hot, and no text."""
    discrete = ("Discrete", "MultiDiscrete")
    leaves = [leaf for leaf in space.leaves() if leaf.kind != "Text"]
    return sum(leaf.mask_size if leaf.kind in discrete else leaf.size for leaf in leaves)


class _Part(Record):
    # An unknown field might change the actions, so it cannot be ignored.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Layer(_Part):
    op: Literal["linear", "conv", "flatten", "lstm", "prelu", "clip", "sde", "atoms"] | Activation
    name: str = ""
    """Its tensors are `NAME.weight`, `NAME.bias` and so on."""
    stride: PositiveInt = 1


class Normalization(_Part):
    """`(x - NAME.mean) / NAME.std`, clipped. Statistics of one frame apply before stacking."""

    name: str
    clip: float = Field(gt=0)


class Input(_Part):
    """One array that the network takes: the observation, or one part of a Dict."""

    key: str | None = None
    shape: tuple[PositiveInt, ...]
    """After frames are stacked and discrete values are made one-hot."""
    choices: tuple[PositiveInt, ...] = ()
    """If it was trained on discrete values, how many each can take."""
    ignores_start: bool = False
    """Whether a discrete value is its own place among the choices, whatever the space's start."""
    channels_first: bool = False
    """An image: one that comes with its channels last is transposed."""
    pixels: bool = False
    """Bytes, which are divided by 255."""
    normalization: Normalization | None = None
    layers: tuple[Layer, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stack_axis(self) -> int:
        return 0 if self.channels_first else -1


class Description(_Part):
    """Everything that affects a policy's actions, apart from its tensors."""

    inputs: tuple[Input, ...] = ()  # A loader's model takes the observation as it is.
    layers: tuple[Layer, ...] = ()
    """They take the inputs, each after its own layers, flattened and joined."""
    graph: bool = False
    """Instead of layers, the tensor `graph` holds the bytes of an ONNX model."""
    loader: str = Field(default="", max_length=300)
    """Instead of layers, the loader with this key opens the tensor `checkpoint`."""
    memory: NonNegativeInt = 0
    """How many float32 numbers of recurrent state it carries."""
    output: Output = "auto"
    """What its outputs are. `auto` is logits for discrete actions, and else the actions."""
    outputs: NonNegativeInt = 0
    """How many it gives. For a loader it is 0, and each pass is checked instead."""
    squash: Squash | None = None
    """How outputs are brought within a Box's bounds, if that is known. `none` leaves them."""
    unanswered: tuple[Question, ...] = ()
    """Options that neither its file nor its user gave. A job that depends on one asks for it."""
    action_space: SpaceField | None = None
    """The space that it was trained on, if that is known."""
    first_action: FirstAction | None = None
    """Where `action_space` is not known: what its first output means if a Discrete has a start."""
    needs_mask: bool = False
    frame_stack: int = Field(default=1, ge=1, le=64)
    wrap: Wrap = None
    env_args: dict[str, JsonValue] = Field(default={})
    """The environment's arguments in training."""

    @model_validator(mode="after")
    def _has_ends(self) -> Self:
        if not (self.loader or (self.inputs and self.outputs)):
            raise ValueError("a network needs at least one input and one output")
        return self

    @property
    def takes_mask(self) -> bool:
        return any(given.key in MASK_KEYS for given in self.inputs)

    def frames(self, given: Input) -> int:
        return 1 if given.key in MASK_KEYS else self.frame_stack

    def frame_shape(self, given: Input) -> tuple[int, ...]:
        """The shape of an input before frames are stacked."""
        shape = list(given.shape)
        if shape:
            shape[given.stack_axis] //= self.frames(given)
        return tuple(shape)

    def history(self, given: Input) -> tuple[np.dtype[Any], int]:
        """The dtype and the size in bytes of the earlier frames that an input keeps."""
        dtype = np.dtype(np.uint8 if given.pixels and not given.normalization else np.float32)
        return dtype, (given.size - math.prod(self.frame_shape(given))) * dtype.itemsize

    @property
    def state_bytes(self) -> int:
        return 4 * self.memory + sum(self.history(given)[1] for given in self.inputs)
