"""The judge of each kind of job."""

from scrimmage.services.grader.judge import Judge
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.shared.jobs import Job
from scrimmage.shared.node import Node
from scrimmage.shared.plans import Plan
from scrimmage.shared.requests import RunRequest


async def judge_for(node: Node, job: Job, plan: Plan) -> Judge:
    match request := job.request:
        case RunRequest():
            return RunJudge(plan, request.scheduled(plan))
    raise NotImplementedError(job.kind)
