"""What users may ask for. These models check requests, and describe them in `/openapi.json`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    ValidationInfo,
    model_validator,
)

from scrimmage.shared.contracts.environments.metrics import (
    MAX_METRICS,
    Metric,
    Objective,
    parse_objective,
    split_metric,
)
from scrimmage.shared.contracts.environments.specs import EnvChoice, Side
from scrimmage.shared.contracts.environments.wrappers import Wrap
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.jobs.plans import OnIllegal, Plan, Policy
from scrimmage.shared.contracts.requests import model_defaults
from scrimmage.shared.scores import MAX_RETURN

MAX_NAME = 4096
PRECISION_EPISODES = 100_000
"""The most episodes that a run plays to reach a precision, unless it gives its own limit."""
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME)]
JobName = Annotated[str, Field(min_length=1, max_length=200)]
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


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)


def max_episodes(info: ValidationInfo) -> int:
    """The gateway passes its settings as the context. A stored request is not checked again."""
    return info.context.max_episodes if info.context else 2**63


class Entrant(Request):
    """A player, given as an object so that it can have a pool, a name or a training step."""

    policy: Name | Annotated[list[Name], Field(min_length=1, max_length=10_000)]
    """A policy, or a pool from which one is drawn for each environment seed."""
    name: Name | None = None
    """What to call it in the results."""
    step: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """Its training step, if not the one in the checkpoint."""


class PlayRequest(Request):
    """The fields that every request to play has."""

    env: Name
    task: Name | None = None
    env_args: dict[str, JsonValue] = {}
    wrap: Wrap = None
    """Wrappers, each NAME or NAME(K=V,...), innermost first. By default, those of training."""
    seed: Seed = 0
    actions: Literal["greedy", "sample"] | None = None
    """By default greedy with one side, and sampled with more."""
    max_steps: Count | None = None
    masks: Literal["auto", "on", "off"] = "auto"
    """Whether networks keep to the environment's action masks.

    With `auto`, one that was trained without them plays without, where any action is accepted.
    """
    allow_unmasked: bool = False
    """Play a MaskablePPO checkpoint although the environment gives no masks."""
    on_illegal: OnIllegal | None = None
    """What an illegal action does: fail the job, forfeit the episode, or become a random legal one.

    By default a language model forfeits, and a bot fails.
    """
    plugins: PluginDigests = []
    """Whose code plays where workers have different plug-ins: digests, as in `/v1/status`."""

    @property
    def choice(self) -> EnvChoice:
        return EnvChoice(id=self.env, task=self.task, args=self.env_args, wrap=self.wrap)


class JobRequest(PlayRequest):
    """A request for episodes that a grader schedules and judges. Each kind is a subclass."""

    kind: ClassVar[JobKind]
    pairings_vary: ClassVar[bool] = False
    kinds: ClassVar[dict[JobKind, type["JobRequest"]]] = {}

    policies: list[Name | Entrant] = Field(min_length=1, max_length=10_000)
    name: JobName | None = None
    """A name by which to find it among the jobs. Several may have the same."""
    fixed_sides: bool = False
    """Keep player i on side i, where sides would rotate."""
    openings: int = Field(0, ge=0, lt=2**31, strict=True)
    """How many first steps of each episode are random. A pair of games shares them."""
    bounds: tuple[Return, Return] | None = None
    """The least and greatest return, for intervals and `normalized_return`.

    By default the environment's. Where it declares none, random play gives intervals their floor.
    """
    max_tokens: Annotated[int, Field(ge=1, lt=2**63, strict=True)] | None = None
    """A budget for the language models' prompts and replies. The job ends when it is spent."""
    metrics: list[MetricText] = Field([], max_length=MAX_METRICS)
    """Numbers to keep from `info`, each `KEY[:last|sum|mean|max]`. Dots lead to nested keys."""
    keep_seconds: float | None = Field(None, ge=1, le=1e10)
    """How long to keep it once it has ended. By default, until it is deleted."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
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
        if isinstance(self, ObjectiveOptions):
            return parse_objective(self.metrics, self.by, self.lower_is_better)
        return parse_objective(self.metrics, None, False)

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


class ObjectiveOptions(Request):
    by: MetricText | None = None
    """Judge by a metric, such as `success` or `cost:sum`, or by `length`, instead of the return."""
    lower_is_better: bool = False
    """Whether less of that is better."""


class ReuseOptions(Request):
    fresh: bool = False
    """Play every episode anew, even those that an earlier job has played."""


class RecordableRequest(JobRequest):
    record: bool = False
    """Keep every observation, mask, action and reward, for download as .npz."""


class EpisodesRequest(JobRequest):
    """A request that says how many episodes a run plays."""

    episodes: Count = 100

    @model_validator(mode="after")
    def _within_limit(self, info: ValidationInfo) -> Self:
        players = [*self.policies, *getattr(self, "opponents", ())]
        limit = max_episodes(info)
        if "episodes" not in self.model_fields_set:
            self.episodes = self._default_episodes(model_defaults.names_a_model(players), limit)
        if self.episodes > limit:
            raise ValueError(f"a run has at most {limit:,} episodes")
        return self

    def _default_episodes(self, has_model: bool, limit: int) -> int:
        return model_defaults.RUN_EPISODES if has_model else self.episodes


class PrecisionRequest(EpisodesRequest):
    """A request whose runs may stop at a precision."""

    precision: Annotated[FiniteFloat, Field(ge=1e-6)] | None = None
    """Play until half the 95% interval of each mean return is this.

    `episodes` is then the limit: 100,000 by default, or 200 with a language model.
    """

    def _default_episodes(self, has_model: bool, limit: int) -> int:
        if not self.precision:
            return super()._default_episodes(has_model, limit)
        return min(model_defaults.PRECISION_EPISODES if has_model else PRECISION_EPISODES, limit)


class RunRequest(RecordableRequest, PrecisionRequest):
    """Episodes of one environment, with one policy a side."""

    kind = JobKind.RUN

    episodes: Count = 100
    """Rounded up to whole rotations of the sides. With a language model, 20 by default."""

    def most_episodes(self, plan: Plan | None) -> int:
        return self.episodes + -self.episodes % (plan.rotation if plan else 1)

    def scheduled(self, plan: Plan | None) -> int | None:
        return None if self.precision else self.most_episodes(plan)
