"""Merges inference requests into one forward pass for each policy."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from json import loads
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError, explained
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest
from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.networks.cache import LoadedPolicy


class PendingRequest:
    """A request, and its reply as that is filled in."""

    def __init__(self, request: InferenceRequest) -> None:
        self.request = request
        space = space_of(request.action_space)
        if request.evaluates:
            actions = np.empty((len(request.observations), space.mask_size + 1), np.float32)
        else:
            actions = np.empty((len(request.observations), space.size), space.row_dtype)
        overrides = np.zeros(len(actions), np.bool_) if request.finds_overrides else None
        self.reply = InferenceReply(actions, [None] * len(request.policies), overrides)
        self.error: ScrimmageError | None = None

    def fail(self, policy: str, error: Exception) -> None:
        cause = explained(error)
        self.error = cause.reworded(f"Policy {policy}: {cause}")


class RequestRows(NamedTuple):
    """The rows of one request that one of its policies decides."""

    pending: PendingRequest
    group: int
    rows: slice


class PassKey(NamedTuple):
    """What rows must share to go through a network together."""

    policy: str
    kind: PolicyKind
    observation_space: str
    action_space: str
    masked: bool
    greedy: bool
    evaluates: bool


def passes_of(requests: Sequence[PendingRequest]) -> dict[PassKey, list[RequestRows]]:
    passes: dict[PassKey, list[RequestRows]] = defaultdict(list)
    for pending in requests:
        request = pending.request
        start = 0
        spaces = (request.observation_space, request.action_space)
        masked = request.masks is not None
        greedy = request.rng_keys is None
        groups = zip(request.policies, request.kinds, request.counts, strict=True)
        for group, (policy, kind, count) in enumerate(groups):
            key = PassKey(policy, kind, *spaces, masked, greedy, request.evaluates)
            passes[key].append(RequestRows(pending, group, slice(start, start + count)))
            start += count
    return passes


def forward(network: LoadedPolicy, key: PassKey, parts: Sequence[RequestRows]) -> None:
    """Fill in the parts' rows, or the error of each request whose own rows cause one."""
    overrides = None
    if any(part.pending.request.finds_overrides for part in parts):
        overrides = np.zeros(sum(part.rows.stop - part.rows.start for part in parts), np.bool_)
    try:
        actions, states = _method(network, key.evaluates)(
            space_of(key.observation_space),
            space_of(key.action_space),
            _joined([p.pending.request.observations[p.rows] for p in parts]),
            _column(parts, "masks"),
            _column(parts, "rng_keys"),
            _joined([p.pending.request.states[p.group] for p in parts]),
            overrides,
        )
    except Exception as error:
        if len(parts) == 1:
            return fail(key, parts, error)
        for part in parts:
            forward(network, key, [part])
        return None
    start = 0
    for pending, group, rows in parts:
        own = slice(start, start + rows.stop - rows.start)
        start = own.stop
        pending.reply.actions[rows] = actions[own]
        if overrides is not None and pending.reply.overrides is not None:
            pending.reply.overrides[rows] = overrides[own]
        pending.reply.states[group] = None if states is None else states[own]
    return None


def forward_whole(network: LoadedPolicy, pending: PendingRequest) -> None:
    """Fill in the reply to a request of one policy. It raises what the network raises."""
    request = pending.request
    reply = pending.reply
    states: Any = request.states[0]  # A population always has them.
    reply.actions[:], reply.states[0] = _method(network, request.evaluates)(
        space_of(request.observation_space),
        space_of(request.action_space),
        request.observations,
        request.masks,
        request.rng_keys,
        states,
        reply.overrides,
    )


def fail(key: PassKey, parts: Sequence[RequestRows], error: Exception) -> None:
    cause = explained(error)
    for part in parts:
        part.pending.fail(key.policy, cause)


def _method(network: Any, evaluates: bool) -> Callable[..., tuple[NDArray[Any], Any]]:
    """`network.act`, or for a search its `evaluate` in the same form."""
    if not evaluates:
        return network.act
    return lambda *given: (network.evaluate(*given[:4]), None)


def _column(parts: Sequence[RequestRows], name: str) -> NDArray[Any] | None:
    if getattr(parts[0].pending.request, name) is None:
        return None
    return _joined([getattr(part.pending.request, name)[part.rows] for part in parts])


def _joined(arrays: Sequence[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 or arrays[0] is None else np.concatenate(arrays)


@lru_cache(maxsize=64)
def space_of(text: str) -> Space:
    return Space.from_json(loads(text))
