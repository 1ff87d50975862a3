"""The documents of comparisons and sweeps."""
# ruff: noqa: RUF012

from collections.abc import Collection
from typing import Any

from scrimmage.shared.contracts.results.documents import ABSENT, Document
from scrimmage.shared.contracts.results.runs import Interval, JobDocument, PlayerGrade, Summary


class SeedMean(Document):
    mean: float
    ci95: Interval | None


class EnvResult(Document):
    """Means over training seeds. The score is the return, unless the comparison has a `by`."""

    env: str
    seeds: int
    mean_score: float
    mean_score_ci95: Interval | None
    mean_return: float
    mean_return_ci95: Interval | None
    metrics: dict[str, SeedMean] = {}


class Curve(Document):
    """Points with their 95% intervals, in columns."""

    x: list[float]
    y: list[float]
    ci95: list[Interval | None]


class AlgorithmResult(Document):
    """The aggregates are of normalised scores, in the environments that all algorithms have.

    `profile` is the share of runs above each score, and `curve` the IQM at each training step.
    """

    algorithm: str
    iqm: float | None
    iqm_ci95: Interval | None
    mean: float | None
    mean_ci95: Interval | None
    median: float | None
    median_ci95: Interval | None
    optimality_gap: float | None
    optimality_gap_ci95: Interval | None
    envs: list[EnvResult]
    profile: Curve | None
    curve: Curve | None = ABSENT
    env_curves: dict[str, Curve] = ABSENT


class Improvement(Document):
    """The chance that a run of `algorithm` beats a run of `over`, in a random environment.

    Where the two cannot be told apart, `more_seeds` of each in every environment would settle the
    gap that was seen. It is null where they can be, or where there is no gap.
    """

    algorithm: str
    over: str
    probability: float
    ci95: Interval | None
    more_seeds: int | None = ABSENT


class RunScore(Document):
    """A checkpoint's score. It is `chosen` if it stands for its training run. `run` played it."""

    algorithm: str
    env: str
    seed: str
    step: int | None
    score: float
    chosen: bool
    mean_return: float = ABSENT
    metrics: dict[str, float] = ABSENT
    policy: str = ABSENT
    policy_id: str | None = ABSENT
    run: str = ABSENT


class MissingRun(Document):
    """A seed that other algorithms or environments have. If `seed` is null, all are missing."""

    algorithm: str
    env: str
    seed: str | None


class UnplayedCheckpoint(Document):
    algorithm: str
    env: str
    seed: str
    policy: str
    reason: str


class ParentSummary(Summary):
    runs: int
    runs_done: int


class ComparisonFindings(Summary):
    """`algorithms` are in the order of their IQM. `bounds` has the scores that count as 0 and 1.

    `winner` is shown to beat every other algorithm. `conclusions` say so in sentences, with what
    it would take to settle a tie. `unseen` has the least and the most that the intervals allow a
    further seed to score in each environment.
    """

    algorithms: list[AlgorithmResult]
    improvements: list[Improvement]
    envs: list[str]
    normalize: str
    bounds: dict[str, Interval]
    scores: list[RunScore]
    missing: list[MissingRun]
    skipped: list[UnplayedCheckpoint]
    checkpoint: str
    winner: str | None = ABSENT
    conclusions: list[str] = ABSENT
    unseen: dict[str, Interval] = ABSENT


class ComparisonDocument(JobDocument, ParentSummary, ComparisonFindings):
    """Its findings appear when it is done."""

    env: str | None  # type: ignore[assignment]

    @classmethod
    def required(cls) -> Collection[str]:
        return set(JobDocument.required()) - {"players"}


class SweepPoint(Document):
    settings: dict[str, Any]
    run: str
    players: list[PlayerGrade]


class SweepFindings(Summary):
    """`points` has a run for each combination of the values in `sweep`. The last varies fastest."""

    sweep: dict[str, list[Any]]
    points: list[SweepPoint]


class SweepDocument(JobDocument, ParentSummary, SweepFindings):
    """Until it is done, `points` has only the runs that have finished."""

    @classmethod
    def required(cls) -> Collection[str]:
        return ComparisonDocument.required()
