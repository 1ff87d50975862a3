"""The options that say how to read a checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from scrimmage.cli.options import option


def _flag(help_: str, *names: str, **settings: Any) -> Any:
    return option(help_, *names, panel="Checkpoints", **settings)


@dataclass
class Reading:
    vecnormalize: Annotated[
        Path | None, _flag("VecNormalize statistics, if they are not beside the zip.")
    ] = None
    allow_unnormalized: Annotated[
        bool, _flag("Go on without statistics that a zip needs.", "--allow-unnormalized")
    ] = False
    frame_stack: Annotated[
        int | None, _flag("How many frames VecFrameStack stacked.", min=1, metavar="N")
    ] = None
    wrap: Annotated[Literal["atari"] | None, _flag("The preprocessing used in training.")] = None
    ignore_wrappers: Annotated[
        bool, _flag("Go on despite unknown wrappers in config.yml.", "--ignore-wrappers")
    ] = False
    activation: Annotated[
        str | None, _flag("A state_dict's activation: tanh, relu, elu...", metavar="NAME")
    ] = None
    actor: Annotated[
        str | None, _flag("Which of a state_dict's tensors are the actor.", metavar="PREFIX,...")
    ] = None
    head: Annotated[
        Literal["logits", "probabilities", "values", "actions"] | None,
        _flag("What a state_dict or ONNX graph gives.", metavar="logits|values|..."),
    ] = None
    squash: Annotated[
        Literal["clip", "tanh", "rescale"] | None, _flag("How its outputs reach a Box's bounds.")
    ] = None

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}
