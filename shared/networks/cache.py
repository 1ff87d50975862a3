"""Networks, loaded when first asked for and kept within a bound in bytes."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection

from scrimmage.shared.contracts.policies.names import TRAITS, PolicyKind
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.network import Network, cpu_network
from scrimmage.shared.networks.populations import Candidates

LOADS_AT_ONCE = 4
POPULATION_SECONDS = 5
"""A population serves one job, so it is dropped this long after it was last asked for."""

LoadedPolicy = Network | Candidates


class NetworkCache:
    def __init__(
        self,
        fetch: Callable[[str], Awaitable[bytes]],
        max_bytes: int,
        build: Callable[[bytes], Network] = lambda data: cpu_network(NetworkFile.from_bytes(data)),
    ) -> None:
        """`fetch` gives a policy's stored weights, and `build` makes its network from them."""
        self._fetch = fetch
        self._build = build
        self._max_bytes = max_bytes
        self._loaded: OrderedDict[str, LoadedPolicy] = OrderedDict()
        self._loading: dict[str, asyncio.Task[LoadedPolicy]] = {}
        self._populations_asked: dict[str, float] = {}
        self._waiting: set[str] = set()
        """The policies whose passes wait for another process."""
        self._loads = asyncio.Semaphore(LOADS_AT_ONCE)

    @property
    def nbytes(self) -> int:
        return sum(network.nbytes for network in self._loaded.values())

    def __len__(self) -> int:
        return len(self._loaded)

    def peek(self, policy_id: str) -> LoadedPolicy | None:
        """The network, if it is loaded."""
        if (network := self._loaded.get(policy_id)) is not None:
            self._loaded.move_to_end(policy_id)
            if isinstance(network, Candidates):
                self._populations_asked[policy_id] = time.monotonic()
        return network

    def any_waits(self, policy_ids: list[str]) -> bool:
        """Whether a pass of one of these, once loaded, waits for another process."""
        return bool(self._waiting) and not self._waiting.isdisjoint(policy_ids)

    def drop_idle_populations(self, seconds: float = POPULATION_SECONDS) -> None:
        stale = time.monotonic() - seconds
        for policy_id, asked in list(self._populations_asked.items()):
            if asked < stale:
                del self._populations_asked[policy_id]
                self._loaded.pop(policy_id, None)

    def drop_all_but_newest(self, kept: int, needed: Collection[str]) -> list[str]:
        """Returns the ids that were dropped. Loaders' models stay, since they are slow to load."""
        older = list(self._loaded)[:-kept]
        staying = self._waiting.union(needed)
        dropped = [policy_id for policy_id in older if policy_id not in staying]
        for policy_id in dropped:
            del self._loaded[policy_id]
        return dropped

    async def get(self, policy_id: str, kind: PolicyKind) -> LoadedPolicy:
        """The network. It is built in a thread, and once for all who wait for it."""
        if (network := self.peek(policy_id)) is not None:
            return network
        if policy_id not in self._loading:
            self._loading[policy_id] = asyncio.create_task(self._load(policy_id, kind))
        return await asyncio.shield(self._loading[policy_id])

    async def _load(self, policy_id: str, kind: PolicyKind) -> LoadedPolicy:
        try:
            async with self._loads:
                weights = await self._fetch(policy_id)
                network: LoadedPolicy
                if TRAITS[kind].stored:
                    network = await asyncio.to_thread(self._build, weights)
                    if network.waits:
                        self._waiting.add(policy_id)
                else:
                    network = Candidates(weights)
                    self._populations_asked[policy_id] = time.monotonic()
        finally:
            del self._loading[policy_id]
        self._loaded[policy_id] = network
        excess = self.nbytes - self._max_bytes
        while excess > 0 and len(self._loaded) > 1:
            excess -= self._loaded.popitem(last=False)[1].nbytes
        return network
