"""The judge of each kind of job."""

import asyncio
from importlib import import_module
from types import ModuleType

from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.population import PopulationJudge
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.populations import PopulationRequest
from scrimmage.shared.contracts.requests.ratings import RatingRequest
from scrimmage.shared.contracts.requests.runs import RunRequest
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.jobs.records import Job


async def judge_for(node: Node, job: Job, plan: Plan) -> Judge:
    match request := job.request:
        case RunRequest():
            return RunJudge(plan, request.most_episodes(plan), request.precision)
        case RatingRequest():
            return await (await _rating_jobs()).judge_for(node, job, plan)
        case PopulationRequest():
            return PopulationJudge(plan, request)
    raise NotImplementedError(job.kind)


async def conclude(node: Node, job: Job, plan: Plan, judge: Judge) -> None:
    """Store what must be there before the job is marked done. Calling it again is safe."""
    if plan.roster.league:
        await (await _rating_jobs()).record(node, job, judge)


async def rate_league(node: Node, name: str) -> None:
    await (await _rating_jobs()).rate_anew(node, name)


async def _rating_jobs() -> ModuleType:
    """Importing scipy is slow, so only ratings do it, and outside the event loop."""
    return await asyncio.to_thread(import_module, f"{__package__}.rating_jobs")
