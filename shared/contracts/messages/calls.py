"""What one process asks of another. A call may arrive twice, so its handler must be idempotent."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar, get_args

from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvEntry, EnvSpec
from scrimmage.shared.contracts.jobs.logged_steps import LoggedStep
from scrimmage.shared.contracts.jobs.plans import Plan, Policy
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest, Outcomes
from scrimmage.shared.contracts.requests.replays import ReplayOrder

Reply = TypeVar("Reply")
MAX_PUBLISHED_BYTES = 2**23
"""By default Redis drops a subscriber that is four times this far behind."""


class Call(Generic[Reply]):
    """The base of a dataclass of arguments. The class's name is sent, so it must not change."""

    reply_type: ClassVar[Any]
    published_bytes: ClassVar[int] = 0
    """Up to this size, it and its reply are published, which is quicker and spares the disk."""

    def __init_subclass__(cls) -> None:
        (cls.reply_type,) = get_args(vars(cls)["__orig_bases__"][0])


@dataclass
class ListEnvs(Call[list[EnvEntry]]):
    pass


@dataclass
class DescribeEnv(Call[EnvSpec]):
    choice: EnvChoice


@dataclass
class PlayRandomly(Call[dict[str, float]]):
    """Asks for `Plan.random_means`."""

    plan: Plan


@dataclass
class RenderedEpisode:
    every: int
    """The number of steps from one frame to the next."""
    frames: list[dict[str, Any]]
    outcome: Outcomes


@dataclass
class RenderEpisode(Call[RenderedEpisode]):
    order: ReplayOrder
    logged: list[LoggedStep] = field(default_factory=list)
    """From the reply log. They stand in for the servers of agents and of the environment."""


@dataclass
class Exploited:
    returns: list[float]
    """Each side's, when all play the policy."""
    best: list[float]
    """Each side's, when it alone plays a best response."""
    overridden: float
    """The share of observations in which the mask rules out the network's first choice."""


@dataclass
class ExploitPolicy(Call[Exploited]):
    choice: EnvChoice
    policy: Policy


@dataclass
class RateLeague(Call[None]):
    name: str


@dataclass
class Infer(Call[InferenceReply]):
    """It takes the inference queue. Only small replies are published, as many are on their way."""

    published_bytes = 2**16

    request: InferenceRequest
