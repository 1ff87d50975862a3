"""The options of populations and of trainers."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, TypedDict

from scrimmage.shared.contracts.options.declaration import INT32, Option

HiddenActivation = Literal["tanh", "relu"]
_training = partial(Option, panel="Training")


class PopulationOptions(TypedDict, total=False):
    hidden: Annotated[
        Sequence[int],
        Option("The widths of the hidden layers. With none, the network is linear.", []),
    ]
    hidden_activation: Annotated[HiddenActivation, Option("After each hidden layer.", "tanh")]
    gaussian: Annotated[
        bool,
        Option("Each row ends with the log standard deviation of each continuous action.", False),
    ]
    side: Annotated[
        int, Option("The candidates' place among the players.", 0, ge=0, lt=128, strict=True)
    ]
    episodes: Annotated[
        int,
        Option(
            "For each candidate, rounded up to whole rotations of the sides.", 10, ge=1, **INT32
        ),
    ]


class TrainingOptions(TypedDict, total=False):
    """What every method of training takes."""

    target: Annotated[float | None, _training("Stop at this mean return, once it is confirmed.")]
    budget: Annotated[
        int, _training("The most episodes, with confirmations.", 200_000, ge=1, **INT32)
    ]
    trials: Annotated[
        int,
        _training("Episodes for each candidate. REINFORCE plays 64 an update.", 8, ge=1, **INT32),
    ]
    confirmations: Annotated[
        int, _training("Fresh episodes that measure a candidate again.", 200, ge=10, lt=2**31)
    ]
    hidden: Annotated[Sequence[int], _training("The width of each hidden layer.", [])]
    hidden_activation: Annotated[HiddenActivation, _training("After each hidden layer.", "tanh")]
    side: Annotated[int, _training("The side to learn, if sides do not rotate.", 0, ge=0)]
    fixed_sides: Annotated[bool, _training("Do not rotate the sides.", False)]


class SearchOptions(TypedDict, total=False):
    population: Annotated[
        int, _training("Searches: candidates a generation; 128 in hill climbing.", 512, ge=1)
    ]
    mean: Annotated[float, _training("Searches: the mean of the random draws.", 0.0)]
    std: Annotated[
        float, _training("Searches: their standard deviation; 0.5 in hill climbing.", 1.0, gt=0)
    ]


class ReinforceOptions(TypedDict, total=False):
    learning_rate: Annotated[float, _training("REINFORCE: Adam's step size.", 0.2, gt=0)]
    horizon: Annotated[
        int | None, _training("REINFORCE: the steps of a training episode.", ge=1, **INT32)
    ]
    discount: Annotated[float, _training("REINFORCE: of the return-to-go.", 0.99, ge=0, le=1)]
