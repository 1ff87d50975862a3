"""The judge of each kind of job."""

from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.population import PopulationJudge
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.services.grader.judges.side_by_side import SideBySideJudge
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.populations import PopulationRequest
from scrimmage.shared.contracts.requests.ratings import RatingRequest
from scrimmage.shared.contracts.requests.runs import JobRequest, RunRequest


def judge_for(request: JobRequest, plan: Plan) -> Judge:
    """The judge of a job that is no part of a league. `plan` comes from `judged_plan`."""
    match request:
        case RunRequest() if plan.pairings_vary:
            return SideBySideJudge(plan, request.most_episodes(plan), request.precision)
        case RunRequest():
            return RunJudge(plan, request.most_episodes(plan), request.precision)
        case RatingRequest():
            # Only ratings need scipy, which is slow to import.
            from scrimmage.services.grader.judges.rating_jobs import rating_judge

            return rating_judge(request, plan)
        case PopulationRequest():
            return PopulationJudge(plan, request)
    raise NotImplementedError(request.kind)
