"""The networks of ended jobs leave the cache."""

import asyncio

import numpy as np

from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.networks.cache import NetworkCache
from scrimmage.shared.networks.description import write_mlp
from scrimmage.shared.networks.runner import IDLE_NETWORKS, NetworkRunner
from scrimmage.shared.runtime.meters import Meters


def test_only_the_newest_networks_and_the_needed_ones_stay():
    async def fetch(policy_id):
        return write_mlp([(np.zeros((2, 4)), np.zeros(2))])

    async def load(policy_ids):
        for policy_id in policy_ids:
            await cache.get(policy_id, PolicyKind.NETWORK)

    cache = NetworkCache(fetch, 2**30)
    ids = [str(number) for number in range(IDLE_NETWORKS + 3)]
    asyncio.run(load([*ids, "0"]))
    NetworkRunner(cache, Meters()).unload_oldest(needed={"2"})
    assert [policy_id for policy_id in ids if cache.peek(policy_id) is None] == ["1", "3"]
