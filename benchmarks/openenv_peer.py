"""OpenEnv's own client on CartPole, against OpenEnv's own server and against ours.

python -m benchmarks.openenv_peer [CLIENTS]...

SCRIMMAGE_OPENENV_PYTHON is the interpreter of a venv that has `openenv`; `make bench` builds one.
"""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.harness import REPEATS, default_stack, report
from scrimmage.launcher.ports import LOOPBACK, listen, url_of

SCRIPTS = Path(__file__).with_name("openenv_side")
NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "GRADIO_ANALYTICS_ENABLED": "False"}
CLIENTS = (1, 16)
SECONDS = 1.0
SETTINGS = {"threaded": "OpenEnv, `step`", "inline": "OpenEnv, `step_async`"}

Measure = Callable[[str, int, float], float]
"""Steps a second at a URL, with so many clients, over so many seconds."""


def main() -> None:
    with _openenv() as (measure, peers), default_stack() as client:
        ours = {f"Scrimmage, `{e}`": f"{client.url}/envs/{e}" for e in ("cartpole", "CartPole-v1")}
        for clients in map(int, sys.argv[1:] or CLIENTS):
            measured = _rates(measure, ours | peers, clients)
            for name in ours:
                shown = {other: measured[other] for other in (name, *peers)}
                report(f"OpenEnv's client, {clients} at once", "steps/s", shown, name)


def _rates(measure: Measure, urls: Mapping[str, str], clients: int) -> dict[str, float]:
    """Medians. The servers take turns, and the clients time themselves once connected."""
    for url in urls.values():
        measure(url, clients, SECONDS / 5)
    rounds = [[measure(url, clients, SECONDS) for url in urls.values()] for _ in range(REPEATS)]
    return dict(zip(urls, map(statistics.median, zip(*rounds, strict=True)), strict=True))


@contextmanager
def _openenv() -> Iterator[tuple[Measure, dict[str, str]]]:
    """OpenEnv's client, and the URL of its server at each setting."""
    with ExitStack() as stack:
        peers = {}
        for setting, name in SETTINGS.items():
            listener = stack.enter_context(listen(LOOPBACK, 0))
            descriptor = listener.fileno()
            stack.enter_context(_script("server.py", descriptor, setting, pass_fds=[descriptor]))
            peers[name] = url_of(listener)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        driver = stack.enter_context(_script("clients.py", **pipes))

        def measure(url: str, clients: int, seconds: float) -> float:
            print(url, clients, seconds, file=driver.stdin, flush=True)
            return float(driver.stdout.readline())

        yield measure, peers


@contextmanager
def _script(name: str, *arguments: object, **options: object) -> Iterator[subprocess.Popen]:
    if not (python := os.environ.get("SCRIMMAGE_OPENENV_PYTHON")):
        raise SystemExit("Set SCRIMMAGE_OPENENV_PYTHON to a Python that has openenv installed.")
    command = [python, SCRIPTS / name, *map(str, arguments)]
    with subprocess.Popen(command, env=os.environ | NO_TELEMETRY, **options) as process:
        try:
            yield process
        finally:
            process.kill()


if __name__ == "__main__":
    main()
