"""A stack whose store, gateway and grader run here, and whose workers run on every node."""

import getpass
import ipaddress
import os
import secrets
import socket
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from scrimmage.launcher.access import page_link
from scrimmage.launcher.folder import LINK, explaining, write_private
from scrimmage.launcher.ports import LOOPBACK, listen
from scrimmage.launcher.processes import Subprocess
from scrimmage.launcher.redis_servers import NetworkAccess, redis_server
from scrimmage.launcher.services import StackOptions
from scrimmage.launcher.slurm import allocation
from scrimmage.launcher.slurm.steps import NodeOrders, NodeStep
from scrimmage.launcher.stack import Stack
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins.surroundings import Surroundings
from scrimmage.shared.wording import listed


class SlurmStack(Stack):
    def __init__(self, options: StackOptions, data: Path, sockets: Path) -> None:
        self._allocation = allocation.required()
        self._token = options.token or secrets.token_hex(24)
        options.token = self._token
        super().__init__(options, data, sockets)
        with listen("", 0) as probe:
            self._access = NetworkAccess(probe.getsockname()[1], secrets.token_hex(24))
        self.store_url = f"unix://:{self._access.password}@{sockets / 'store'}"
        self.bus_url = self.store_url  # Steps stay within a node, on that node's own bus.

    def start(self, abandoned: Callable[[], bool]) -> None:
        super().start(abandoned)
        steps = [worker for worker in self._workers if isinstance(worker, NodeStep)]
        nodes = listed([step.node for step in steps if step.has_reported()])
        kept = f" Data and logs: {self._data}" if self._store_folder else ""
        self.notices.append(f"Slurm job {self._allocation.job_id} has workers on {nodes}.{kept}")
        self.notices += [notice for step in steps for notice in step.notices()]

    def welcome(self) -> str:
        """Others can often read a job's output, so the link with its token goes into a file."""
        host, port = self._listener.getsockname()[:2]
        with explaining(self._data):
            link = page_link(f"http://{LOOPBACK}:{port}", self._token)
            write_private(self._data / LINK, link + "\n")
        return (
            "Scrimmage is up. To reach its page, run this on your own computer:\n"
            f"  {_tunnel(host, port)}\n"
            f"Then open the link in {self._data / LINK}, which only you can read.\n"
            f"`scancel {self._allocation.job_id}` stops it."
        )

    def stop(self) -> None:
        super().stop()
        (self._data / LINK).unlink(missing_ok=True)

    def _redis_servers(self) -> list[Subprocess]:
        address = self._sockets / "store"
        return [
            redis_server("store", address, self._log("store"), self._store_folder, self._access)
        ]

    def _first_players(self) -> list[Subprocess]:
        return self._steps(self.options, self.workspace, self.surroundings, "")

    def _own_players(
        self, plugins: list[str], env_servers: servers.EnvServers, own: Surroundings
    ) -> list[Subprocess]:
        options = replace(self.options, plugins=plugins, env_servers=env_servers, models=[])
        return self._steps(options, own.workspace(plugins), own, f"-{next(self._numbers)}")

    def _steps(
        self, options: StackOptions, workspace: str, own: Surroundings, log_suffix: str
    ) -> list[Subprocess]:
        options = replace(options, token=None, archive=None)  # A node needs neither secret.
        steps: list[NodeStep] = []
        for node in self._allocation.nodes():
            name = f"node-{node}{log_suffix}"
            logs = str(self._logs / name) if self._store_folder else None
            orders = NodeOrders(options, workspace, self._access.port, self._access.password, logs)
            steps.append(NodeStep(node, orders, self._log(name), own, steps))
        return [*steps]


def _tunnel(host: str, port: int) -> str:
    """The `ssh` command that brings the gateway's port to the user's own computer."""
    user = getpass.getuser()
    node = socket.gethostname()
    login = f"{user}@{os.environ.get('SLURM_SUBMIT_HOST', 'LOGIN_NODE')}"
    address = ipaddress.ip_address(host)
    target = f"[{host}]" if address.version == 6 else host
    if address.is_loopback:
        return f"ssh -N -L {port}:{target}:{port} -J {login} {user}@{node}"
    return f"ssh -N -L {port}:{node if address.is_unspecified else target}:{port} {login}"
