"""The processes of a whole stack: started in order, restarted when they die, stopped in order."""

import itertools
import os
import socket
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scrimmage.launcher import journal
from scrimmage.launcher.access import kept_token, knows_callers, page_link
from scrimmage.launcher.archiving import archive_of, compact_if_grown, remember_archive
from scrimmage.launcher.folder import check_writable
from scrimmage.launcher.forking import INTERPRETER, ONE_THREAD, can_fork
from scrimmage.launcher.models import declared_models
from scrimmage.launcher.ports import LOOPBACK, listen, url_of
from scrimmage.launcher.processes import Subprocess, stop
from scrimmage.launcher.redis_servers import redis_server
from scrimmage.launcher.watchdog import Watchdog
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins import surroundings
from scrimmage.services.env.environments.plugins.surroundings import Surroundings
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.roles import StartedBy
from scrimmage.shared.networks.loaders import installed
from scrimmage.shared.runtime import tokens

MAX_LOG_BYTES = 2**23
WORKSPACE = "SCRIMMAGE_WORKSPACE"


@dataclass
class StackOptions:
    host: str = LOOPBACK
    port: int = 0
    workers: int | None = None
    redis: str | None = None
    bus: str | None = None
    device: str = "cpu"
    plugins: list[str] = field(default_factory=list)
    token: str | None = field(default=None, repr=False)
    serves_everyone: bool = False
    inference: str | None = None
    models: list[str] = field(default_factory=list)
    loaders: str = "[]"
    """As `installed.to_json` writes them."""
    env_servers: servers.EnvServers = field(default_factory=dict)
    archive: str | None = field(default=None, repr=False)
    started_by: StartedBy = StartedBy.COMMAND


class Stack:
    def __init__(self, options: StackOptions, data: Path, sockets: Path) -> None:
        self.options, self._data, self._sockets = options, data, sockets
        check_writable(data)
        self._listener = listen(options.host, options.port)
        self.url = url_of(self._listener)
        self.link = self.url
        """The page's address. It holds the token, if the user did not choose that."""
        if not (options.token or options.serves_everyone or knows_callers(self._listener)):
            options.token = kept_token(data)
            self.link = page_link(self.url, options.token)
        self._store_folder = None if data == sockets else data / "store"
        self.store_url = options.redis or f"unix://{sockets / 'store'}"
        self.bus_url = options.bus or f"unix://{sockets / 'bus'}"
        # Others may share a Redis that is given, and could not read this folder's archive.
        self._archive = options.archive or (None if options.redis else archive_of(data))
        self.surroundings = surroundings.current()
        is_private = options.plugins and options.started_by is StartedBy.COMMAND
        self.workspace = self.surroundings.workspace(options.plugins) if is_private else ""
        """That of its first env workers. It is empty if they are there for everyone."""
        self._is_up = False
        self._servers: list[Subprocess] = []
        self._workers: list[Subprocess] = []
        self._brought: dict[str, Sequence[str]] = {}
        """The language models that users brought, by the name of their worker."""
        self._watchdog = Watchdog()
        self.notices = [] if options.redis else journal.mend(data / "store")
        """What the user must be told about the start."""
        self._numbers = itertools.count(1)
        (data / "logs").mkdir(exist_ok=True)
        self._loaders_file = sockets / "loaders.json"
        self.offer_loaders([])

    def offer_loaders(self, brought: Iterable[installed.InstalledLoader]) -> None:
        """Let every worker use the stack's own loaders, and those of the connected commands."""
        draft = self._loaders_file.with_suffix(".new")
        draft.write_text(installed.to_json([*installed.from_json(self.options.loaders), *brought]))
        draft.replace(self._loaders_file)

    def start(self, abandoned: Callable[[], bool]) -> None:
        """Return once every process is ready, or as soon as `abandoned` is true."""
        options, cores = self.options, _cores()
        for name, given, data in [
            ("store", options.redis, self._store_folder),
            ("bus", options.bus, None),
        ]:
            if not given:
                self._servers.append(
                    redis_server(name, self._sockets / name, self._log(name), data)
                )
        _start(self._servers, abandoned)
        self._workers += [self._worker(["gateway"], self._listener), self._worker(["grader"])]
        count = cores if options.workers is None else options.workers
        if options.device == "cpu":
            self._workers += [self._worker(["env", "policy"]) for _ in range(count)]
        else:  # A single policy worker makes the largest batches for a GPU.
            self._workers += [
                self._worker(["policy"]),
                *(self._worker(["env"]) for _ in range(count)),
            ]
        _start(self._workers, abandoned, fork=can_fork())
        self._is_up = not abandoned()
        if self._is_up and options.archive and not options.redis:
            remember_archive(self._data, options.archive)

    def add_env_workers(self, plugins: Sequence[str], own: Surroundings) -> list[Subprocess]:
        """More env workers, which run a command's plug-ins in that command's surroundings."""
        count = self.options.workers or _cores()
        roles = ["env", "policy"] if self.options.device == "cpu" else ["env"]
        added = [self._worker(roles, plugins=plugins, models=[]) for _ in range(count)]
        env_servers = {**self.options.env_servers, **servers.from_variables(own.variables)}
        variables = {WORKSPACE: own.workspace(plugins), **servers.as_variable(env_servers)}
        for worker in added:
            worker.command = [own.python, *worker.command[1:]]
            worker.directory = own.folder
            worker.inherited = own.variables
            worker.environment = {**worker.environment, **variables}
        return self._add(added)

    def add_model_worker(
        self, models: Sequence[str], variables: Mapping[str, str]
    ) -> list[Subprocess]:
        """A policy worker for the language models that the stack was not started with."""
        brought = [each for w in self._workers for each in self._brought.get(w.name, ())]
        serving, wanted = declared_models([*self.options.models, *brought]), declared_models(models)
        if taken := [name for name in wanted if serving.get(name, wanted[name]) != wanted[name]]:
            message = (
                f"The stack of {self._data} already has another model named {taken[0]}. "
                "Give this one its own name."
            )
            raise ScrimmageError("other_model", message, 409)
        if not (new := [each for each in models if each not in self.options.models]):
            return []
        worker = self._worker(["policy"], models=new)
        worker.environment = {**worker.environment, **variables}
        self._brought[worker.name] = new
        return self._add([worker])

    def _add(self, added: list[Subprocess]) -> list[Subprocess]:
        self._workers += added
        try:
            _start(added, lambda: False)
        except ScrimmageError:
            self.remove(added)
            raise
        return added

    def remove(self, workers: Sequence[Subprocess]) -> None:
        stop(workers)
        self._workers = [worker for worker in self._workers if worker not in workers]

    def restart_if_dead(self) -> list[str]:
        """Restart whatever has died. Returns their names."""
        return [child.name for child in self._servers + self._workers if child.restart_if_dead()]

    def kill_hung(self) -> list[str]:
        """Kill whatever has hung, so that it is restarted. Returns their names."""
        hung = self._watchdog.hung(self._servers, self._workers)
        for child in hung:
            child.kill()
        return [child.name for child in hung]

    def stop(self) -> None:
        stop(self._workers)
        self._listener.close()
        try:
            if self._is_up and self._archive and not self.options.redis:
                compact_if_grown(self._data / "store", self.store_url, self._archive)
        finally:
            stop(self._servers)

    def _worker(
        self,
        roles: Sequence[str],
        listener: socket.socket | None = None,
        plugins: Sequence[str] | None = None,
        models: Sequence[str] | None = None,
    ) -> Subprocess:
        name = "-".join(roles) + (f"-{next(self._numbers)}" if "env" in roles or models else "")
        health = self._sockets / f"{name}.health"
        command = [*INTERPRETER, "serve", *roles]
        command += [f"--health-file={health}", f"--device={self.options.device}"]
        command += [f"--inference={self.options.inference}"] if self.options.inference else []
        plugins = self.options.plugins if plugins is None else plugins
        models = self.options.models if models is None else models
        command += [f"--plugin={plugin}" for plugin in plugins]
        command += [f"--model={model}" for model in models]
        # The gateway's socket outlives it, so clients queue on it during a restart.
        pass_fds = [listener.fileno()] if listener else []
        command += [f"--socket-fd={descriptor}" for descriptor in pass_fds]
        command += ["--no-token"] if self.options.serves_everyone else []
        # A command line would show the token, and passwords in URLs, to everyone.
        secrets = {"SCRIMMAGE_REDIS": self.store_url, "SCRIMMAGE_BUS": self.bus_url}
        if "grader" in roles and self._archive:
            secrets["SCRIMMAGE_ARCHIVE"] = self._archive
            command += [] if self.options.archive else ["--no-check-archive"]
        secrets[tokens.VARIABLE] = (self.options.token or "") if listener else ""
        variables = ONE_THREAD | secrets | {"SCRIMMAGE_STARTED_BY": self.options.started_by.value}
        variables |= servers.as_variable(self.options.env_servers)
        variables[WORKSPACE] = self.workspace
        variables[installed.STACK_VARIABLE] = str(self._loaders_file)
        if not self.options.redis:
            variables["SCRIMMAGE_STORE_FOLDER"] = str(self._store_folder or "")
        return Subprocess(
            name, command, self._log(name), health.exists, variables, pass_fds, health
        )

    def _log(self, name: str) -> Path:
        path = self._data / "logs" / f"{name}.log"
        if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
            path.replace(path.with_suffix(".old"))
        return path


def _start(
    children: Sequence[Subprocess], abandoned: Callable[[], bool], fork: bool = False
) -> None:
    for child in children:
        child.start(fork)
    for child in children:
        while not child.is_ready() and not abandoned():
            if dead := next((other for other in children if other.exit_status is not None), None):
                cause = dead.log_tail().removeprefix("Error: ")
                status = 400 if dead.exit_status == 2 else 503
                raise ScrimmageError(
                    "start_failed", f"Could not start {dead.name}: {cause}", status
                )
            time.sleep(0.005)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
