"""The program that `srun` starts on every node: a bus, and workers for the node's CPUs and GPUs."""

import os
import select
import signal
import socket
import sys
from pathlib import Path

from scrimmage.launcher.folder import sockets_folder
from scrimmage.launcher.forking import STOP_SIGNALS, can_fork
from scrimmage.launcher.processes import stop
from scrimmage.launcher.redis_servers import redis_server
from scrimmage.launcher.services import Services, start_all
from scrimmage.launcher.slurm import allocation
from scrimmage.launcher.slurm.steps import READY, NodeOrders
from scrimmage.shared.contracts.errors import ScrimmageError

CONNECT_SECONDS = 20


class NodeServices(Services):
    def run(self) -> None:
        """Work until a signal comes, or until the first node closes this one's standard input."""
        self._signalled = False
        for number in STOP_SIGNALS:
            signal.signal(number, self._note_signal)
        try:
            self._start()
            if not self._must_stop():
                print(READY, flush=True)
            while not self._must_stop(0.1):
                for event in self.revive():
                    print(event, flush=True)
        finally:
            stop(self._workers)
            stop(self._servers)

    def _start(self) -> None:
        self._servers.append(redis_server("bus", self._sockets / "bus", self._log("bus"), None))
        start_all(self._servers, self._must_stop)
        count = self.options.workers or int(os.environ["SLURM_CPUS_ON_NODE"])
        self._workers += self._players(count, devices(self.options.device))
        start_all(self._workers, self._must_stop, fork=can_fork())

    def _note_signal(self, *_: object) -> None:
        self._signalled = True

    def _must_stop(self, wait_seconds: float = 0) -> bool:
        return self._signalled or bool(select.select([sys.stdin], [], [], wait_seconds)[0])


def devices(device: str) -> list[str]:
    """The device of each policy worker. `cuda` stands for every GPU that the job has here."""
    if device == "cuda" and allocation.gpus():
        return [f"cuda:{index}" for index in range(allocation.gpus())]
    return [device]


def _store_url(orders: NodeOrders) -> str:
    """Slurm knows the address from which `srun` called, so no name has to be resolved."""
    host = os.environ["SLURM_LAUNCH_NODE_IPADDR"]
    try:
        socket.create_connection((host, orders.store_port), CONNECT_SECONDS).close()
    except OSError as error:
        message = (
            f"It cannot reach the first node, at {host} port {orders.store_port} ({error}). "
            "The job's nodes must be allowed to connect to each other's ports."
        )
        raise ScrimmageError("first_node_unreachable", message, 503) from None
    address = f"[{host}]" if ":" in host else host
    return f"redis://:{orders.password}@{address}:{orders.store_port}"


def _logs_folder(orders: NodeOrders, sockets: Path) -> Path:
    if orders.logs is None:
        return sockets
    logs = Path(orders.logs)
    if logs.parent.is_dir() and logs.parent.stat().st_uid == os.geteuid():
        return logs
    print(
        f"Warning: {os.environ['SLURMD_NODENAME']} does not see {logs.parent.parent}, so a requeue "
        "may have to start anew. Give a --data folder on shared storage.",
        flush=True,
    )
    return sockets


def main() -> None:
    line = sys.stdin.buffer.readline()
    if not line:
        return
    orders = NodeOrders.from_line(line)
    try:
        orders.options.redis = _store_url(orders)
        with sockets_folder() as sockets:
            logs = _logs_folder(orders, sockets)
            NodeServices(orders.options, logs, sockets, orders.workspace).run()
    except ScrimmageError as error:
        print(f"Error: {error.message}", flush=True)
        sys.exit(2 if error.status < 500 else 1)


if __name__ == "__main__":
    main()
