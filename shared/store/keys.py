"""The store's Redis keys. "Keys" in docs/architecture.md says what each holds, and for how long.

Stored data depends on these spellings, including the field names of the tuples.
"""

from typing import NamedTuple

from scrimmage.shared.contracts.policies.names import parse_name

GROUP = "workers"
"""The consumer group of every stream that has one."""

JOBS = "scrimmage:jobs"
JOB_QUEUE = "scrimmage:jobs:queue"
RUNNING_JOBS = "scrimmage:jobs:playing"
POLICIES = "scrimmage:policies"
POLICY_NAMES = "scrimmage:policies:names"
POLICY_FILES = "scrimmage:policies:files"
LEAGUES = "scrimmage:leagues"
SESSIONS = "scrimmage:sessions"
UNGRADED = "scrimmage:sessions:ungraded"
ARCHIVE = "scrimmage:archive"
ARCHIVE_PENDING = "scrimmage:archive:pending"
ARCHIVE_RECENT = "scrimmage:archive:recent"
ARCHIVE_TRASH = "scrimmage:archive:trash"


def policy_holds(policy_id: str) -> str:
    return f"{POLICIES}:holds:{policy_id}"


class JobKeys(NamedTuple):
    record: str
    rounds: str
    shards: str
    played: str
    results: str
    trajectories: str
    replies: str
    weights: str


JOB_HASHES = ("trajectories", "replies")
"""The hashes among a job's keys that are kept, and archived, with its episodes."""


def job(job_id: str) -> JobKeys:
    record = f"scrimmage:job:{job_id}"
    return JobKeys(record, *(f"{record}:{part}" for part in JobKeys._fields[1:]))


class SessionKeys(NamedTuple):
    """A session's keys expire together. Its results use the same key and format as a job's."""

    record: str
    log: str
    played: str
    results: str


def session(session_id: str) -> SessionKeys:
    record = f"scrimmage:session:{session_id}"
    return SessionKeys(record, f"{record}:log", f"{record}:played", job(session_id).results)


class LeagueKeys(NamedTuple):
    members: str
    places: str
    state: str
    jobs: str


def league(league_id: str) -> LeagueKeys:
    return LeagueKeys(*(f"scrimmage:league:{league_id}:{part}" for part in LeagueKeys._fields))


def weights(policy_id: str) -> str:
    """A population's weights belong to its job."""
    job_id = parse_name(policy_id).job
    return job(job_id).weights if job_id else f"scrimmage:policy:{policy_id}"


def played(digest: str) -> str:
    return f"scrimmage:played:{digest}"


class UploadKeys(NamedTuple):
    weights: str
    written: str


def upload(upload_id: str) -> UploadKeys:
    return UploadKeys(f"scrimmage:upload:{upload_id}", f"scrimmage:upload:{upload_id}:written")


def notifier(role: str) -> str:
    return f"scrimmage:bell:{role}"


def openenv_episode(episode_id: str) -> str:
    return f"scrimmage:openenv:episode:{episode_id}"


def openenv_name(digest: str) -> str:
    return f"scrimmage:openenv:name:{digest}"
