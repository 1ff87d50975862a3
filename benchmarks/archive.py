"""A year's store: Redis's memory, a cold command, and the list of jobs.

It writes 8 GB. `python -m benchmarks.archive FOLDER` keeps them, and goes on from what is there.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import psutil
import redis

import scrimmage
from benchmarks.harness import REPEATS
from scrimmage.checkpoints import write_mlp
from scrimmage.launcher.folder import SOCKETS_LINK
from scrimmage.shared.store import keys

POLICIES = 1000
RUNS = 50
EPISODES_EACH = 1_000_000
JOBS = 10_000
WIDTH = 1310
"""Two hidden layers of this width make a file of 7 MB."""
MB = 10**6


def policy_file(number: int, folder: str) -> Path:
    generator = np.random.default_rng(number)
    sizes = (4, WIDTH, WIDTH, 2)
    shapes = zip(sizes[1:], sizes, strict=False)
    layers = [(generator.random(shape, np.float32) - 0.5, np.zeros(shape[0])) for shape in shapes]
    (file := Path(folder, f"{number}.safetensors")).write_bytes(write_mlp(layers))
    return file


def fill(client: scrimmage.Client) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(len(client.policies()), POLICIES):
            client.upload(file := policy_file(number, folder), f"policy-{number}")
            file.unlink()
    for seed in range(len(client.jobs(name="long", status="done", limit=None)), RUNS):
        options = {"seed": seed, "name": "long", "idempotency_key": f"long {seed}"}
        client.run("tictactoe", ["random", "random"], episodes=EPISODES_EACH, **options)
    with ThreadPoolExecutor(16) as threads:
        seeds = range(len(client.jobs(limit=None)), JOBS)
        list(
            threads.map(lambda seed: client.run("cartpole", "random", episodes=1, seed=seed), seeds)
        )


def watch(store: redis.Redis, done: Event) -> tuple[float, float]:
    """The most that Redis held until `done`: by its own count, and resident."""
    process = psutil.Process(store.info()["process_id"])
    resident = 0
    while not done.wait(0.1):
        resident = max(resident, process.memory_info().rss)
    return store.info()["used_memory_peak"] / MB, resident / MB


def cold_seconds(data: Path, *arguments: str) -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "scrimmage", "run", *arguments, "-n", "10", f"--data={data}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def milliseconds(work) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def measure_running(data: Path) -> None:
    with scrimmage.connect(data=data) as client, ThreadPoolExecutor(1) as thread:
        store = redis.Redis(unix_socket_path=str(data / SOCKETS_LINK / "store"))
        done = Event()
        peaks = thread.submit(watch, store, done)
        try:
            fill(client)
            # Small jobs end faster than they are archived.
            while store.zcard(keys.ARCHIVE_PENDING):
                time.sleep(1)
        finally:
            done.set()
        print("\n| While the stack runs | |\n|---|--:|")
        print(
            "| Redis at its peak: used, and resident | {:.0f}, {:.0f} MB |".format(*peaks.result())
        )
        used, resident = (store.info()[name] / MB for name in ("used_memory", "used_memory_rss"))
        print(f"| Redis once all is archived | {used:.0f}, {resident:.0f} MB |")
        oldest = client.jobs(name="long", limit=None)[-1]
        for name, work in {
            "The newest 50 jobs": client.jobs,
            f"All {JOBS:,} jobs": lambda: client.jobs(limit=None),
            "An archived run": lambda: client.get(oldest),
            "100 of its episodes": lambda: client.episodes(oldest, EPISODES_EACH // 2, 100),
        }.items():
            print(f"| {name} | {statistics.median(milliseconds(work) for _ in range(5)):.0f} ms |")
    for name in ("store", "archive"):
        size = sum(path.stat().st_size for path in (data / name).rglob("*"))
        print(f"| The folder `{name}`, once the stack has stopped | {size / MB:,.0f} MB |")


def measure_cold(data: Path, empty: Path) -> None:
    """The second store holds only the policy that is played, and has not archived it."""
    with scrimmage.connect(data=empty) as client:
        client.upload(policy_file(0, str(empty)), "policy-0")
    print(
        "\n| A cold `run cartpole`, seconds | A year's store | Empty | Ratio |\n|---|--:|--:|--:|"
    )
    for policy in ("random", "policy-0"):
        turns = range(2 * REPEATS + 1)
        pairs = [[cold_seconds(each, "cartpole", policy) for each in (data, empty)] for _ in turns]
        full, bare = np.median(pairs, axis=0)
        print(f"| `{policy}` | {full:.2f} | {bare:.2f} | {full / bare:.2f} |", flush=True)


def main(kept: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = Path(kept or f"{folder}/year").resolve()
        measure_running(data)
        measure_cold(data, Path(folder, "empty"))


if __name__ == "__main__":
    main(*sys.argv[1:])
