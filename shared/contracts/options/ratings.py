"""The options of rankings, leagues, duels and comparisons."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypedDict

from scrimmage.shared.contracts.options.declaration import INT32, NAME, Option

_league = partial(Option, panel="League")


class RatingOptions(TypedDict, total=False):
    max_games: Annotated[int | None, Option("The most episodes to play.", ge=2, **INT32)]


class NewcomerOptions(TypedDict, total=False):
    """How the newcomers to a league are rated."""

    precision: Annotated[
        float | None,
        Option(
            "Half the 95% interval to reach: by default 25 Elo. With one side, it is in return. A "
            "league plays to a precision only if one is given.",
            ge=1e-6,
        ),
    ]
    opponents: Annotated[
        int,
        _league(
            "In a league of two sides: how many members each newcomer meets.",
            8,
            ge=1,
            le=1000,
            strict=True,
        ),
    ]
    games: Annotated[
        int,
        _league(
            "In a league: how many games each newcomer plays against them in all. For a model, 32.",
            128,
            ge=2,
            le=100_000,
            strict=True,
        ),
    ]
    k: Annotated[float, _league("In a league: the K of the online Elo.", 24, gt=0, le=1000)]


class RankingOptions(TypedDict, total=False):
    anchor: Annotated[
        Any,
        Option(
            "Who is rated 1000: by default `random` where it plays, and else the mean.",
            metavar="POLICY",
        ),
    ]
    league: Annotated[
        str | None,
        _league("Add the policies to this league, which is created if it is new.", metavar="NAME"),
    ]
    episodes: Annotated[
        int | None,
        Option(
            "A fixed budget: how many episodes each player plays of each task, on average if they "
            "play each other.",
            flags=["--episodes", "-n"],
            ge=2,
            **INT32,
        ),
    ]
    best: Annotated[
        bool | None,
        Option(
            "Only find the best, within a margin: 25 Elo, or 2% of its lead over random play. "
            "Players are dropped as soon as they cannot win. With one side this is the default, "
            "unless `precision` or `episodes` is given."
        ),
    ]


class DuelOptions(TypedDict, total=False):
    side: Annotated[
        str | None,
        Option(
            "Let both play this side against `opponent`, on the same seeds, and compare their "
            "returns.",
            **NAME,
        ),
    ]
    opponent: Annotated[
        Any | Sequence[Any],
        Option(
            "Who plays the other sides. Of several that fit a side, one is drawn for each seed.",
            metavar="POLICY",
        ),
    ]
    elo0: Annotated[
        float | None,
        Option("The lead in Elo that should be rejected: 0 by default.", ge=-1000, le=1000),
    ]
    elo1: Annotated[
        float | None,
        Option(
            "The lead in Elo that should be accepted: 10 by default, or 100 if a language model "
            "plays.",
            ge=-1000,
            le=1000,
        ),
    ]
    not_worse: Annotated[
        float | None,
        Option(
            "Accept an equal, and reject one this far behind: in Elo or, on one side, in return.",
            metavar="MARGIN",
            gt=0,
        ),
    ]
    alpha: Annotated[float, Option("The rate of false acceptance.", 0.05, ge=1e-6, lt=0.5)]
    beta: Annotated[float, Option("The rate of false rejection.", 0.05, ge=1e-6, lt=0.5)]


class ComparisonOptions(TypedDict, total=False):
    opponents: Annotated[
        Sequence[Any],
        Option(
            "Who plays the other sides, where there are several.",
            [],
            flags=["--opponent"],
            metavar="POLICY",
        ),
    ]
    checkpoint: Annotated[
        Literal["final", "best"],
        Option(
            "Which of a run's checkpoints counts. The best is chosen on episodes of its own.",
            "final",
        ),
    ]
    curves: Annotated[bool, Option("Play every checkpoint, for learning curves.", False)]
    normalize: Annotated[
        Any,
        Option(
            "What counts as 0 and 1: the worst and best seed, random and human play, or a low and "
            "a high score for each environment.",
            "minmax",
            metavar="minmax|atari|none|FILE.csv",
        ),
    ]
