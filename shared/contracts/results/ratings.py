"""The documents of rankings, leagues and duels."""

from enum import StrEnum
from typing import Literal

from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.documents import ABSENT, Document
from scrimmage.shared.contracts.results.runs import (
    Conditions,
    CountedPlayer,
    Interval,
    JobDocument,
    JobListing,
    MetricGrade,
    PlayerCounts,
    PlayerName,
    Summary,
    TaskGrade,
)

OpenInterval = list[float | None]
"""`[low, high]`, with null for an end that the games do not bound."""


class Finals(Document):
    """How a leader did when it played again on fresh seeds. One side gives `games` and a mean:
    of the return or, in `mean`, of what the ranking is `by`.
    """

    wins: int = ABSENT
    draws: int = ABSENT
    losses: int = ABSENT
    games: int = ABSENT
    mean_return: float = ABSENT
    mean: float = ABSENT


class PlayerExtras(Document):
    """A ranking gives its players `finals`, and a league gives its members the other two."""

    finals: Finals | None = ABSENT
    online_elo: float = ABSENT
    rankings: list[str] = ABSENT


class RankedPlayer(PlayerName, PlayerCounts, PlayerExtras):
    """It has a mean return with one side, and an Elo with more.

    `side` is null where any policy plays any side; else ratings compare only within a side.
    `tied_for_best_checkpoint` is `tied_for_best` among the networks alone, without the bots.
    """

    index: int
    step: int | None
    games: int
    tied_for_best: bool
    tied_for_best_checkpoint: bool = ABSENT
    side: str | None = ABSENT
    elo: float = ABSENT
    elo_ci95: OpenInterval = ABSENT
    wins: int = ABSENT
    draws: int = ABSENT
    losses: int = ABSENT
    group: int = ABSENT
    mean_return: float | None = ABSENT
    mean_return_ci95: Interval | None = ABSENT
    return_floor: float | None = ABSENT
    metrics: dict[str, MetricGrade] = ABSENT
    tasks: list[TaskGrade] = ABSENT


class Pairings(Document):
    """The win matrix, in columns. `player` and `opponent` are indices into `players`."""

    player: list[int]
    opponent: list[int]
    wins: list[int]
    draws: list[int]
    losses: list[int]
    deterministic: list[bool]


class MisfitPairing(Document):
    """`player` surely scores more against `opponent` than `expected`, or both are in a cycle."""

    player: str
    opponent: str
    games: int
    score: float
    expected: float
    cycle: bool


class NashWeight(Document):
    policy: str
    weight: float


class SkippedPolicy(Document):
    policy: str
    reason: str


def skipped_policies(plan: Plan) -> list[SkippedPolicy]:
    return [SkippedPolicy(policy=name, reason=reason) for name, reason in plan.roster.skipped]


class Leaderboard(Summary):
    """`players` are best first.

    `conclusions` are sentences on what was shown, and on what it would take to settle a tie.
    """

    games: int
    first_side_elo: float | None
    players: list[RankedPlayer]
    cycles: list[list[str]]
    anchor: str | None = ABSENT
    first_side_elo_ci95: Interval = ABSENT
    misfits: list[MisfitPairing] = ABSENT
    nash: list[NashWeight] = ABSENT
    pairings: Pairings = ABSENT
    conclusions: list[str] = ABSENT


class RankingSummary(Leaderboard):
    """Only a race for the best has a `margin`. Its winner is the first player of each side."""

    skipped: list[SkippedPolicy]
    distinct_episodes: int
    precision: float | None
    precision_reached: bool | None
    league: str = ABSENT
    margin: float | None = ABSENT
    margin_reached: bool = ABSENT


class RankingDocument(JobDocument, RankingSummary):
    pass


class LeagueSettings(Conditions):
    kind: Literal["league"]
    name: str
    created: str
    openings: int


class MemberListing(PlayerName):
    step: int | None
    side: str | None = ABSENT


class LeagueDocument(LeagueSettings, Leaderboard):
    members: list[MemberListing]
    rankings: list[str]
    unfinished: list[JobListing] = ABSENT
    """The rankings that are adding to it now. Their games count once they end."""


class LeagueListing(LeagueSettings):
    size: int
    games: int
    best: RankedPlayer | None


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    INCONCLUSIVE = "inconclusive"


class TaskLead(Document):
    """The new policy's lead on one task, and the `means` of the new and the old policy.

    They are of the return, of what the duel is `by` or, where the two meet, of the score from 0 to
    1. `worse` says that the lead is significantly below 0, corrected for the number of tasks.
    """

    task: str
    seeds: int
    means: list[float]
    lead: float
    lead_ci95: Interval | None
    worse: bool


class DuelFindings(Document):
    """The new policy's lead: in Elo where the two meet, and else in return.

    With a `by` it is `lead`, which is positive where the new policy is the better.
    """

    elo0: float = ABSENT
    elo1: float = ABSENT
    elo: float = ABSENT
    elo_ci95: OpenInterval | None = ABSENT
    wins: int = ABSENT
    draws: int = ABSENT
    losses: int = ABSENT
    pair_counts: list[int] = ABSENT
    deterministic: bool = ABSENT
    side: str = ABSENT
    opponents: list[PlayerName] = ABSENT
    not_worse: float | None = ABSENT
    mean_returns: list[float] | None = ABSENT
    return_difference: float = ABSENT
    return_difference_ci95: Interval | None = ABSENT
    return_floor: float = ABSENT
    lead: float = ABSENT
    lead_ci95: Interval | None = ABSENT
    tasks: list[TaskLead] = ABSENT
    worse_tasks: list[str] = ABSENT


class DuelSummary(Summary, DuelFindings):
    """`conclusion` is the verdict as a sentence, which says what was shown and what was not.

    `more_games` estimates how many more games would settle an inconclusive duel.
    """

    verdict: Verdict | None
    conclusion: str = ABSENT
    more_games: int = ABSENT
    players: list[CountedPlayer]
    games: int
    distinct_episodes: int
    llr: float
    llr_bounds: Interval


class DuelDocument(JobDocument, DuelSummary):
    pass
