"""Real services that a test starts, kills and restarts one by one."""

import itertools
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import redis

import scrimmage
from scrimmage.launcher.forking import ONE_THREAD
from scrimmage.launcher.ports import LOOPBACK, listen, url_of
from scrimmage.launcher.processes import Subprocess, stop
from scrimmage.launcher.redis_servers import redis_server


def until(condition, seconds=90, pause=0.02):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause)
    return value


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(listen(LOOPBACK, 0)).getsockname()[1] for _ in range(count)]


def free_port():
    return free_ports(1)[0]


class Cluster:
    """A store and a bus, and no worker until `start`. Keywords are settings: `lease_seconds=2`."""

    def __init__(self, disk=None, **settings):
        """`disk` is a folder for the store's file, if not beside the logs."""
        self.folder = Path(tempfile.mkdtemp(prefix="cluster-"))
        self.settings = {"lease_seconds": 2, **settings}
        self.store_url, self.bus_url = (f"unix://{self.folder / name}" for name in ("store", "bus"))
        self.store = redis_server(
            "store", self.folder / "store", self.folder / "store.log", (disk or self.folder) / "aof"
        )
        self.bus = redis_server("bus", self.folder / "bus", self.folder / "bus.log", None)
        self.workers = []
        self._numbers = itertools.count()
        self._closers = []

    def __enter__(self):
        self.restart(self.store, self.bus)
        return self

    def __exit__(self, *_):
        for close in self._closers:
            close()
        for worker in self.workers:
            worker.process.send_signal(signal.SIGCONT)
        stop(self.workers)
        stop([self.store, self.bus])
        shutil.rmtree(self.folder)

    def start(self, *processes, arguments=(), prefix=(), **settings):
        """One process for each string of roles, such as "env policy". A gateway has a `url`."""
        started = [self._worker(roles.split(), arguments, settings) for roles in processes]
        for child in started:
            child.command[:0] = prefix
        self.workers += started
        self.restart(*started)
        return started

    def restart(self, *children):
        for child in children:
            (self.folder / f"{child.name}.health").unlink(missing_ok=True)
            child.start()
        for child in children:
            until(lambda child=child: child.is_ready() or child.exit_status is not None)
            assert child.exit_status is None, child.log_tail()

    def kill(self, child, signal_number=signal.SIGKILL):
        child.process.send_signal(signal_number)
        child.process.wait()

    def connect(self, gateway=None):
        gateway = gateway or next(worker for worker in self.workers if hasattr(worker, "url"))
        client = scrimmage.connect(gateway.url)
        self._closers.append(client.close)
        return client

    def redis(self, url=None):
        connection = redis.Redis.from_url(url or self.store_url, protocol=2)
        self._closers.append(connection.close)
        return connection

    def _worker(self, roles, arguments, settings):
        name = "-".join([*roles, str(next(self._numbers))])
        health = self.folder / f"{name}.health"
        command = [sys.executable, "-m", "scrimmage", "serve", *roles, f"--health-file={health}"]
        settings = {"redis": self.store_url, "bus": self.bus_url, **self.settings, **settings}
        environment = {f"SCRIMMAGE_{key.upper()}": str(value) for key, value in settings.items()}
        child = Subprocess(
            name,
            [*command, *arguments],
            self.folder / f"{name}.log",
            health.exists,
            ONE_THREAD | environment,
        )
        if "gateway" in roles:
            listener = listen(LOOPBACK, 0)
            self._closers.append(listener.close)
            child.command.append(f"--socket-fd={listener.fileno()}")
            child.pass_fds, child.url = [listener.fileno()], url_of(listener)
        return child
