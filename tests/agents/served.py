"""Starts `policy_servers.py`, for the tests and the benchmark."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples" / "servers"
PLUGINS = [EXAMPLES / name for name in ("squares.py", "vla_eval_agent.py", "openpi_agent.py")]
CURE = "Set SCRIMMAGE_POLICY_SERVERS_PYTHON, as `make test-slow` and `make bench` do."


@contextmanager
def policy_servers(python, allowance=""):
    """Gives the variables that hold the servers' addresses."""
    command = [python, Path(__file__).with_name("policy_servers.py"), allowance]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.kill()
