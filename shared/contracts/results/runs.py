"""The documents of jobs and their episodes, and the summaries that judges add to them."""
# ruff: noqa: RUF012

from collections.abc import Collection
from typing import Any, Literal

from scrimmage.shared.contracts.jobs.kinds import JobKind, JobStatus
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.documents import ABSENT, Document
from scrimmage.shared.contracts.results.reports import Report

Interval = list[float]
"""`[low, high]`"""


class Failure(Document):
    code: str
    message: str
    option: str = ABSENT


class Conditions(Document):
    """The environment and the rules under which episodes are played."""

    env: str
    env_version: str | None
    task: str | None
    env_args: dict[str, Any]
    wrap: str | None
    actions: Literal["greedy", "sample"] | None
    max_steps: int | None
    search: int | None = ABSENT


class MachineKind(Document):
    """A kind of machine that played episodes. `device` is where its networks ran, if any did."""

    cpu: str
    device: str | None
    versions: dict[str, str]


class Summary(Document):
    """What a judge concludes. In a document, the plan's warnings precede the judge's own."""

    warnings: list[str] = []
    reused_episodes: int = ABSENT
    restarted_episodes: int = ABSENT
    """Where a server takes part: how many episodes were interrupted, and started again."""
    inference: Literal["local", "bus", "mixed"] = ABSENT
    machines: list[MachineKind] = ABSENT
    report: Report = ABSENT
    """The gateway adds this where a request asks for it."""


class JobDocument(Conditions, Summary):
    """A job of any kind. Its summary's fields appear once a grader has begun it."""

    id: str
    kind: JobKind
    name: str | None
    status: JobStatus
    error: Failure | None
    waiting_for: str | None
    created: str
    seed: int
    openings: int
    fixed_sides: bool
    record: bool
    episodes: int | None
    episodes_done: int
    steps: int
    seconds: float
    by: str | None
    lower_is_better: bool
    parent: str | None
    batched: bool = ABSENT
    stepping: str = ABSENT
    """Where the environment has a batched version: whether that played, and why."""

    @classmethod
    def required(cls) -> Collection[str]:
        own = JobDocument.__annotations__.keys() - {"batched", "stepping"}
        return {*Conditions.required(), *own, "players", "warnings"}


class JobListing(Document):
    """A job in a list. `policies` names the first few of the `entrants` that it was given."""

    id: str
    kind: JobKind
    name: str | None
    status: JobStatus
    created: str
    env: str
    policies: list[str]
    entrants: int
    episodes: int | None
    episodes_done: int
    seconds: float
    parent: str = ABSENT
    """The comparison or sweep that it is a run of."""


class JobPage(Document):
    """If more jobs match, `next` is the `before` that lists them."""

    jobs: list[JobListing]
    next: str | None


class JobSettings(Document):
    settings: dict[str, Any]


class Tokens(Document):
    prompt: int
    completion: int


class ReplyCounts(Document):
    """`illegal` replies named no legal action; `cut_off` ones reached the token limit."""

    total: int
    illegal: int
    cut_off: int


class PlayerCounts(Document):
    """Totals over the counted episodes. Only a language model has `replies`."""

    illegal_actions: int = ABSENT
    mask_overrides: int = ABSENT
    tokens: Tokens = ABSENT
    replies: ReplyCounts = ABSENT


class MetricGrade(Document):
    """Over the `episodes` that have it.

    The interval allows for an unseen episode whose value is anywhere from `floor` to `ceiling`.
    """

    mean: float
    ci95: Interval | None
    episodes: int
    floor: float = ABSENT
    ceiling: float = ABSENT


class TaskGrade(Document):
    """A player's figures on one task of a suite."""

    task: str
    episodes: int
    mean_return: float | None
    mean_return_ci95: Interval | None
    return_floor: float | None
    metrics: dict[str, MetricGrade]


class PlayerName(Document):
    """`policy_id` is null for a pool."""

    policy: str
    policy_id: str | None


class CountedPlayer(PlayerName, PlayerCounts):
    metrics: dict[str, MetricGrade] = ABSENT
    tasks: list[TaskGrade] = ABSENT


def player_names(plan: Plan) -> list[CountedPlayer]:
    players = enumerate(plan.players)
    return [CountedPlayer(policy=each.name, policy_id=plan.policy_id(i)) for i, each in players]


class Histogram(Document):
    edges: list[float]
    counts: list[int]


class PlayerGrade(PlayerName, PlayerCounts):
    """The figures appear once a grader has begun. With one side, there are no wins.

    The interval allows for an unseen episode whose return is as low as `return_floor`. A suite
    gives each of its `tasks` the same weight.
    """

    mean_return: float | None
    mean_return_ci95: Interval | None
    return_floor: float | None = ABSENT
    iqm_return: float | None
    normalized_return: float | None
    wins: int | None
    draws: int | None
    losses: int | None
    return_histogram: Histogram | None
    skill: float | None = ABSENT
    metrics: dict[str, MetricGrade] = {}
    tasks: list[TaskGrade] = ABSENT

    @classmethod
    def required(cls) -> Collection[str]:
        return PlayerName.required()


class NotableEpisodes(Document):
    """Episode numbers, by the first player's return."""

    best: int
    worst: int
    typical: int


class RunSummary(Summary):
    distinct_episodes: int
    truncated_episodes: int
    approximate: list[str]
    """The fields that come from a sketch, and so are not exact."""
    players: list[PlayerGrade]
    notable: NotableEpisodes | None
    precision: float = ABSENT
    precision_reached: bool = ABSENT


class RunDocument(JobDocument, RunSummary):
    pass


class PopulationSummary(Summary):
    players: list[CountedPlayer]
    candidates: int
    episodes_each: int
    mean_returns: list[float]
    standard_errors: list[float] | None
    best: int | None


class PopulationDocument(JobDocument, PopulationSummary):
    pass


class EpisodeRow(Document):
    """Each list has an item for each player of the episode, and `winner` is an index into them."""

    episode: int
    seed: int
    length: int
    end: Literal["terminated", "truncated"]
    reason: str
    sides: list[int]
    returns: list[float]
    winner: int | None
    metrics: dict[str, list[float | None]] = ABSENT
    candidate: int = ABSENT
    players: list[int] = ABSENT
    names: list[str] = ABSENT
    policies: list[str] = ABSENT
    run: str = ABSENT
    run_episode: int = ABSENT
    env: str = ABSENT
    task: str = ABSENT
    env_args: dict[str, Any] = ABSENT


class ReplaySide(PlayerName):
    """Who played a side. `player` is an index into the row's lists."""

    name: str
    player: int


class ReplayAction(Document):
    seat: int
    side: int
    action: Any
    name: str | None


class ReplayFrame(Document):
    """The state after a step, and what led to it. `image` is a PNG in base64."""

    step: int
    actions: list[ReplayAction]
    rewards: list[float]
    returns: list[float]
    events: list[dict[str, Any]]
    state: Any = ABSENT
    text: str = ABSENT
    image: str = ABSENT


class ChatMessage(Document):
    role: str
    content: str


class TranscriptEntry(Document):
    """One request to a language model. `step` is that of the frame which its move led to.

    `problem` says why the reply gave no `action`.
    """

    step: int
    seat: int
    side: int
    prompt: list[ChatMessage]
    reasoning: str
    reply: str
    cut_off: bool
    tokens: Tokens
    action: str | None
    problem: str | None


class ReplayDocument(Document):
    run: str
    kind: JobKind
    episode: int
    env: str
    task: str | None
    sides: list[ReplaySide]
    row: EpisodeRow
    matches: bool
    differences: list[str]
    every: int
    frames: list[ReplayFrame]
    transcript: list[TranscriptEntry] = ABSENT
