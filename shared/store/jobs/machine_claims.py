"""The kind of machine that a job is kept on, as its record has it."""

from typing import NamedTuple

from scrimmage.shared.contracts.jobs.machines import Machine
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.records import SCRIPTS


class Claim(NamedTuple):
    job_id: str
    """The job that the claiming worker was about to play."""
    since: int
    """How many of that job's episodes were committed then."""
    kind: str
    """The worker's `Machine.key`."""


class MachineClaims:
    def __init__(self, redis: RedisClient, owner_id: str, part: str = "") -> None:
        """The owner is a job, or the parent of several, which has a claim for each `part`."""
        self._redis = redis
        self._owner = keys.job(owner_id).record
        self._field = f"machine:{part}"

    async def claim(self, job_id: str, machine: Machine, replacing: Claim | None = None) -> Claim:
        """The claim that holds. It is this machine's if there was none, or only `replacing`."""
        job_keys = keys.job(job_id)
        used = [self._owner, job_keys.record, job_keys.played]
        replaced = " ".join(map(str, replacing or ()))
        stored = await SCRIPTS.run(
            self._redis, "claim_machine", used, self._field, job_id, machine.key, replaced
        )
        claimed_job, since, kind = stored.decode().split(" ", 2)
        return Claim(claimed_job, int(since), kind)
