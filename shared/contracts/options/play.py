"""The options that say how episodes are played."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypedDict

from scrimmage.shared.contracts.options.declaration import INT32, INT64, NAME, Option

MAX_SEARCH = 100_000
OnIllegal = Literal["fail", "forfeit", "random"]
_play = partial(Option, panel="Play")


class EnvOptions(TypedDict, total=False):
    """Which variant of an environment is played."""

    task: Annotated[
        str | None,
        _play(
            "One of the environment's tasks. In a run, ranking or duel, `all` or `A,B,C` plays a "
            "suite, with the same weight for each task.",
            **NAME,
        ),
    ]
    env_args: Annotated[
        Mapping[str, Any],
        _play(
            "Arguments of the environment. Each value is JSON or text.",
            {},
            flags=["--env-arg"],
            metavar="K=V",
        ),
    ]
    wrap: Annotated[
        str | Sequence[str] | None,
        _play(
            "Wrappers, such as atari or History(horizon=4), innermost first. By default, those of "
            "training.",
            metavar="NAME[(K=V,...)]",
        ),
    ]


class ActionOptions(TypedDict, total=False):
    actions: Annotated[
        Literal["greedy", "sample"] | None,
        _play("By default greedy with one side, and sampled with more."),
    ]


class PlayOptions(ActionOptions, total=False):
    """How episodes are played, in jobs, live sessions and training alike."""

    max_steps: Annotated[int | None, _play("Truncate episodes here.", ge=1, **INT32)]
    masks: Annotated[
        Literal["auto", "on", "off"],
        _play(
            "Whether networks keep to the environment's action masks. With `auto`, one that was "
            "trained without them plays without, where any action is accepted.",
            "auto",
        ),
    ]
    allow_unmasked: Annotated[
        bool, _play("Play a MaskablePPO checkpoint although the environment gives no masks.", False)
    ]
    search: Annotated[
        int | None,
        _play(
            "Play each network with this many simulations of PUCT for a move, as AlphaZero does. "
            "A player sets its own number as in POLICY(search=400).",
            metavar="N",
            ge=0,
            le=MAX_SEARCH,
            strict=True,
        ),
    ]


class IllegalOptions(TypedDict, total=False):
    """It stands apart, since a live Gymnasium environment has an `on_illegal` of its own."""

    on_illegal: Annotated[
        OnIllegal | None,
        _play(
            "What an illegal action does: fail the job, forfeit the episode, or become a random "
            "legal one. By default a language model forfeits, and a bot fails."
        ),
    ]


class AllPlayOptions(PlayOptions, IllegalOptions):
    pass


class OpeningOptions(TypedDict, total=False):
    """The play setting that only jobs and leagues have: a learner makes all of its own moves."""

    openings: Annotated[
        int | None,
        _play(
            "How many first steps of each episode are random. A pair of games shares them. By "
            "default none, or up to 4 in a ranking, duel or league with search.",
            ge=0,
            **INT32,
        ),
    ]


class SeedOptions(TypedDict, total=False):
    seed: Annotated[int, _play("One seed gives one result.", 0, ge=0, **INT64)]
