"""What the benchmarks share. The machine's speed drifts, so compare only within one run."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import psutil

import scrimmage

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

REPEATS = int(os.environ.get("BENCH_REPEATS", "3"))

Workload = Callable[[], float]
"""Does some work, and returns how much: steps, games or simulations."""


@contextmanager
def default_stack(**options: object) -> Iterator[scrimmage.Client]:
    """The processes of the default `scrimmage up`, on an empty data folder."""
    with tempfile.TemporaryDirectory() as data, scrimmage.connect(data=data, **options) as client:
        yield client


def rates(workloads: Mapping[str, Workload], repeats: int = REPEATS) -> dict[str, float]:
    """Each workload's median work a second. They take turns, so that drift affects all equally."""
    samples: dict[str, list[float]] = {name: [] for name in workloads}
    for _ in range(repeats):
        for name, workload in workloads.items():
            began = time.perf_counter()
            samples[name].append(workload() / (time.perf_counter() - began))
    return {name: statistics.median(values) for name, values in samples.items()}


def report(title: str, unit: str, measured: Mapping[str, float], ours: str) -> None:
    """A Markdown table of rates, with the ratio of `ours` to each."""
    print(f"\n| {title} | {unit} | {ours}, as a multiple |\n|---|--:|--:|")
    for name, rate in measured.items():
        print(f"| {name} | {rate:,.0f} | {measured[ours] / rate:,.2f} |", flush=True)


def worker_megabytes(client: scrimmage.Client) -> dict[str, float]:
    """The resident memory of each worker with its children, by roles and process id."""
    memory = {}
    for worker in client.status().workers:
        process = psutil.Process(worker.pid)
        family = [process, *process.children(recursive=True)]
        name = f"{'+'.join(worker.roles)} {worker.pid}"
        memory[name] = sum(member.memory_info().rss for member in family) / 2**20
    return memory


def stack_megabytes(client: scrimmage.Client) -> float:
    """The proportional set size of the supervisor and all below it: a shared page counts once."""
    supervisor = psutil.Process(client.status().workers[0].pid).parent()
    total = 0
    for process in [supervisor, *supervisor.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 2**20
