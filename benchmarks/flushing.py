"""What it costs to flush a change before acknowledging it, and to look up a caller's user.

python -m benchmarks.flushing

Two gateways share one stack, and only one of them flushes. The data folder lies under `TMPDIR`,
which should be on the disk that you want to measure.
"""

import secrets
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import scrimmage
from benchmarks.harness import REPEATS, rates
from scrimmage.launcher.ports import LOOPBACK, listen, url_of

CHECKPOINT = Path(__file__).parent.parent / "examples/cartpole_ppo.zip"


@contextmanager
def plain_gateway(data: str) -> Iterator[scrimmage.Client]:
    """A gateway on the folder's store that neither flushes nor looks up its callers."""
    store = f"unix://{Path(data, 'running/store').resolve()}"
    with listen(LOOPBACK, 0) as listener:
        command = [sys.executable, "-m", "scrimmage", "serve", "gateway", "--no-token"]
        command += [f"--redis={store}", f"--socket-fd={listener.fileno()}"]
        with subprocess.Popen(
            command, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL
        ) as gateway:
            try:
                with scrimmage.connect(url_of(listener)) as client:
                    yield client
            finally:
                gateway.terminate()


def request(client: scrimmage.Client, path: str, body: bytes | None = None) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(client.url + path, body) as response:
        response.read()


def create_league(client: scrimmage.Client) -> None:
    body = f'{{"name": "{secrets.token_hex(8)}", "env": "tictactoe"}}'
    request(client, "/v1/leagues", body.encode())


ACTIONS: dict[str, Callable[[scrimmage.Client], object]] = {
    "A read on a new connection": lambda client: request(client, "/v1/runs?limit=1"),
    "A new league": create_league,
    "An upload under a new name": lambda client: client.upload(CHECKPOINT, secrets.token_hex(8)),
    "A run of 10 episodes": lambda client: client.run("cartpole", "random", episodes=10),
}


def once(action: Callable[[scrimmage.Client], object], client: scrimmage.Client) -> float:
    action(client)
    return 1


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as data,
        scrimmage.connect(data=data) as default,
        plain_gateway(data) as plain,
    ):
        print("| Milliseconds | Default | With neither | Ratio |\n|---|--:|--:|--:|")
        for name, action in ACTIONS.items():
            workloads = {
                "default": partial(once, action, default),
                "plain": partial(once, action, plain),
            }
            measured = rates(workloads, repeats=17 * REPEATS)
            ours = 1000 / measured["default"]
            peer = 1000 / measured["plain"]
            print(f"| {name} | {ours:.2f} | {peer:.2f} | {ours / peer:.2f} |", flush=True)


if __name__ == "__main__":
    main()
