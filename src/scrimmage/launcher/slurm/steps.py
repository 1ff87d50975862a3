"""The job step that runs one node's bus and workers, as the first node sees it."""

import json
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from scrimmage.launcher.processes import RESTART_SECONDS, Subprocess
from scrimmage.launcher.services import StackOptions
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins.surroundings import Surroundings
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime import tokens

READY = "The node is ready."
"""What a node prints once all of its workers have reached the store."""
START_SECONDS = 300
MAX_RESTART_SECONDS = 300
_TASK_LAYOUT = (
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_GPUS",
    "SLURM_CPUS_PER_GPU",
    "SLURM_TRES_PER_TASK",
    "SLURM_DISTRIBUTION",
)
"""`srun` takes variables that begin so as options. They describe the whole job, and not a step."""


@dataclass(repr=False)
class NodeOrders:
    """All that a node is told. It comes on standard input, which no other user can see."""

    options: StackOptions
    workspace: str
    store_port: int
    password: str
    logs: str | None
    """A folder for its workers' logs, within the data folder if there is one."""

    def to_line(self) -> bytes:
        fields = asdict(self)
        fields["options"]["env_servers"] = servers.as_variable(self.options.env_servers)
        return json.dumps(fields).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> "NodeOrders":
        fields = json.loads(line)
        options = fields.pop("options")
        options["env_servers"] = servers.from_variables(options["env_servers"])
        return cls(StackOptions(**options), **fields)


class NodeStep(Subprocess):
    """An `srun` of `node.py`. Each node has its own, so that losing one leaves the others alone."""

    def __init__(
        self,
        node: str,
        orders: NodeOrders,
        log: Path,
        own: Surroundings,
        group: Sequence["NodeStep"],
    ) -> None:
        """`group` has the steps that are started together, one for each node."""
        command = [
            *("srun", "--job-name=scrimmage", f"--nodelist={node}", "--nodes=1", "--ntasks=1"),
            # One task gets all that the job has on the node, even if other steps run there.
            *("--whole", "--overlap", "--cpu-bind=none", "--mpi=none", "--export=ALL"),
            *(own.python, "-P", "-m", "scrimmage.launcher.slurm.node"),
        ]
        super().__init__(f"node {node}", command, log, self._is_settled, {tokens.VARIABLE: ""})
        self.node = node
        self.directory = own.folder
        self.inherited = _step_variables(own)
        self.stdin = subprocess.PIPE
        self._orders = orders
        self._group = group
        self._node_stdin: IO[bytes] | None = None
        """The node's standard input. The node stops when that is closed."""

    def start(self, fork: bool = False) -> None:
        if self.process:
            self.terminate()
            # A node that stays down is tried ever less often, to spare Slurm's controller.
            longer = min(2 * self.restart_seconds, MAX_RESTART_SECONDS)
            self.restart_seconds = RESTART_SECONDS if self.has_reported() else longer
        super().start()
        assert isinstance(self.process, subprocess.Popen) and self.process.stdin
        self._node_stdin = self.process.stdin
        with suppress(BrokenPipeError):  # srun has failed already, and its log says why.
            self._node_stdin.write(self._orders.to_line())
            self._node_stdin.flush()

    def terminate(self) -> None:
        """A signal would make `srun` kill the workers before they had handed back their work."""
        if self._node_stdin:
            with suppress(BrokenPipeError):
                self._node_stdin.close()

    def has_failed_to_start(self) -> bool:
        """A node that is merely lost is no failure, as long as another may still play."""
        return bool(self._own_error()) or all(step.exit_status is not None for step in self._group)

    def log_tail(self) -> str:
        """The node's own error, or else what `srun` said."""
        return self._own_error() or super().log_tail()

    def has_reported(self) -> bool:
        return READY in self.output()

    def notices(self) -> list[str]:
        """What the node has warned of, or that the stack goes on without it."""
        if self.has_reported():
            return [line for line in self.output() if line.startswith("Warning: ")]
        notice = f"Warning: {self.name} has not started, and joins when it can. {self.log_tail()}"
        return [notice.strip()]

    def _own_error(self) -> str:
        if self.exit_status not in (1, 2):
            return ""
        error = "\n".join(self.output()).partition("Error: ")[2]
        return "\n".join(line for line in error.splitlines() if not line.startswith("srun: "))

    def _is_settled(self) -> bool:
        """Whether the stack need wait no longer: the node is ready, or lost and another is."""
        if self.has_reported():
            return True
        is_overdue = time.monotonic() > self.started + START_SECONDS
        is_lost = (is_overdue or self.exit_status is not None) and not self._own_error()
        if is_lost and any(step.has_reported() for step in self._group):
            return True
        if is_overdue:
            message = f"Could not start {self.name} within {START_SECONDS} s. {self.log_tail()}"
            raise ScrimmageError("start_failed", message.strip(), 503)
        return False


def _step_variables(own: Surroundings) -> dict[str, str]:
    """A command's variables. Slurm's are this process's, as a command may be outside the job."""
    commands = {name: text for name, text in own.variables.items() if not name.startswith("SLURM")}
    jobs = {name: text for name, text in os.environ.items() if name.startswith("SLURM")}
    return {
        name: text for name, text in (commands | jobs).items() if not name.startswith(_TASK_LAYOUT)
    }
