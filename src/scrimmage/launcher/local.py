"""Joining the stack of a data folder, and starting it if none is running."""

import json
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path

from scrimmage.launcher.folder import control_address, data_folder, explaining, locked
from scrimmage.launcher.machines import take_over_after_requeue
from scrimmage.launcher.models import declared_models, model_variables
from scrimmage.launcher.slurm import allocation
from scrimmage.launcher.slurm.job_keys import RequeueKeys
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins import surroundings
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.loaders import installed
from scrimmage.shared.runtime import sources
from scrimmage.shared.runtime.tokens import token_from

log = logging.getLogger(__name__)

START_SECONDS = 600
Access = tuple[str, str | None, Sequence[str]]
"""A gateway's URL and token, and the digests of this user's plug-ins, servers and workspace."""


class LocalStack:
    def __init__(
        self,
        data: Path | None,
        plugins: Sequence[str],
        device: str | None,
        workers: int | None,
        models: Sequence[str] = (),
        loaders: Sequence[installed.Reference] = (),
        env_servers: Sequence[str] = (),
        slurm: bool = False,
    ) -> None:
        """With no data folder, the stack is this user's alone and keeps nothing."""
        self._data = data
        self._device = device
        self._workers = workers
        self._plugins = [plugin_reference(plugin) for plugin in plugins]
        self._env_servers = servers.declared(env_servers)
        self._digests = [*plugin_digests(self._plugins), *servers.digests(self._env_servers)]
        declared_models(models)
        self._models = list(models)
        self._loaders = installed.to_json(installed.locate_all(loaders))
        self._connection: socket.socket | None = None
        self._supervisor: subprocess.Popen[bytes] | None = None
        self._access: Access | None = None
        self._owner = os.getpid()
        self._slurm = slurm
        self.job_keys: RequeueKeys | None = None
        """Set on joining, if Slurm may requeue this process."""

    def join(self) -> Access:
        """The gateway's URL and token, once the stack is ready."""
        try:
            self._access = self._access or self._join()
        except BaseException:
            self.leave()
            raise
        return self._access

    def leave(self) -> None:
        """A stack that a command started stops when its last user leaves. Wait for that."""
        connection = self._connection
        self._connection = None
        self._access = None
        if connection is None or os.getpid() != self._owner:
            return
        with connection, suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(4096):
                pass
        if self._supervisor:
            with suppress(subprocess.TimeoutExpired):
                self._supervisor.wait(0.5)

    def _join(self) -> Access:
        if self._data is None:
            line = self._start()
        else:
            take_over_after_requeue(self._data)
            with locked(self._data / "start.lock", START_SECONDS):
                line = self._connect_to_running(self._data) or self._start()
        if not line:
            where = self._data / "logs" / "supervisor.log" if self._data else "stderr"
            raise ScrimmageError("start_failed", f"The stack did not start. See {where}.", 503)
        reply = json.loads(line)
        if "error" in reply:
            raise ScrimmageError(*reply["error"])
        for notice in reply.get("notices", ()):
            log.warning("%s", notice)
        workspace = [reply["workspace"]] if reply.get("workspace") else []
        digests = [*self._digests, *workspace]
        if self._slurm and self._data:
            context = [surroundings.current().digest(), digests, self._models, self._device]
            self.job_keys = RequeueKeys(self._data, allocation.required(), context)
        return reply["url"], reply["token"], digests

    def _variables(self) -> dict[str, str]:
        return dict(os.environ) | servers.as_variable(self._env_servers)

    def _connect_to_running(self, data: Path) -> str:
        self._connection = connection = socket.socket(socket.AF_UNIX)
        with suppress(OSError):
            connection.connect(control_address(data))
            needs: dict[str, object] = {
                "plugins": self._plugins,
                "digests": self._digests,
                "device": self._device,
                "loaders": self._loaders,
                "slurm": self._slurm,
            }
            # The variables' values pass only through this socket, into the workers' memory.
            needs["surroundings"] = asdict(
                replace(surroundings.current(), variables=self._variables())
            )
            if self._models:
                needs |= {"models": self._models, "variables": model_variables()}
            connection.sendall(json.dumps(needs).encode() + b"\n")
            if line := _read_line(connection):
                return line
        connection.close()
        return ""

    def _start(self) -> str:
        self._connection, supervisor_end = socket.socketpair()
        options = {
            "plugins": self._plugins,
            "device": self._device or (allocation.default_device() if self._slurm else "cpu"),
            "workers": self._workers,
            "models": self._models,
            "loaders": self._loaders,
            "slurm": self._slurm,
        }
        arguments = [str(self._data or ""), json.dumps(options), str(supervisor_end.fileno())]
        with supervisor_end, ExitStack() as files:
            output = None
            if self._data:
                with explaining(self._data):
                    logs = self._data / "logs"
                    logs.mkdir(exist_ok=True)
                    output = files.enter_context((logs / "supervisor.log").open("ab"))
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-m", "scrimmage.launcher.supervisor", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output or subprocess.DEVNULL,
                stderr=output,
                pass_fds=[supervisor_end.fileno()],
                start_new_session=True,
                # With the hashes that foreign code needs, a worker can fork its first child.
                env=surroundings.FIXED_HASHES | self._variables(),
            )
        return _read_line(self._connection)


def destination(
    url: str | None,
    token: str | None,
    data: str | os.PathLike[str] | None,
    plugins: Sequence[str],
    device: str | None,
    workers: int | None,
    ephemeral: bool = False,
    models: Sequence[str] = (),
    loaders: Sequence[installed.Reference] = (),
    env_servers: Sequence[str] = (),
    slurm: bool = False,
) -> Access | LocalStack:
    """The remote gateway or the local stack that the arguments of `connect` name."""
    if ephemeral and (url or data):
        message = "`ephemeral=True` starts services that keep nothing, so it takes no URL or data."
        raise ScrimmageError("bad_option", message, option="ephemeral")
    if slurm and url:
        message = "`slurm=True` starts services on this job's nodes, so it takes no URL."
        raise ScrimmageError("bad_option", message, option="slurm")
    job = allocation.required() if slurm else None
    wanted = (plugins, device, workers, models, loaders, env_servers, slurm)
    if ephemeral:
        return LocalStack(None, *wanted)
    if job:
        return LocalStack(job.data_folder(data), *wanted)
    url = gateway_url(url, data)
    if not url:
        return LocalStack(data_folder(data), *wanted)
    if any(wanted):
        message = (
            "Plug-ins, loaders, models, environment servers, device and workers are set by whoever "
            f"starts the workers of {url}."
        )
        raise ScrimmageError("bad_option", message)
    return url, token_from(token), ()


def gateway_url(url: str | None, data: str | os.PathLike[str] | None) -> str | None:
    """The gateway that the user has named, if any. A data folder overrules SCRIMMAGE_URL."""
    return url or (None if data else os.environ.get("SCRIMMAGE_URL"))


def plugin_reference(plugin: str | os.PathLike[str]) -> str:
    """A file's path is made absolute, since a worker may run in another directory."""
    path = Path(plugin).expanduser()
    return str(path.resolve()) if path.suffix == ".py" else os.fspath(plugin)


def plugin_digests(plugins: Sequence[str]) -> list[str]:
    return [sources.digest([source]) for source in sources.locate(plugins)]


def _read_line(connection: socket.socket) -> str:
    with connection.makefile() as lines:
        return lines.readline()
