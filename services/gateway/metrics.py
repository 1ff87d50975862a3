"""The whole service's state for Prometheus. Every gateway reports the same."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from scrimmage.services.gateway import load
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.node import Node
from scrimmage.shared.store.jobs.records import Backlog


async def exposition(node: Node) -> bytes:
    await node.refresh_workers()
    queues = await load.queues(node)
    demand = await load.demand(node, queues["runs"].length)
    return generate_latest(_Snapshot(node, queues, demand))


@dataclass
class _Snapshot:
    node: Node
    queues: Mapping[str, Backlog]
    demand: Mapping[Role, int]

    def collect(self) -> Iterator[Metric]:
        workers = {role: len(self.node.workers(role)) for role in Role}
        yield _gauge("workers", "Live workers.", "role", workers)
        busy = {role: load.busy(self.node, role) for role in Role}
        yield _gauge("busy_ratio", "The share of its workers' time that a role uses.", "role", busy)
        yield _gauge(
            "demand", "Jobs, sessions and calls that may need a role.", "role", self.demand
        )
        for field, meaning in [
            ("length", "Unfinished entries, with those being worked on."),
            ("waiting", "Entries that no live worker has taken."),
            ("lag_seconds", "The age of the oldest entry that no live worker has taken."),
        ]:
            values = {name: getattr(queue, field) for name, queue in self.queues.items()}
            yield _gauge(f"queue_{field}", meaning, "queue", values)
        yield from self._meters()

    def _meters(self) -> Iterator[Metric]:
        """A series for each worker's counters. A sum would seem to reset as workers left."""
        stages = CounterMetricFamily(
            "scrimmage_stage_seconds", "Time in each stage.", labels=["role", "stage", "worker"]
        )
        counters: dict[str, CounterMetricFamily] = {}
        for worker in self.node.workers():
            for meter, total in worker.totals.items():
                if meter.endswith(load.TIMER):
                    role, _, stage = meter.removesuffix(load.TIMER).partition(".")
                    stages.add_metric([role, stage, worker.id], total)
                    continue
                if meter not in counters:
                    name = "scrimmage_" + re.sub(r"\W", "_", meter)
                    counters[meter] = CounterMetricFamily(name, f"{meter}.", labels=["worker"])
                counters[meter].add_metric([worker.id], total)
        yield stages
        yield from counters.values()


def _gauge(name: str, meaning: str, label: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"scrimmage_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
