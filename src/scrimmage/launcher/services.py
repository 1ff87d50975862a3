"""The Redis servers and workers of one machine, which are restarted when they die or hang."""

import itertools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scrimmage.launcher.forking import INTERPRETER, ONE_THREAD
from scrimmage.launcher.ports import LOOPBACK
from scrimmage.launcher.processes import Subprocess
from scrimmage.launcher.watchdog import Watchdog
from scrimmage.services.env.environments.openenv import servers
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.roles import StartedBy
from scrimmage.shared.networks.loaders import installed
from scrimmage.shared.runtime import tokens
from scrimmage.shared.runtime.signals import wait_for_own_signal

MAX_LOG_BYTES = 2**23
WORKSPACE = "SCRIMMAGE_WORKSPACE"


@dataclass
class StackOptions:
    host: str = LOOPBACK
    port: int = 0
    workers: int | None = None
    redis: str | None = field(default=None, repr=False)
    bus: str | None = field(default=None, repr=False)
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
    slurm: bool = False
    """Whether the workers are spread over the nodes of this Slurm allocation."""


class Services:
    """The base of a whole `Stack`, and of one Slurm node's part of a stack."""

    def __init__(self, options: StackOptions, logs: Path, sockets: Path, workspace: str) -> None:
        self.options = options
        self._logs = logs
        self._sockets = sockets
        self.workspace = workspace
        """That of its first env workers. It is empty if they are there for everyone."""
        self.store_url = options.redis or f"unix://{sockets / 'store'}"
        self.bus_url = options.bus or f"unix://{sockets / 'bus'}"
        self._servers: list[Subprocess] = []
        self._workers: list[Subprocess] = []
        self._watchdog = Watchdog()
        self._numbers = itertools.count(1)
        logs.mkdir(exist_ok=True)
        self._loaders_file = sockets / "loaders.json"
        self.offer_loaders([])

    def offer_loaders(self, brought: Iterable[installed.InstalledLoader]) -> None:
        """Let every worker use the stack's own loaders, and those of the connected commands."""
        draft = self._loaders_file.with_suffix(".new")
        draft.write_text(installed.to_json([*installed.from_json(self.options.loaders), *brought]))
        draft.replace(self._loaders_file)

    def revive(self) -> list[str]:
        """Kill whatever has hung, and restart whatever has died. Returns a sentence for each."""
        hung = self._watchdog.hung(self._servers, self._workers)
        for child in hung:
            child.kill()
        restarted = [child for child in self._servers + self._workers if child.restart_if_dead()]
        return [
            *(f"{child.name} hung, and was killed." for child in hung),
            *(f"{child.name} stopped, and was restarted. See {self._logs}." for child in restarted),
        ]

    def _players(self, count: int, devices: Sequence[str]) -> list[Subprocess]:
        """`count` env workers, and the policy workers that run their networks on `devices`."""
        if self.options.device == "cpu":
            return [self._worker(["env", "policy"]) for _ in range(count)]
        # A single policy worker makes the largest batches for a GPU.
        policy_workers = [self._worker(["policy"], device=device) for device in devices]
        return [*policy_workers, *(self._worker(["env"]) for _ in range(count))]

    def _worker(
        self,
        roles: Sequence[str],
        plugins: Sequence[str] | None = None,
        models: Sequence[str] | None = None,
        device: str | None = None,
    ) -> Subprocess:
        name = "-".join(roles)
        if "env" in roles or "policy" in roles:
            name += f"-{next(self._numbers)}"
        health = self._sockets / f"{name}.health"
        command = [*INTERPRETER, "serve", *roles]
        command += [f"--health-file={health}", f"--device={device or self.options.device}"]
        command += [f"--inference={self.options.inference}"] if self.options.inference else []
        plugins = self.options.plugins if plugins is None else plugins
        models = self.options.models if models is None else models
        command += [f"--plugin={plugin}" for plugin in plugins]
        command += [f"--model={model}" for model in models]
        variables = {
            **ONE_THREAD,
            # A command line would show the passwords in these URLs to everyone.
            "SCRIMMAGE_REDIS": self.store_url,
            "SCRIMMAGE_BUS": self.bus_url,
            **servers.as_variable(self.options.env_servers),
            tokens.VARIABLE: "",
            "SCRIMMAGE_STARTED_BY": str(self.options.started_by),
            WORKSPACE: self.workspace,
            installed.STACK_VARIABLE: str(self._loaders_file),
        }
        return Subprocess(
            name, command, self._log(name), health.exists, variables, health_path=health
        )

    def _log(self, name: str) -> Path:
        path = self._logs / f"{name}.log"
        if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
            path.replace(path.with_suffix(".old"))
        return path


def start_all(
    children: Sequence[Subprocess], abandoned: Callable[[], bool], fork: bool = False
) -> None:
    """Return once every child is ready, or as soon as `abandoned` is true."""
    for child in children:
        child.start(fork)
    for child in children:
        while not child.is_ready() and not abandoned():
            if dead := next((other for other in children if other.has_failed_to_start()), None):
                wait_for_own_signal(-(dead.exit_status or 0))
                if abandoned():
                    return
                cause = dead.log_tail().removeprefix("Error: ")
                status = 400 if dead.exit_status == 2 else 503
                raise ScrimmageError(
                    "start_failed", f"Could not start {dead.name}: {cause}", status
                )
            time.sleep(0.005)
