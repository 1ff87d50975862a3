"""What users may ask for. These models check requests, and describe them in `/openapi.json`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    model_validator,
)

from scrimmage.shared.contracts import options
from scrimmage.shared.contracts.environments.metrics import (
    MAX_METRICS,
    Metric,
    Objective,
    parse_objective,
    split_metric,
    with_success_at_any_step,
)
from scrimmage.shared.contracts.environments.specs import EnvChoice, Side
from scrimmage.shared.contracts.environments.wrappers import Wrap
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.field_docstrings import describe_fields
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.jobs.plans import Plan, Policy
from scrimmage.shared.contracts.jobs.settings import OpeningFields, PlayFields, PlaySettings
from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.options import MAX_NAME
from scrimmage.shared.contracts.requests import model_defaults
from scrimmage.shared.scores import MAX_RETURN

PRECISION_EPISODES = 100_000
"""The most episodes that a run plays to reach a precision, unless it gives its own limit."""
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
PluginDigests = Annotated[list[Annotated[str, Field(max_length=64)]], Field(max_length=1000)]
PLUGINS_HEADER = "Scrimmage-Plugins"
"""Gives `plugins`, joined by commas, to a request that has the field and does not set it."""
Seed = Annotated[int, Field(ge=0, lt=2**63, strict=True)]
Count = Annotated[int, Field(ge=1, lt=2**31, strict=True)]
Return = Annotated[float, Field(ge=-MAX_RETURN, le=MAX_RETURN, allow_inf_nan=False)]
MetricText = Annotated[
    str,
    Field(min_length=1, max_length=200),
    AfterValidator(lambda text: split_metric(text) and text),
]

EnvFields: Any = fields_of(options.EnvOptions, env_args=dict[str, JsonValue], wrap=Wrap)
SeedFields: Any = fields_of(options.SeedOptions)
JobFields: Any = fields_of(
    options.JobOptions,
    bounds=tuple[Return, Return] | None,
    metrics=Annotated[list[MetricText], Field(max_length=MAX_METRICS)],
)
EpisodeFields: Any = fields_of(options.EpisodeOptions)
PrecisionFields: Any = fields_of(options.PrecisionOptions)
RecordFields: Any = fields_of(options.RecordOptions)
ReuseFields: Any = fields_of(options.ReuseOptions)
ObjectiveFields: Any = fields_of(options.ObjectiveOptions, by=MetricText | None)


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra=describe_fields, defer_build=True)


def max_episodes(info: ValidationInfo) -> int:
    """The gateway's limit, from the validation's context. A stored request has no limit."""
    return info.context.max_episodes if info.context else 2**63


class Entrant(Request):
    """A player, given as an object so that it can have a pool, a name or a training step."""

    policy: Name | Annotated[list[Name], Field(min_length=1, max_length=10_000)]
    """A policy, or a pool from which one is drawn for each environment seed."""
    name: Name | None = None
    """What to call it in the results."""
    step: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """Its training step, if not the one in the checkpoint."""


class PlayRequest(PlayFields, SeedFields, EnvFields, Request):
    """The fields that every request to play has."""

    env: Name
    plugins: PluginDigests = []
    """Whose code plays where workers have different plug-ins: digests, as in `/v1/status`."""

    @property
    def choice(self) -> EnvChoice:
        return EnvChoice(id=self.env, task=self.task, args=self.env_args, wrap=self.wrap)

    @property
    def settings(self) -> PlaySettings:
        return PlaySettings.of(self)


class JobRequest(JobFields, OpeningFields, PlayRequest):
    """A request for episodes that a grader schedules and judges. Each kind is a subclass."""

    kind: ClassVar[JobKind]
    pairings_vary: ClassVar[bool] = False
    kinds: ClassVar[dict[JobKind, type["JobRequest"]]] = {}

    policies: list[Name | Entrant] = Field(min_length=1, max_length=10_000)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "kind" in vars(cls):
            JobRequest.kinds[cls.kind] = cls

    @model_validator(mode="after")
    def _bounds_are_ordered(self) -> Self:
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise ValueError("bounds are [low, high], with low below high")
        return self

    def check_players(self, sides: Sequence[str], players: int) -> None:
        """Refuse a number of players that does not suit the environment's sides."""
        if players != len(sides):
            needed = "1 policy" if len(sides) == 1 else f"{len(sides)} policies, one for each side"
            message = f"{self.env} takes {needed}, but got {players}."
            raise ScrimmageError("wrong_policy_count", message, 422)

    def measures(self) -> tuple[tuple[Metric, ...], Objective | None]:
        """The metrics to keep, and what to judge by if that is not the highest return."""
        metrics = with_success_at_any_step(self.metrics) if self.success == "any" else self.metrics
        if isinstance(self, ObjectiveFields):
            return parse_objective(metrics, self.by, self.lower_is_better)
        return parse_objective(metrics, None, False)

    def has_varying_pairings(self, sides: int) -> bool:
        """Whether a pairing may be other than all the players, in order."""
        return self.pairings_vary

    def listed(self) -> tuple[str, Sequence[str | Entrant]]:
        """The environment and the entrants that a list of jobs shows."""
        return self.env, self.policies

    def scheduled(self, plan: Plan | None) -> int | None:
        """How many episodes it will play, where that is known beforehand."""
        return None

    def detached(self, job_id: str) -> tuple[Self, bytes]:
        """The request as it is stored, and the weights that it brought, which are kept apart."""
        return self, b""

    def own_policy(self, position: int, side: Side, rotation: int) -> Policy | None:
        """The policy made from the request's own weights, if it is the player at `position`."""
        return None


class RecordableRequest(RecordFields, JobRequest):
    """A request whose trajectories may be kept."""


class EpisodesRequest(EpisodeFields, JobRequest):
    """A request that says how many episodes a run plays."""

    @model_validator(mode="after")
    def _within_limit(self, info: ValidationInfo) -> Self:
        players = [*self.policies, *getattr(self, "opponents", ())]
        limit = max_episodes(info)
        if "episodes" not in self.model_fields_set:
            has_model = model_defaults.names_a_model(players)
            self.episodes = self._default_episodes(has_model, limit)
        if self.episodes > limit:
            raise ValueError(f"a run has at most {limit:,} episodes")
        return self

    def _default_episodes(self, has_model: bool, limit: int) -> int:
        return model_defaults.RUN_EPISODES if has_model else self.episodes


class PrecisionRequest(PrecisionFields, EpisodesRequest):
    """A request whose runs may stop at a precision."""

    def _default_episodes(self, has_model: bool, limit: int) -> int:
        if not self.precision:
            return super()._default_episodes(has_model, limit)
        return min(model_defaults.PRECISION_EPISODES if has_model else PRECISION_EPISODES, limit)


class RunRequest(RecordableRequest, PrecisionRequest):
    """Episodes of one environment, with one policy a side. With one side, any number may play."""

    kind = JobKind.RUN

    def check_players(self, sides: Sequence[str], players: int) -> None:
        if len(sides) > 1:
            super().check_players(sides, players)

    def has_varying_pairings(self, sides: int) -> bool:
        return sides == 1 and len(self.policies) > 1

    def most_episodes(self, plan: Plan | None) -> int:
        """The most episodes that one player plays, over all the tasks of a suite."""
        if plan is None:
            return self.episodes
        return (self.episodes + -self.episodes % plan.rotation) * plan.spec.task_count

    def scheduled(self, plan: Plan | None) -> int | None:
        pairings = len(plan.players) if plan and plan.pairings_vary else 1
        return None if self.precision else pairings * self.most_episodes(plan)
