"""Admission: from a request's names to a plan, or to the reason why it cannot be played."""

from scrimmage.shared.admission import rosters, suites
from scrimmage.shared.admission.planner import Planner
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.jobs.plans import Plan, Player, Reuse
from scrimmage.shared.contracts.requests.ratings import RankingRequest, RatingRequest
from scrimmage.shared.contracts.requests.runs import (
    JobRequest,
)

POOL_WARNING = (
    "A pool's interval is about these very files, and says nothing of the algorithm that trained "
    "them. For one over training seeds, use `scrimmage compare`."
)


class Admission(Planner):
    """Turns a job's request into its plan. Raises Unavailable while no env worker can help."""

    async def admit(self, request: JobRequest) -> Plan:
        if isinstance(request, RatingRequest):
            plan = await rosters.admit(self, request)
        else:
            plan = await self.plan(request)
        suites.check_size(request, plan)
        if isinstance(request, RankingRequest) and len(plan.spec.sides) == 1:
            plan = plan.model_copy(update={"reuse": Reuse.FRESH if request.fresh else Reuse.ON})
        if request.kind is JobKind.RUN and any(_is_pool_of_networks(plan, p) for p in plan.players):
            plan = plan.model_copy(update={"notes": (*plan.notes, POOL_WARNING)})
        plan = await self.directory.check_code(plan, request.plugins)
        if _needs_random_play(request, plan):
            plan = await self.directory.with_random_means(plan)
        return plan


def _needs_random_play(request: JobRequest, plan: Plan) -> bool:
    """Whether its result has the interval of a mean that no declared bounds give a floor to.

    A ranking with one side also measures its leader against random play.
    """
    has_metrics = bool(plan.metrics or plan.objective)
    if request.kind is JobKind.RUN:
        return request.scheduled(plan) != plan.rotation and (has_metrics or not plan.bounds)
    if not isinstance(request, RatingRequest):
        return False
    one_side = len(plan.spec.sides) == 1
    if request.kind is JobKind.RANKING:
        return has_metrics or one_side
    return has_metrics or ((one_side or plan.keeps_sides) and not plan.bounds)


def _is_pool_of_networks(plan: Plan, player: Player) -> bool:
    return sum(plan.policies[index].network for index in set(player.policies)) > 1
