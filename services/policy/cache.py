"""Networks, loaded when first asked for and kept within a bound in bytes."""

import asyncio
from collections import OrderedDict

from scrimmage.services.policy.networks import Network, load_network
from scrimmage.shared.policy_store import PolicyStore

LOADS_AT_ONCE = 4


class NetworkCache:
    def __init__(self, policies: PolicyStore, device: str, max_bytes: int) -> None:
        self._policies, self._device, self._max_bytes = policies, device, max_bytes
        self._loaded: OrderedDict[str, Network] = OrderedDict()
        self._loading: dict[str, asyncio.Task[Network]] = {}
        self._loads = asyncio.Semaphore(LOADS_AT_ONCE)

    @property
    def nbytes(self) -> int:
        return sum(network.nbytes for network in self._loaded.values())

    def __len__(self) -> int:
        return len(self._loaded)

    def peek(self, policy_id: str) -> Network | None:
        """The network, if it is loaded."""
        if (network := self._loaded.get(policy_id)) is not None:
            self._loaded.move_to_end(policy_id)
        return network

    async def get(self, policy_id: str) -> Network:
        """The network. It is built in a thread, and once for all who wait for it."""
        if (network := self.peek(policy_id)) is not None:
            return network
        if policy_id not in self._loading:
            self._loading[policy_id] = asyncio.create_task(self._load(policy_id))
        return await asyncio.shield(self._loading[policy_id])

    async def _load(self, policy_id: str) -> Network:
        try:
            async with self._loads:
                weights = await self._policies.weights(policy_id)
                network = await asyncio.to_thread(load_network, weights, self._device)
        finally:
            del self._loading[policy_id]
        self._loaded[policy_id] = network
        excess = self.nbytes - self._max_bytes
        while excess > 0 and len(self._loaded) > 1:
            excess -= self._loaded.popitem(last=False)[1].nbytes
        return network
