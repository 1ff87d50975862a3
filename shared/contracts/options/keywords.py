"""Python's typed keywords: the groups of options that each function takes."""

from typing import Literal, TypedDict

from scrimmage.shared.contracts.options.checkpoints import (
    CheckpointOptions,
    OriginOptions,
    SourceOptions,
)
from scrimmage.shared.contracts.options.jobs import (
    EpisodeOptions,
    JobOptions,
    ObjectiveOptions,
    PrecisionOptions,
    RecordOptions,
    ReuseOptions,
)
from scrimmage.shared.contracts.options.play import (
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
    SessionOptions,
    VectorOptions,
)
from scrimmage.shared.contracts.options.training import (
    PopulationOptions,
    ReinforceOptions,
    SearchOptions,
    TrainingOptions,
)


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


class SmokeKeywords(PlayKeywords, total=False):
    side: int | str
    draw: Draw


class ScoreKeywords(TypedDict, total=False):
    """Those of a comparison's options that still apply where nothing is played."""

    checkpoint: Literal["final"]
    curves: bool
    lower_is_better: bool


class LiveKeywords(EnvOptions, PlayOptions, SessionOptions, ReadingKeywords):
    pass


class SessionKeywords(LiveKeywords, IllegalOptions, VectorOptions):
    pass


class MakeKeywords(LiveKeywords, total=False):
    opponent_on_illegal: OnIllegal | None


class MakeVectorKeywords(MakeKeywords, AutoresetOptions):
    pass
