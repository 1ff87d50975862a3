"""The options of live sessions and of replays."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict

from scrimmage.shared.contracts.options.declaration import INT32, Option

Draw = Literal["uniform", "latest", "prioritised", "even"]
Look = Literal["plain", "image"]


class SessionOptions(TypedDict, total=False):
    seed: Annotated[
        int | None, Option("For the first reset, if that has none. By default, a random one.")
    ]
    opponent: Annotated[
        Any,
        Option("Plays every other side: a policy, a pool or `league:NAME`. By default, `random`."),
    ]
    opponents: Annotated[
        Sequence[Any] | None, Option("Instead, one for each other side, in order.")
    ]
    draw: Annotated[
        Draw,
        Option("How each episode's opponent is drawn from a league or a pool.", "uniform"),
    ]
    side: Annotated[int | str, Option("The client's side, by index or name, or `alternate`.", 0)]
    details: Annotated[
        bool | None,
        Option(
            "Whether steps have `moves`, `events` and `info`. By default, unless `num_envs` is set."
        ),
    ]
    idle_seconds: Annotated[
        float | None,
        Option("How long it is kept without a request. By default, 30 minutes.", ge=1, le=604_800),
    ]


class AutoresetOptions(TypedDict, total=False):
    autoreset: Annotated[
        Literal["next_step", "same_step", "disabled"] | None,
        Option("With `num_envs`, as in Gymnasium. By default, `next_step`."),
    ]


class VectorOptions(AutoresetOptions, total=False):
    num_envs: Annotated[
        int | None,
        Option(
            "That many environments. Actions and time steps then have a first axis of "
            "environments.",
            ge=1,
            **INT32,
        ),
    ]


class FrameOptions(TypedDict, total=False):
    """Which frames a replay has."""

    look: Annotated[
        Look, Option("`plain` frames have an image only where they have no text.", "plain")
    ]
    frames: Annotated[
        int,
        Option(
            "The most frames. With more steps than that, or over 8 MB, every nth step is shown.",
            1001,
            ge=2,
            le=10_000,
        ),
    ]
    start: Annotated[
        int,
        Option("The first step to show. Step 0 is the state before any action.", 0, ge=0, lt=2**31),
    ]
    stop: Annotated[int | None, Option("The last step to show.", ge=0, lt=2**31)]
