"""What admission asks of the place where a job will play: the services, or the caller's process."""

from collections.abc import Awaitable, Iterable, Sequence
from typing import Protocol, TypeVar

from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.jobs.leagues import League, LeagueMember
from scrimmage.shared.contracts.jobs.plans import RANDOM, Plan, Policy
from scrimmage.shared.contracts.policies.records import PolicyInfo

AnyPlan = TypeVar("AnyPlan", bound=Plan)
Answer = TypeVar("Answer")


class Directory(Protocol):
    """A name that it does not know raises ScrimmageError. One that must wait raises Unavailable."""

    async def describe(self, choice: EnvChoice, plugins: Sequence[str] = ()) -> EnvSpec: ...

    async def check_code(self, plan: AnyPlan, plugins: Sequence[str]) -> AnyPlan:
        """`plan`, with a warning if it is unclear whose plug-in code will play."""

    async def with_random_means(self, plan: AnyPlan) -> AnyPlan:
        """`plan`, with the means of the episodes of its `random_plan`."""

    async def policy(self, name: str) -> PolicyInfo | Policy:
        """The network or the language model of this name."""

    async def league(self, name: str) -> League | None: ...

    async def members(self, league: League) -> list[LeagueMember]: ...

    async def pool(self, name: str, side: str | None) -> list[LeagueMember]:
        """The league's members that may play `side`. There is at least one."""

    async def gather(self, questions: Iterable[Awaitable[Answer]]) -> list[Answer]:
        """The answers in order. Where answers take time, they are awaited together."""


def random_plan(plan: Plan, spec: EnvSpec) -> Plan:
    """The plan in which random play is measured, in the environment that `spec` describes."""
    return Plan(
        env=plan.env,
        spec=spec,
        seed=0,
        settings=plan.settings.for_random_play(),
        metrics=plan.metrics,
        players=(),
        policies=(RANDOM,),
    )
