"""A whole stack: its processes are started in order, and stopped in order."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from scrimmage.launcher import journal
from scrimmage.launcher.access import kept_token, knows_callers, page_link
from scrimmage.launcher.archiving import archive_of, compact_if_grown, remember_archive
from scrimmage.launcher.folder import check_writable
from scrimmage.launcher.forking import can_fork
from scrimmage.launcher.models import declared_models
from scrimmage.launcher.ports import listen, url_of
from scrimmage.launcher.processes import Subprocess, stop
from scrimmage.launcher.redis_servers import redis_server
from scrimmage.launcher.services import WORKSPACE, Services, StackOptions, start_all
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins import surroundings
from scrimmage.services.env.environments.plugins.surroundings import Surroundings
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.roles import StartedBy
from scrimmage.shared.runtime import tokens
from scrimmage.shared.runtime.cores import cores


class Stack(Services):
    def __init__(self, options: StackOptions, data: Path, sockets: Path) -> None:
        check_writable(data)
        self.surroundings = surroundings.current()
        is_private = options.plugins and options.started_by is StartedBy.COMMAND
        workspace = self.surroundings.workspace(options.plugins) if is_private else ""
        super().__init__(options, data / "logs", sockets, workspace)
        self._data = data
        self._listener = listen(options.host, options.port)
        self.url = url_of(self._listener)
        self._link = self.url
        """The page's address. It holds the token, if the user did not choose that."""
        if not (options.token or options.serves_everyone or knows_callers(self._listener)):
            options.token = kept_token(data)
            self._link = page_link(self.url, options.token)
        self._store_folder = None if data == sockets else data / "store"
        # Others may share a Redis that is given, and could not read this folder's archive.
        self._archive = options.archive or (None if options.redis else archive_of(data))
        self._is_up = False
        self._brought: dict[str, Sequence[str]] = {}
        """The language models that users brought, by the name of their worker."""
        self.notices = [] if options.redis else journal.mend(data / "store")
        """What the user must be told about the start."""

    def start(self, abandoned: Callable[[], bool]) -> None:
        """Return once every process is ready, or as soon as `abandoned` is true."""
        self._servers += self._redis_servers()
        start_all(self._servers, abandoned)
        self._workers += [self._gateway(), self._grader(), *self._first_players()]
        start_all(self._workers, abandoned, fork=can_fork())
        self._is_up = not abandoned()
        if self._is_up and self.options.archive and not self.options.redis:
            remember_archive(self._data, self.options.archive)

    def welcome(self) -> str:
        """What `scrimmage up` says once the stack is ready."""
        return f"Scrimmage is up at {self._link}\nData and logs: {self._data}\nCtrl-C stops it."

    def add_env_workers(self, plugins: list[str], own: Surroundings) -> list[Subprocess]:
        """More env workers, which run a command's plug-ins in that command's surroundings."""
        env_servers = {**self.options.env_servers, **servers.from_variables(own.variables)}
        return self._add(self._own_players(plugins, env_servers, own))

    def add_model_worker(
        self, models: Sequence[str], variables: Mapping[str, str]
    ) -> list[Subprocess]:
        """A policy worker for the language models that the stack was not started with."""
        brought = [each for w in self._workers for each in self._brought.get(w.name, ())]
        serving = declared_models([*self.options.models, *brought])
        wanted = declared_models(models)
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
            start_all(added, lambda: False)
        except ScrimmageError:
            self.remove(added)
            raise
        return added

    def remove(self, workers: Sequence[Subprocess]) -> None:
        stop(workers)
        self._workers = [worker for worker in self._workers if worker not in workers]

    def stop(self) -> None:
        stop(self._workers)
        self._listener.close()
        try:
            if self._is_up and self._archive and not self.options.redis:
                compact_if_grown(self._data / "store", self.store_url, self._archive)
        finally:
            stop(self._servers)

    def _redis_servers(self) -> list[Subprocess]:
        wanted = [
            ("store", self.options.redis, self._store_folder),
            ("bus", self.options.bus, None),
        ]
        return [
            redis_server(name, self._sockets / name, self._log(name), data)
            for name, given, data in wanted
            if not given
        ]

    def _gateway(self) -> Subprocess:
        gateway = self._worker(["gateway"])
        # The gateway's socket outlives it, so clients queue on it during a restart.
        gateway.pass_fds = [self._listener.fileno()]
        gateway.command = [*gateway.command, f"--socket-fd={self._listener.fileno()}"]
        if self.options.serves_everyone:
            gateway.command = [*gateway.command, "--no-token"]
        variables = {tokens.VARIABLE: self.options.token or ""}
        if not self.options.redis:
            variables["SCRIMMAGE_STORE_FOLDER"] = str(self._store_folder or "")
        gateway.environment = {**gateway.environment, **variables}
        return gateway

    def _grader(self) -> Subprocess:
        grader = self._worker(["grader"])
        if self._archive:
            grader.environment = {**grader.environment, "SCRIMMAGE_ARCHIVE": self._archive}
            if not self.options.archive:
                grader.command = [*grader.command, "--no-check-archive"]
        return grader

    def _first_players(self) -> list[Subprocess]:
        count = cores() if self.options.workers is None else self.options.workers
        return self._players(count, [self.options.device])

    def _own_players(
        self, plugins: list[str], env_servers: servers.EnvServers, own: Surroundings
    ) -> list[Subprocess]:
        count = self.options.workers or cores()
        roles = ["env", "policy"] if self.options.device == "cpu" else ["env"]
        workers = [self._worker(roles, plugins=plugins, models=[]) for _ in range(count)]
        variables = {WORKSPACE: own.workspace(plugins), **servers.as_variable(env_servers)}
        for worker in workers:
            worker.command = [own.python, *worker.command[1:]]
            worker.directory = own.folder
            worker.inherited = own.variables
            worker.environment = {**worker.environment, **variables}
        return workers
