"""Every option of playing and of reading a checkpoint, each declared once.

The rest is derived from these declarations:

- Python's typed keywords are the `...Keywords` classes at the end of this file.
- `option_fields.py` makes the fields of requests and of `PlaySettings`. The OpenAPI document
  describes those fields, and the web page builds its controls from that document.
- `scrimmage.cli.flags` makes the flags.

An option that is added to `PlayOptions` is also held by plans, batches, leagues and trainers.

The declarations are TypedDicts, since editors complete keywords from nothing else. This module
imports only the standard library, so that a command can start its services before pydantic loads.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict, get_args

if TYPE_CHECKING:
    from os import PathLike

MAX_NAME = 4096
MAX_SEARCH = 100_000
OnIllegal = Literal["fail", "forfeit", "random"]
Activation = Literal[
    "tanh", "relu", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "mish", "sigmoid",
    "softplus", "softsign", "relu6", "hardtanh", "hardswish", "hardsigmoid", "logsigmoid",
    "tanhshrink", "softshrink", "hardshrink", "identity",
]  # fmt: skip
HiddenActivation = Literal["tanh", "relu"]
FirstAction = Literal["zero", "start"]
Squash = Literal["clip", "tanh", "rescale", "none"]


class Option:
    """What an option means, its default, and how it is written on the command line.

    `flags` is None if the flag is the option's own name, and empty if the option has no flag.
    `panel` is its heading in `--help`. `limits` are pydantic's, such as `ge` and `max_length`.
    """

    def __init__(
        self,
        description: str,
        default: Any = None,
        *,
        flags: Sequence[str] | None = None,
        metavar: str | None = None,
        panel: str | None = None,
        **limits: Any,
    ) -> None:
        self.description = description
        self.default = default
        self.flags = flags
        self.metavar = metavar
        self.panel = panel
        self.limits = limits


def declared(options: type) -> dict[str, tuple[Any, Option]]:
    """The type and the `Option` of each key of one of these TypedDicts."""
    return {name: get_args(hint) for name, hint in options.__annotations__.items()}


_play = partial(Option, panel="Play")
_league = partial(Option, panel="League")
_training = partial(Option, panel="Training")
_reading = partial(Option, panel="Checkpoints")
_NAME: dict[str, Any] = {"min_length": 1, "max_length": MAX_NAME}
_LABEL: dict[str, Any] = {"min_length": 1, "max_length": 200}
_INT32: dict[str, Any] = {"lt": 2**31, "strict": True}
_INT64: dict[str, Any] = {"lt": 2**63, "strict": True}


class EnvOptions(TypedDict, total=False):
    """Which variant of an environment is played."""

    task: Annotated[
        str | None,
        _play(
            "One of the environment's tasks. In a run, ranking or duel, `all` or `A,B,C` plays a "
            "suite, with the same weight for each task.",
            **_NAME,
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

    max_steps: Annotated[int | None, _play("Truncate episodes here.", ge=1, **_INT32)]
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
            **_INT32,
        ),
    ]


class SeedOptions(TypedDict, total=False):
    seed: Annotated[int, _play("One seed gives one result.", 0, ge=0, **_INT64)]


class JobOptions(TypedDict, total=False):
    name: Annotated[
        str | None,
        _play("A name by which to find it among the jobs. Several may have the same.", **_LABEL),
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
            **_INT64,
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
            **_INT32,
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


class RatingOptions(TypedDict, total=False):
    max_games: Annotated[int | None, Option("The most episodes to play.", ge=2, **_INT32)]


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
            **_INT32,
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
            **_NAME,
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
        Literal["uniform", "latest", "prioritised", "even"],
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
            **_INT32,
        ),
    ]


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
            "For each candidate, rounded up to whole rotations of the sides.", 10, ge=1, **_INT32
        ),
    ]


class TrainingOptions(TypedDict, total=False):
    """What every method of training takes."""

    target: Annotated[float | None, _training("Stop at this mean return, once it is confirmed.")]
    budget: Annotated[
        int, _training("The most episodes, with confirmations.", 200_000, ge=1, **_INT32)
    ]
    trials: Annotated[
        int,
        _training("Episodes for each candidate. REINFORCE plays 64 an update.", 8, ge=1, **_INT32),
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
        int | None, _training("REINFORCE: the steps of a training episode.", ge=1, **_INT32)
    ]
    discount: Annotated[float, _training("REINFORCE: of the return-to-go.", 0.99, ge=0, le=1)]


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


class ReadingKeywords(CheckpointOptions, OriginOptions, SourceOptions):
    pass


class PlayKeywords(EnvOptions, SeedOptions, AllPlayOptions, ReadingKeywords):
    pass


class LeagueKeywords(EnvOptions, AllPlayOptions, OpeningOptions):
    pass


class ExploitKeywords(EnvOptions, ActionOptions, ReadingKeywords):
    pass


class TrainKeywords(TrainingOptions, SearchOptions, ReinforceOptions, PlayKeywords):
    pass


class JobKeywords(PlayKeywords, OpeningOptions, JobOptions):
    pass


class RunKeywords(JobKeywords, EpisodeOptions, PrecisionOptions, RecordOptions):
    pass


class SweepKeywords(JobKeywords, EpisodeOptions, PrecisionOptions, ReuseOptions):
    pass


class RankKeywords(
    JobKeywords, RankingOptions, RatingOptions, NewcomerOptions, ObjectiveOptions, ReuseOptions
):
    pass


class DuelKeywords(JobKeywords, DuelOptions, RatingOptions, ObjectiveOptions):
    pass


class CompareKeywords(
    JobKeywords, EpisodeOptions, ComparisonOptions, ObjectiveOptions, ReuseOptions
):
    pass


class PopulationKeywords(JobKeywords, PopulationOptions, RecordOptions):
    pass


class LiveKeywords(EnvOptions, PlayOptions, SessionOptions, ReadingKeywords):
    pass


class SessionKeywords(LiveKeywords, IllegalOptions, VectorOptions):
    pass


class MakeKeywords(LiveKeywords, total=False):
    opponent_on_illegal: OnIllegal | None


class MakeVectorKeywords(MakeKeywords, AutoresetOptions):
    pass
