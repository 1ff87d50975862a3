"""The options that say how to read a checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from scrimmage.cli.options import option

WRAP_HELP = "A wrapper, such as atari or TimeFeature. Repeat it, innermost first."


def _flag(help_: str, *names: str, **settings: Any) -> Any:
    return option(help_, *names, panel="Checkpoints", **settings)


@dataclass
class Reading:
    vecnormalize: Annotated[
        Path | None, _flag("VecNormalize statistics, if they are not beside the zip.")
    ] = None
    allow_unnormalized: Annotated[
        bool, _flag("Go on without statistics that a file needs.", "--allow-unnormalized")
    ] = False
    frame_stack: Annotated[
        int | None, _flag("How many frames VecFrameStack stacked.", min=1, metavar="N")
    ] = None
    wrap: Annotated[list[str] | None, _flag(WRAP_HELP, metavar="NAME[(K=V,...)]")] = None
    ignore_wrappers: Annotated[
        bool, _flag("Leave out config.yml's wrappers and env_kwargs.", "--ignore-wrappers")
    ] = False
    activation: Annotated[
        str | None, _flag("A state_dict's activation: tanh, relu, elu...", metavar="NAME")
    ] = None
    last_activation: Annotated[
        str | None, _flag("The activation after its last layer, if any.", metavar="NAME")
    ] = None
    actor: Annotated[
        str | None, _flag("Which of a state_dict's tensors are the actor.", metavar="PREFIX,...")
    ] = None
    head: Annotated[
        Literal["logits", "probabilities", "values", "gaussian", "actions"] | None,
        _flag("What a state_dict or ONNX graph gives.", metavar="logits|values|..."),
    ] = None
    squash: Annotated[
        Literal["clip", "tanh", "rescale", "none"] | None,
        _flag("How its outputs reach a Box's bounds."),
    ] = None
    first_action: Annotated[
        Literal["zero", "start"] | None,
        _flag("Its first output, where a Discrete does not start at 0."),
    ] = None
    max_action: Annotated[
        float | None, _flag("What its actor multiplies its last tanh by.", metavar="X")
    ] = None
    ignore_tensors: Annotated[
        str | None, _flag("Its tensors that do not affect actions.", metavar="PREFIX,...")
    ] = None

    def fields(self) -> dict[str, Any]:
        given = vars(self).items()
        return {name: value for name, value in given if value or isinstance(value, float)}
