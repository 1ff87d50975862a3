"""Every option of playing and of reading a checkpoint, each declared once.

The rest is derived from these declarations:

- Python's typed keywords are the `...Keywords` classes in `keywords.py`.
- `option_fields.py` makes the fields of requests and of `PlaySettings`. The OpenAPI document
  describes those fields, and the web page builds its controls from that document.
- `scrimmage.cli.flags` makes the flags.

An option that is added to `PlayOptions` is also held by plans, batches, leagues and trainers.

The declarations are TypedDicts, since editors complete keywords from nothing else. This package
imports only the standard library, so that a command can start its services before pydantic loads.
"""

from scrimmage.shared.contracts.options.checkpoints import (
    Activation,
    CheckpointOptions,
    FirstAction,
    OriginOptions,
    SourceOptions,
    Squash,
)
from scrimmage.shared.contracts.options.declaration import MAX_NAME, Option, declared
from scrimmage.shared.contracts.options.jobs import (
    EpisodeOptions,
    JobOptions,
    ObjectiveOptions,
    PrecisionOptions,
    RecordOptions,
    ReuseOptions,
)
from scrimmage.shared.contracts.options.keywords import (
    CompareKeywords,
    DuelKeywords,
    ExploitKeywords,
    JobKeywords,
    LeagueKeywords,
    LiveKeywords,
    MakeKeywords,
    MakeVectorKeywords,
    PlayKeywords,
    PopulationKeywords,
    RankKeywords,
    ReadingKeywords,
    RunKeywords,
    ScoreKeywords,
    SessionKeywords,
    SmokeKeywords,
    SweepKeywords,
    TrainKeywords,
)
from scrimmage.shared.contracts.options.play import (
    MAX_SEARCH,
    ActionOptions,
    AllPlayOptions,
    EnvOptions,
    IllegalOptions,
    OnIllegal,
    OpeningOptions,
    PlayOptions,
    SeedOptions,
)
from scrimmage.shared.contracts.options.ratings import (
    ComparisonOptions,
    DuelOptions,
    NewcomerOptions,
    RankingOptions,
    RatingOptions,
)
from scrimmage.shared.contracts.options.sessions import (
    AutoresetOptions,
    Draw,
    FrameOptions,
    Look,
    SessionOptions,
    VectorOptions,
)
from scrimmage.shared.contracts.options.training import (
    HiddenActivation,
    PopulationOptions,
    ReinforceOptions,
    SearchOptions,
    TrainingOptions,
)

__all__ = [
    "MAX_NAME",
    "MAX_SEARCH",
    "ActionOptions",
    "Activation",
    "AllPlayOptions",
    "AutoresetOptions",
    "CheckpointOptions",
    "CompareKeywords",
    "ComparisonOptions",
    "Draw",
    "DuelKeywords",
    "DuelOptions",
    "EnvOptions",
    "EpisodeOptions",
    "ExploitKeywords",
    "FirstAction",
    "FrameOptions",
    "HiddenActivation",
    "IllegalOptions",
    "JobKeywords",
    "JobOptions",
    "LeagueKeywords",
    "LiveKeywords",
    "Look",
    "MakeKeywords",
    "MakeVectorKeywords",
    "NewcomerOptions",
    "ObjectiveOptions",
    "OnIllegal",
    "OpeningOptions",
    "Option",
    "OriginOptions",
    "PlayKeywords",
    "PlayOptions",
    "PopulationKeywords",
    "PopulationOptions",
    "PrecisionOptions",
    "RankKeywords",
    "RankingOptions",
    "RatingOptions",
    "ReadingKeywords",
    "RecordOptions",
    "ReinforceOptions",
    "ReuseOptions",
    "RunKeywords",
    "ScoreKeywords",
    "SearchOptions",
    "SeedOptions",
    "SessionKeywords",
    "SessionOptions",
    "SmokeKeywords",
    "SourceOptions",
    "Squash",
    "SweepKeywords",
    "TrainKeywords",
    "TrainingOptions",
    "VectorOptions",
    "declared",
]
