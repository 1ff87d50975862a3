"""What admission checks where a request names a suite of tasks."""

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.ratings import RankingRequest, RatingRequest
from scrimmage.shared.contracts.requests.runs import JobRequest, RunRequest
from scrimmage.shared.runtime.settings import settings

_LEAST_PASSES = 3
"""An interval needs two episodes of each task, and a ranking keeps part of its budget back."""


def refuse_suite(plan: Plan, what: str) -> None:
    if plan.spec.suite:
        message = f"{what} takes one task, and not a suite. Choose one, as in `task=NAME`."
        raise ScrimmageError("bad_option", message, 422, "task")


def check_size(request: JobRequest, plan: Plan) -> None:
    """Refuse too many episodes, now that the tasks are known, or too few to play every task."""
    tasks = plan.spec.task_count
    if isinstance(request, RunRequest):
        episodes = request.scheduled(plan) or 0
    elif isinstance(request, RatingRequest):
        each = request.episodes if isinstance(request, RankingRequest) else None
        episodes = (each or 0) * tasks * len(plan.players)
        least = _LEAST_PASSES * tasks * len(plan.players)
        if plan.spec.suite and (request.max_games or least) < least:
            message = (
                f"{len(plan.players)} players on {tasks} tasks need `max_games={least}` or more."
            )
            raise ScrimmageError("invalid_request", message, 422, "max_games")
    else:
        refuse_suite(plan, "Training")
        return
    limit = settings().max_episodes
    if (plan.spec.suite or plan.pairings_vary) and episodes > limit:
        message = f"A job has at most {limit:,} episodes, and this would have {episodes:,}."
        raise ScrimmageError("invalid_request", message, 422, "episodes")
