"""Real services with two of every worker and an archive, and each way to hurt them."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import redis

from scrimmage.shared.contracts import wire
from scrimmage.shared.runtime.keys import WORKERS
from scrimmage.shared.store import keys
from scrimmage.shared.store.jobs.records import SCRIPTS
from tests.chaos.relay import Relay
from tests.chaos.workloads import LOADER, PLUGINS
from tests.cluster import Cluster, until

LEASE_SECONDS = 2
"""A quarter of the default, so that a series spends its time on faults and not on waiting."""
FULL_SECONDS = 2
DIGESTS = [
    SCRIPTS.digest(name).encode() for name in ("create", "lease", "deliver", "commit", "stop")
]


class Services(Cluster):
    def __init__(self, disk=None, lease_seconds=LEASE_SECONDS):
        super().__init__(disk and disk.folder, lease_seconds=lease_seconds, recent_bytes=0)
        self.disk, self.archive = disk, (disk or self).folder / "archive"

    def __enter__(self):
        super().__enter__()
        self.relay = Relay(self.folder / "relay", self.folder / "store")
        self._closers.append(self.relay.close)
        self.settings = {"redis": self.relay.url, **self.settings}
        # One env worker asks on the bus. The other runs networks itself, and serves the bus too.
        arguments = [f"--loader={LOADER}", *(f"--plugin={path}" for path in PLUGINS)]
        self.start("gateway", "env", "policy", "env policy", arguments=arguments)
        self.start("grader", "grader", archive=self.archive)
        return self

    def victim(self, role, chance):
        """A worker of `role`; where it can be told, one that holds a lease."""
        workers = [worker for worker in self.workers if worker.name.rpartition("-")[0] == role]
        chance.shuffle(workers)
        if role in ("gateway", "policy"):
            return workers[0]
        return until(lambda: next((w for w in workers if w.process.pid in self._holders()), None))

    def _holders(self):
        with suppress(redis.RedisError), redis.Redis.from_url(self.store_url, protocol=2) as store:
            jobs = [keys.job(job.decode()).shards for job in store.zrange(keys.RUNNING_JOBS, 0, -1)]
            holders = {
                consumer["name"]
                for stream in (keys.JOB_QUEUE, *jobs)
                for consumer in store.xpending(stream, keys.GROUP)["consumers"]
            }
            beats = [beat for name, beat in store.hgetall(WORKERS).items() if name in holders]
            return {wire.unpack(beat.partition(b" ")[2])["pid"] for beat in beats}
        return set()


def end(role, signal_number, services, chance):
    worker = services.victim(role, chance)
    services.kill(worker, signal_number)
    yield
    until(lambda: _has_restarted(worker, services))


def _has_restarted(worker, services):
    """One that starts while Redis is away exits. `up` and Compose then start it again."""
    try:
        services.restart(worker)
    except AssertionError:
        if "is out of reach" not in worker.log_tail():
            raise
        return False
    return True


def pause(role, services, chance):
    process = services.victim(role, chance).process
    process.send_signal(signal.SIGSTOP)
    yield
    time.sleep(services.settings["lease_seconds"] + 2)
    process.send_signal(signal.SIGCONT)


def kill_server(name, services, chance):
    services.kill(getattr(services, name))
    yield
    time.sleep(chance.uniform(0, 1))
    services.restart(getattr(services, name))


def wipe_bus(services, chance):
    services.redis(services.bus_url).flushall()
    yield


def fill_store(services, chance):
    store = services.redis()
    store.config_set("maxmemory", 1)
    yield
    time.sleep(FULL_SECONDS)
    store.config_set("maxmemory", 0)


def fill_disk(services, chance):
    with services.disk.full():
        until(lambda: _refuses_writes(services))
        yield
        time.sleep(chance.uniform(0, 2 * FULL_SECONDS))


def _refuses_writes(services):
    with redis.Redis.from_url(services.store_url, protocol=2) as store:
        return store.info("persistence")["aof_last_write_status"] == "err"


def lose_reply(silent, services, chance):
    marker = chance.choice([b"XREAD", b"HGETALL", *DIGESTS])
    # Beside another fault, that command may not come soon. A heartbeat always does.
    lose = partial(services.relay.lose_reply, silent=silent)
    assert lose(marker, seconds=1.5) or lose(b"EVALSHA")
    yield


class Fault(NamedTuple):
    name: str
    target: str
    """Faults with different targets may come together."""
    strike: Callable
    """A generator: it does the damage, yields, and then does what an operator would."""


ROLES = ("env", "env-policy", "policy", "grader")
FAULTS = [
    *(
        Fault(f"{name} {role}", role, partial(end, role, number))
        for name, number in [("kill -9", signal.SIGKILL), ("SIGTERM", signal.SIGTERM)]
        for role in ("gateway", *ROLES)
    ),
    *(Fault(f"pause {role}", role, partial(pause, role)) for role in ROLES),
    Fault("wipe the bus", "bus", wipe_bus),
    Fault("kill -9 the bus", "bus", partial(kill_server, "bus")),
    Fault("kill -9 the store", "store", partial(kill_server, "store")),
    Fault("fill the store", "store", fill_store),
    Fault("fill the disk", "store", fill_disk),
    Fault("cut a reply off", "relay", partial(lose_reply, False)),
    Fault("swallow a reply", "relay", partial(lose_reply, True)),
]
