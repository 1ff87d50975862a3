"""The name of every Redis key. Users' text never becomes part of one."""

from typing import NamedTuple

GROUP = "workers"
"""The consumer group of every stream that has one."""

WORKERS = "scrimmage:workers"
"""Hash: each live worker's last heartbeat."""
JOBS = "scrimmage:jobs"
"""Sorted set: every job's id, by creation time."""
JOB_QUEUE = "scrimmage:jobs:queue"
"""Stream: an entry for each unfinished job, leased by the grader that directs it."""
RUNNING_JOBS = "scrimmage:jobs:playing"
"""Sorted set: the jobs that have shards for env workers, by starting time."""
POLICIES = "scrimmage:policies"
"""Hash: each stored policy's record, by id."""
POLICY_NAMES = "scrimmage:policies:names"
"""Hash: the id that each name stands for."""
LEAGUES = "scrimmage:leagues"
"""Hash: each league's record, by name."""
SESSIONS = "scrimmage:sessions"
"""Sorted set: every session's id, by the millisecond at which it expires."""
UNGRADED = "scrimmage:sessions:ungraded"
"""Set: the sessions that have finished episodes for a grader."""


class JobKeys(NamedTuple):
    record: str
    """Hash: request, plan, status, progress and summary."""
    rounds: str
    """List: every round that its judge has asked for."""
    shards: str
    """Stream: released shards, leased by env workers."""
    played: str
    """Stream: shards' outcomes, until the grader commits them."""
    results: str
    """Stream: the committed episodes, the latest summary, and the end."""
    trajectories: str
    """Hash: each delivered shard's trajectories, by its start, if the job records them."""
    weights: str
    """String: a population's weights, until the job ends."""


def job(job_id: str) -> JobKeys:
    record = f"scrimmage:job:{job_id}"
    return JobKeys(record, *(f"{record}:{part}" for part in JobKeys._fields[1:]))


class SessionKeys(NamedTuple):
    """They expire together."""

    record: str
    """Hash: request, plan, owner, counts and summary."""
    log: str
    """Stream: resets and steps by `seq`, from the start of the oldest episode in progress."""
    played: str
    """List: finished episodes, until a grader commits them."""
    results: str
    """Stream: the graded episodes, under the key and in the form of a job's."""


def session(session_id: str) -> SessionKeys:
    record = f"scrimmage:session:{session_id}"
    return SessionKeys(record, f"{record}:log", f"{record}:played", job(session_id).results)


class LeagueKeys(NamedTuple):
    members: str
    """List: in the order of joining."""
    places: str
    """Hash: each member's place in that list, by policy id."""
    state: str
    """Hash: the counts of all games, the standings, and their revision."""
    jobs: str
    """Sorted set: the jobs whose games are counted, by the revision that added them."""


def league(league_id: str) -> LeagueKeys:
    return LeagueKeys(*(f"scrimmage:league:{league_id}:{part}" for part in LeagueKeys._fields))


def weights(policy_id: str) -> str:
    """A population's id, `population:JOB:HASH`, names the job that holds its weights."""
    kind, *rest = policy_id.split(":")
    return job(rest[0]).weights if kind == "population" else f"scrimmage:policy:{policy_id}"


def upload(upload_id: str) -> str:
    """Hash, expiring: a file on its way from a gateway to a policy worker."""
    return f"scrimmage:upload:{upload_id}"


def notifier(role: str) -> str:
    """Stream, capped: the ids of jobs that have news for a role."""
    return f"scrimmage:bell:{role}"


def openenv_episode(episode_id: str) -> str:
    """String, expiring: an episode that OpenEnv's clients or the task routes can name."""
    return f"scrimmage:openenv:episode:{episode_id}"


def openenv_name(digest: str) -> str:
    """String, expiring: the id of the episode that a name leads to, under the name's hash."""
    return f"scrimmage:openenv:name:{digest}"
