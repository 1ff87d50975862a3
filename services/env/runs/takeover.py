"""Decides whether an env worker may take over a job that another command started."""

import asyncio

from scrimmage.services.env.runs.samples import Samples
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.runtime.heartbeats import in_workspace
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.jobs.records import JobStore
from scrimmage.shared.store.results import ResultLog

SAMPLED_EPISODES = 32
"""The shards that hold this many of the job's first episodes are checked."""


async def may_take_over(node: Node, samples: Samples, job_id: str, plan: Plan) -> bool:
    """Wait until the job's own workers have gone, and then say whether this one may play it.

    This worker must repeat some of the job's episodes. A job without plug-ins is also taken over
    where that check cannot be made.
    """
    while await _has_own_workers(node, job_id, plan):
        await asyncio.sleep(1)
    done = min(await JobStore(node).episodes_done(job_id), SAMPLED_EPISODES)
    can_check = done and not plan.uses_models and all(p.deterministic for p in plan.policies)
    if not plan.code and not (can_check and plan.spec.deterministic):
        return True
    if not can_check:
        return False
    async for episodes in ResultLog(node).episodes(job_id, 0, done):
        if not await samples.repeats(plan, episodes):
            return False
    return True


async def _has_own_workers(node: Node, job_id: str, plan: Plan) -> bool:
    for workspace in plan.workspaces:
        workers = await node.heartbeats.read(in_workspace(workspace))
        if any(job_id not in worker.details["refused"] for worker in workers):
            return True
    return False
