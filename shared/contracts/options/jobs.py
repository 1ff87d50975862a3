"""The options of jobs of every kind, and of runs."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, TypedDict

from scrimmage.shared.contracts.options.declaration import INT32, INT64, LABEL, Option

_play = partial(Option, panel="Play")


class JobOptions(TypedDict, total=False):
    name: Annotated[
        str | None,
        _play("A name by which to find it among the jobs. Several may have the same.", **LABEL),
    ]
    fixed_sides: Annotated[bool, _play("Keep player i on side i, where sides would rotate.", False)]
    bounds: Annotated[
        tuple[float, float] | None,
        _play(
            "The least and greatest return, for intervals, forfeits and `normalized_return`. By "
            "default the environment's. Where it declares none, random play gives intervals their "
            "floor.",
            metavar="LOW HIGH",
        ),
    ]
    max_tokens: Annotated[
        int | None,
        _play(
            "A budget for the language models' prompts and replies. The job ends when it is spent.",
            ge=1,
            **INT64,
        ),
    ]
    metrics: Annotated[
        Sequence[str],
        _play(
            "Numbers to keep from `info`, each `KEY[:last|sum|mean|max]`. Dots lead to nested "
            "keys.",
            [],
            flags=["--metric"],
            metavar="KEY",
        ),
    ]
    success: Annotated[
        Literal["last", "any"],
        _play(
            "Whether `success` or `is_success` in `info` must hold at an episode's last step, or "
            "at any.",
            "last",
        ),
    ]
    keep_seconds: Annotated[
        float | None,
        _play(
            "How long to keep it once it has ended. By default, until it is deleted.", ge=1, le=1e10
        ),
    ]


class EpisodeOptions(TypedDict, total=False):
    episodes: Annotated[
        int,
        Option(
            "How many a run plays of each task, rounded up to whole rotations of the sides. With "
            "a language model, 20 by default.",
            100,
            flags=["--episodes", "-n"],
            ge=1,
            **INT32,
        ),
    ]


class PrecisionOptions(TypedDict, total=False):
    precision: Annotated[
        float | None,
        Option(
            "Play until half the 95% interval of each mean return is this. `episodes` is then the "
            "limit: 100,000 by default, or 200 with a language model.",
            ge=1e-6,
        ),
    ]


class RecordOptions(TypedDict, total=False):
    record: Annotated[
        bool,
        Option("Keep every observation, mask, action and reward, for download as .npz.", False),
    ]


class ReuseOptions(TypedDict, total=False):
    fresh: Annotated[
        bool, Option("Play every episode anew, even those that an earlier job has played.", False)
    ]


class ObjectiveOptions(TypedDict, total=False):
    by: Annotated[
        str | None,
        Option(
            "Judge by a metric, such as `success` or `cost:sum`, or by `length`, instead of the "
            "return.",
            metavar="METRIC",
        ),
    ]
    lower_is_better: Annotated[bool, Option("Whether less of that is better.", False)]
