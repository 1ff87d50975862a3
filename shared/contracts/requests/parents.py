"""Comparisons and sweeps: jobs that play no episode themselves, and are made of ordinary runs."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.options import ComparisonOptions
from scrimmage.shared.contracts.requests.runs import (
    Entrant,
    EpisodesRequest,
    Name,
    ObjectiveFields,
    PrecisionRequest,
    Request,
    Return,
    ReuseFields,
    RunRequest,
)

MAX_RUNS = 10_000
MAX_SCORES = 100_000
MAX_ALGORITHMS = 50
MAX_ENVS = 500
SEVERAL_ENVS = "several"
"""What a list of jobs shows as the environment of a comparison that has more than one."""
Label = Annotated[str, Field(min_length=1, max_length=200)]
TrainingStep = Annotated[int, Field(ge=0, lt=2**63)]
ComparisonFields: Any = fields_of(
    ComparisonOptions,
    opponents=list[Name | Entrant],
    normalize=Literal["minmax", "atari", "none"] | dict[Label, tuple[Return, Return]],
)


class ParentRequest(ReuseFields, EpisodesRequest):
    def run(self, **changes: Any) -> RunRequest:
        """The request for one of its runs."""
        shared = {name: value for name, value in self if name in RunRequest.model_fields}
        shared["metrics"] = [f"{metric.key}:{metric.reduction}" for metric in self.measures()[0]]
        return RunRequest(**shared | changes)


class SweepRequest(ParentRequest, PrecisionRequest):
    """The same policies, in every combination of some arguments of the environment."""

    kind = JobKind.SWEEP

    sweep: dict[Label, Annotated[list[JsonValue], Field(min_length=1)]] = Field({})
    """The values of each argument of the environment."""

    @model_validator(mode="after")
    def _is_a_grid(self) -> Self:
        if twice := self.sweep.keys() & self.env_args.keys():
            raise ValueError(f"{min(twice)} is both set and swept")
        if (size := math.prod(map(len, self.sweep.values()))) > MAX_RUNS:
            raise ValueError(f"a sweep has at most {MAX_RUNS:,} settings, and this has {size:,}")
        return self


class TrainingRun(Request):
    algorithm: Label
    """The method's name."""
    seed: Label | int
    """What tells its training runs apart."""


class TrainedPolicy(TrainingRun, Entrant):
    """A checkpoint of a training run."""

    policy: Name
    """A stored policy, or a bot."""
    env: Label | None = None
    """Its environment, if the request names none."""


class GivenScore(TrainingRun):
    """A training run's score, which was measured elsewhere."""

    env: Label
    """Any name for the environment."""
    score: Return
    step: TrainingStep | None = None
    """With several for one run, the last counts, and all of them make its curve."""


class UnreadRun(TrainingRun):
    """A checkpoint that the client could not read, to be named in the results."""

    env: Label
    policy: Name
    reason: Annotated[str, Field(max_length=10_000)]
    step: TrainingStep | None = None
    """By default, the number that ends its name. No earlier checkpoint stands in for it."""


class ComparisonRequest(ComparisonFields, ObjectiveFields, ParentRequest):
    """Algorithms, over training seeds and environments. Give `policies` or `scores`."""

    kind = JobKind.COMPARISON

    env: Name | None = None  # type: ignore[assignment]
    """The environment of all the policies, if they do not name their own."""
    policies: list[TrainedPolicy] = Field([], max_length=MAX_RUNS)  # type: ignore[assignment]
    """The checkpoints. Where a run's steps are unknown or equal, the last listed is the final."""
    scores: list[GivenScore] = Field([], max_length=MAX_SCORES)
    """Scores to compare as they are, with nothing played."""
    skipped: list[UnreadRun] = Field([], max_length=MAX_RUNS)
    """Files that the client left out, to be listed with the results."""
    unmatched: list[Annotated[str, Field(max_length=4096)]] = Field([], max_length=MAX_RUNS)
    """Files and folders that the client's pattern missed, to be named in a warning."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.policies) == bool(self.scores):
            raise ValueError("give either policies or scores")
        if not self.env and not all(policy.env for policy in self.policies):
            raise ValueError("give an env, for the request or for each policy")
        if self.env and any(policy.env not in (None, self.env) for policy in self.policies):
            raise ValueError("give an env for the request or for each policy, not for both")
        if self.max_tokens:
            raise ValueError("its runs must play the same episodes, so drop max_tokens")
        if self.scores and self.checkpoint == "best":
            raise ValueError("the best of given scores would be chosen on what it reports")
        runs: list[TrainedPolicy | GivenScore] = [*self.policies, *self.scores]
        if (count := len({run.algorithm for run in runs})) > MAX_ALGORITHMS:
            raise ValueError(f"at most {MAX_ALGORITHMS} algorithms are compared, not {count:,}")
        if (count := len({run.env for run in runs})) > MAX_ENVS:
            raise ValueError(f"a comparison has at most {MAX_ENVS} environments, not {count:,}")
        first: dict[tuple[object, ...], int] = {}
        for index, s in enumerate(self.scores):
            if first.setdefault(key := (s.algorithm, s.env, str(s.seed), s.step), index) != index:
                raise ValueError(f"score {index} repeats score {first[key]}")
        return self

    def envs(self) -> set[str]:
        runs: list[TrainedPolicy | GivenScore] = [*self.policies, *self.scores]
        return {run.env or self.env or "" for run in runs}

    def listed(self) -> tuple[str, list[str]]:
        runs: list[TrainedPolicy | GivenScore] = [*self.policies, *self.scores]
        env, *others = self.envs()
        return SEVERAL_ENVS if others else env, list(dict.fromkeys(run.algorithm for run in runs))
