"""The options that say how to read a checkpoint."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from scrimmage.shared.contracts.options.declaration import Option

if TYPE_CHECKING:
    from os import PathLike

Activation = Literal[
    "tanh", "relu", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "mish", "sigmoid",
    "softplus", "softsign", "relu6", "hardtanh", "hardswish", "hardsigmoid", "logsigmoid",
    "tanhshrink", "softshrink", "hardshrink", "identity",
]  # fmt: skip
FirstAction = Literal["zero", "start"]
Squash = Literal["clip", "tanh", "rescale", "none"]
_reading = partial(Option, panel="Checkpoints")


class CheckpointOptions(TypedDict, total=False):
    """What a user says about a checkpoint that the file cannot say itself."""

    loader: Annotated[
        Any,
        # Its flag is among the services', since a command also installs the loader.
        Option(
            "An installed loader, as FILE:FUNCTION: your own code, which opens any checkpoint.",
            flags=[],
        ),
    ]
    frame_stack: Annotated[
        int | None,
        _reading(
            "How many observations VecFrameStack stacked in training.", metavar="N", ge=1, le=64
        ),
    ]
    activation: Annotated[
        Activation | None,
        _reading(
            "The activation between the layers of a state_dict, such as tanh or relu.",
            metavar="NAME",
        ),
    ]
    last_activation: Annotated[
        Activation | None,
        _reading("The activation after a state_dict's last layer, if it has one.", metavar="NAME"),
    ]
    actor: Annotated[
        str | None,
        _reading(
            "The prefix of the actor's tensors in a state_dict; several, in order, are joined by "
            "commas.",
            metavar="PREFIX,...",
            max_length=1000,
        ),
    ]
    head: Annotated[
        Literal["logits", "probabilities", "values", "gaussian", "actions"] | None,
        _reading(
            "What the outputs of a state_dict or an ONNX graph are.", metavar="logits|values|..."
        ),
    ]
    squash: Annotated[
        Squash | None, _reading("How a state_dict's or ONNX graph's outputs reach a Box's bounds.")
    ]
    max_action: Annotated[
        float | None,
        _reading(
            "The number by which a state_dict's actor multiplies its last tanh.", metavar="X", gt=0
        ),
    ]
    ignore_tensors: Annotated[
        str | None,
        _reading(
            "The prefixes of a state_dict's tensors that do not affect its actions, joined by "
            "commas.",
            metavar="PREFIX,...",
            max_length=1000,
        ),
    ]
    first_action: Annotated[
        FirstAction | None,
        _reading("What the first output means, where a Discrete does not start at 0."),
    ]
    allow_unnormalized: Annotated[
        bool, _reading("Go on without the observation statistics that it seems to need.", False)
    ]


class OriginOptions(TypedDict, total=False):
    """What a checkpoint was trained in. The files beside it usually tell."""

    wrap: Annotated[
        str | Sequence[str] | None,
        _reading(
            "The wrappers that it was trained in, such as atari or History(horizon=4), innermost "
            "first.",
            metavar="NAME[(K=V,...)]",
        ),
    ]
    trained_env: Annotated[
        str | None,
        Option("The id of the environment that it was trained on.", flags=[], max_length=200),
    ]
    trained_env_args: Annotated[
        Mapping[str, Any],
        Option("The environment's arguments in training. A request's own win.", {}, flags=[]),
    ]
    step: Annotated[
        int | None,
        Option("The training step, where the file does not say.", flags=[], ge=0, lt=2**63),
    ]


class SourceOptions(TypedDict, total=False):
    """How a file or a live module is made ready for upload. These stay in the caller's process."""

    vecnormalize: Annotated[
        "str | PathLike[str] | None",
        _reading("VecNormalize statistics, if they are not beside the zip.", metavar="FILE"),
    ]
    ignore_wrappers: Annotated[
        bool, _reading("Leave out the wrappers and env_kwargs of config.yml.", False)
    ]
    example: Annotated[Any, Option("One observation, with which to trace a module.", flags=[])]
    state: Annotated[Any, Option("A recurrent module's memory, for a batch of one.", flags=[])]
