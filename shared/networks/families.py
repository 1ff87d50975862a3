"""One pass for many networks that differ only in their weights, as a run's checkpoints do.

With few rows for each network, making inputs and sampling actions for each would cost more than
their layers do. Only the layers are run apart, so the actions are exactly those of separate passes.
"""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from scrimmage.shared.contracts.messages.batches import InferenceRequest
from scrimmage.shared.networks.batching import PendingRequest, space_of
from scrimmage.shared.networks.cache import LoadedPolicy
from scrimmage.shared.networks.network import Network, family_outputs

FEW_ROWS = 256
"""With more rows for each network than this, its layers are nearly all of a pass."""


class Family(NamedTuple):
    networks: list[Network]
    counts: list[int]
    rows: slice


def families_of(
    request: InferenceRequest, loaded: Callable[[str], LoadedPolicy | None]
) -> list[Family] | None:
    """The request's networks, joined. None if any cannot be, or if it would gain nothing."""
    if request.evaluates:
        return None
    if len(request.policies) < 2 or len(request.observations) > FEW_ROWS * len(request.policies):
        return None
    networks = [n for n in map(loaded, request.policies) if isinstance(n, Network) and n.family]
    return list(_joined(networks, request.counts)) if len(networks) == len(request.counts) else None


def forward(families: list[Family], pending: PendingRequest) -> None:
    """Fill in the reply. An error does not say which network caused it."""
    request = pending.request
    reply = pending.reply
    spaces = space_of(request.observation_space), space_of(request.action_space)
    for networks, counts, rows in families:
        masks = None if request.masks is None else request.masks[rows]
        rng_keys = None if request.rng_keys is None else request.rng_keys[rows]
        overrides = None if reply.overrides is None else reply.overrides[rows]
        features, sampler = networks[0].binding(*spaces)
        outputs = family_outputs(networks, counts, features, request.observations[rows], masks)
        reply.actions[rows] = sampler(outputs, masks, rng_keys, overrides)


def _joined(networks: list[Network], counts: list[int]) -> Iterator[Family]:
    first = 0
    start = 0
    for _, members in groupby(network.family for network in networks):
        own = slice(first, first + len(list(members)))
        rows = slice(start, start + sum(counts[own]))
        yield Family(networks[own], counts[own], rows)
        first = own.stop
        start = rows.stop
