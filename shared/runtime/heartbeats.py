"""Workers' heartbeats in the store, with an index of the groups that each worker belongs to.

If every worker read every heartbeat, the store's load would grow with the square of their number.
So a worker counts or reads only a group, such as the policy workers that serve one language model.
"""

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.messages.heartbeats import Worker
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime import keys
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.scripts import Scripts

SCRIPTS = Scripts(__file__)
KEYS = (keys.WORKERS, keys.WORKER_GROUPS)
EVERYONE = 2**31
"""More workers than any group has."""
ON_SERVED_BUS = "on a served bus"
"""The group of the env workers on whose bus a policy worker listens."""


def on_bus(bus: str) -> str:
    """The group of the env workers that use this bus."""
    return f"bus {bus}"


def in_workspace(workspace: str) -> str:
    """The group of the env workers that serve one command or, with "", everyone."""
    return f"workspace {workspace}"


def serving_model(name: str) -> str:
    """The group of the policy workers that serve this language model."""
    return f"model {name}"


def groups_of(worker: Worker) -> set[str]:
    """A worker's id and each of its roles also name a group."""
    groups = {worker.id, *worker.roles, *map(serving_model, worker.details.get("models", ()))}
    if Role.env in worker.roles:
        groups.add(on_bus(worker.bus))
        groups.add(in_workspace(worker.details.get("workspace", "")))
    if worker.details.get("bus_served"):
        groups.add(ON_SERVED_BUS)
    return groups


class Heartbeats:
    """Writes the heartbeats of one worker, and reads those of others."""

    def __init__(self, store: RedisClient, worker_id: str) -> None:
        self._store = store
        self._id = worker_id
        self._entries: set[str] = set()
        """This worker's entries in the index."""

    async def write(self, report: Worker, lifetime: float) -> int:
        """Returns the number of env workers."""
        entries = {f"{group}\n{self._id}" for group in groups_of(report)}
        outdated = self._entries - entries
        if outdated:
            await self._store.call("ZREM", keys.WORKER_GROUPS, *outdated)
        self._entries = entries
        heartbeat = (self._id, lifetime, wire.dump(report))
        return await SCRIPTS.run(
            self._store, "heartbeat", KEYS, *heartbeat, *_bounds(Role.env), *entries
        )

    def withdraw(self) -> None:
        """Tell the others that this worker has stopped."""
        if self._entries:
            self._store.send("ZREM", keys.WORKER_GROUPS, *self._entries)
        self._store.send("HDEL", keys.WORKERS, self._id)

    async def read(self, group: str | None, most: int = EVERYONE) -> list[Worker]:
        """The first `most` live workers of a group, by id. With None, it reads all workers."""
        if group is None:
            reports = await SCRIPTS.run(self._store, "all_workers", KEYS)
        else:
            reports = await SCRIPTS.run(self._store, "group", KEYS, *_bounds(group), most)
        return [wire.load(Worker, report) for report in reports]

    async def count(self, group: str) -> int:
        """A dead worker counts until a gateway or a grader has seen its heartbeat expire."""
        return await self._store.call("ZLEXCOUNT", keys.WORKER_GROUPS, *_bounds(group))


def _bounds(group: str) -> tuple[str, str]:
    """The range of the index that holds a group. A worker's id has only digits and letters."""
    return f"[{group}\n", f"({group}\n~"
