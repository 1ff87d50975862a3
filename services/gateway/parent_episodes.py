"""A comparison's or a sweep's episodes: those of its runs, numbered through in the runs' order."""

from collections.abc import AsyncIterator

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobStatus
from scrimmage.shared.store.jobs.records import Job, JobStore, job_id_for


async def runs_of(jobs: JobStore, parent: Job) -> AsyncIterator[tuple[int, Job]]:
    """Each of the runs that has episodes, after the number that its first has in the parent."""
    first = 0
    for number in range(parent.episodes_released):
        run_id = job_id_for(parent.run_key(number))
        run = await jobs.find(run_id)
        if run is None and parent.status is JobStatus.DONE:
            message = f"Run {run_id} of this {parent.kind} was deleted, with its episodes."
            raise ScrimmageError("unknown_run", message, 404)
        if run and run.episodes_done:
            yield first, run
            first += run.episodes_done
