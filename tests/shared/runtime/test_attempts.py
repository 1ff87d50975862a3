"""Work that kills its workers is told apart from work that only stood beside it."""

import asyncio
from contextlib import AsyncExitStack

import numpy as np
import pytest
import redis

from scrimmage.shared.contracts.errors import ScrimmageError, explained
from scrimmage.shared.contracts.messages.calls import ListEnvs
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime import attempts as attempts_module
from scrimmage.shared.runtime import keys
from scrimmage.shared.runtime import node as node_module
from scrimmage.shared.runtime.attempts import MAX_ATTEMPTS, Attempts
from scrimmage.shared.runtime.node import CALL_ATTEMPTS, Node
from scrimmage.shared.runtime.settings import Settings
from tests.cluster import Cluster


@pytest.fixture(scope="module")
def url():
    with Cluster() as cluster:
        yield cluster.store_url


def grader(url):
    """It sends no heartbeat, so to the others it is dead."""
    return Attempts(Node(["grader"], url), Role.grader)


def test_deaths_count_only_without_progress_and_suspects_go_one_at_a_time(url):
    async def main():
        async with AsyncExitStack() as dead:
            for death in range(MAX_ATTEMPTS):
                await dead.enter_async_context(grader(url).of("guilty"))
                advanced = lambda death=death: asyncio.sleep(0, death)  # noqa: E731
                await dead.enter_async_context(grader(url).of("advancing", advanced))
                for name in ("beside", "also beside") * (death < 2):
                    await dead.enter_async_context(grader(url).of(name))
            heir = grader(url)
            with pytest.raises(ScrimmageError, match="Grader workers died 5 times"):
                await dead.enter_async_context(heir.of("guilty"))
            async with heir.of("beside"), heir.of("advancing", advanced):
                second = asyncio.create_task(dead.enter_async_context(heir.of("also beside")))
                assert not (await asyncio.wait([second], timeout=0.1))[0]
            await second

    asyncio.run(main())


def test_an_attempt_costs_the_store_no_more_in_a_larger_cluster(url):
    def reads():
        return store.info("commandstats").get("cmdstat_hget", {}).get("calls", 0)

    async def reads_among(count):
        marks = {f"worker{number}": f"{MAX_ATTEMPTS} 0" for number in range(count)}
        store.hset(keys.attempts(Role.grader, "crowded"), mapping=marks)
        before = reads()
        with pytest.raises(ScrimmageError, match="died 5 times"):
            async with grader(url).of("crowded"):
                pass
        return reads() - before

    with redis.Redis.from_url(url, protocol=2) as store:
        assert 0 < asyncio.run(reads_among(100)) == asyncio.run(reads_among(1000))


def test_slow_work_is_not_blamed_for_the_suspect_after_it(url, monkeypatch):
    monkeypatch.setattr(attempts_module, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(attempts_module, "ALONE_SECONDS", 0.1)

    async def main():
        async with AsyncExitStack() as dead:
            for _ in range(MAX_ATTEMPTS):
                worker = grader(url)
                for subject in ("slow", "deadly"):
                    await dead.enter_async_context(worker.of(subject))
            heir = grader(url)
            await dead.enter_async_context(heir.of("slow"))
            with pytest.raises(ScrimmageError, match="died 5 times"):
                await dead.enter_async_context(heir.of("deadly"))

    asyncio.run(main())


@pytest.mark.parametrize(("dies", "words"), [(True, "died 3 times"), (False, "CALL_SECONDS")])
def test_a_call_has_a_number_of_attempts_and_a_deadline(url, monkeypatch, dies, words):
    monkeypatch.setattr(node_module, "HEARTBEAT_SECONDS", 0.05)
    limits = Settings(call_seconds=60 if dies else 0.2)
    monkeypatch.setattr(node_module, "settings", lambda: limits)

    async def main():
        caller, *workers = (Node([role], url) for role in ["gateway", *["env"] * 5])
        serving = {node: asyncio.create_task(node.serve()) for node in (caller, *workers)}
        for worker in workers:

            async def hang(_, worker=worker):
                if dies:
                    serving[worker].cancel()
                await asyncio.Future()

            worker.rpc.handle(ListEnvs, hang)
        while len(caller.workers(Role.env)) < len(workers):
            await caller.refresh_workers()
        with pytest.raises(ScrimmageError, match=words):
            await caller.call_any(Role.env, ListEnvs())
        assert sum(task.done() for task in serving.values()) == dies * CALL_ATTEMPTS
        for task in serving.values():
            task.cancel()
        await asyncio.wait(serving.values())
        await asyncio.gather(*(node.close() for node in serving))

    asyncio.run(main())


def test_memory_that_is_refused_is_named_as_the_cause():
    with pytest.raises(MemoryError) as refused:
        np.empty(2**60, np.uint8)
    error = explained(refused.value)
    assert error.code == "out_of_memory" and "Unable to allocate 1.00 EiB" in error.message
