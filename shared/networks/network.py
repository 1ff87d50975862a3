"""A stored policy, ready to act. It is a pure function: state goes in, and state comes out."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.engine import Engine
from scrimmage.shared.networks.features import Feature
from scrimmage.shared.networks.fit import check_actions, find_sources
from scrimmage.shared.networks.repeats import distinct_rows, may_repeat
from scrimmage.shared.networks.sampling import (
    NOT_FINITE,
    ActionChances,
    Floats,
    Keys,
    Masks,
    Overrides,
    Sampler,
    failure,
)
from scrimmage.shared.networks.shapes import trace

States = NDArray[np.uint8] | None

_SESSION_BYTES = 256 * 1024
"""What a loaded network holds besides its weights."""
_MOST_ROWS = 2**16
_CPU_NUMBERS = 2**20
"""The most numbers in a chunk's widest layer, which bounds the memory of a pass."""
_WIDEST_IN_FAMILY = 1024


class Network:
    """`nbytes` estimates the memory that it holds while it is loaded."""

    family: str | None = None
    """Equal for networks that differ only in their layers' weights, and can share a pass."""
    waits = False
    """Whether a pass waits for another process, and so must never run on an event loop."""

    def __init__(self, file: NetworkFile, engine: Engine, numbers: int = _CPU_NUMBERS) -> None:
        self._description = network = file.description
        self.engine = engine
        widest = trace(file.description, file.tensors).widest
        self._chunk_rows = max(1, min(_MOST_ROWS, numbers // widest))
        self._memory_bytes = 4 * network.memory
        self._state_bytes = network.state_bytes
        names = tuple(
            f"{given.normalization.name}." for given in network.inputs if given.normalization
        )
        self._statistics = {n: t.copy() for n, t in file.tensors.items() if n.startswith(names)}
        """Copies, since a view would keep the whole file in memory."""
        self._bindings: dict[tuple[str, str], tuple[list[Feature], Sampler]] = {}
        # A session keeps the model's bytes, the weights, and a copy packed for multiplication.
        self.nbytes = _SESSION_BYTES + 3 * sum(tensor.nbytes for tensor in file.tensors.values())

    def act(
        self,
        observation_space: Space,
        action_space: Space,
        observations: NDArray[Any],
        masks: Masks = None,
        rng_keys: Keys = None,
        states: States = None,
        overrides: Overrides = None,
    ) -> tuple[NDArray[Any], States]:
        """Actions `[rows, action size]`, and the next states if it has any.

        `observations` are `[rows, size]` and `masks` `[rows, mask_size]`; either may be padded.
        Without `rng_keys` `[rows]` the actions are greedy. `states` `[rows, state_bytes]` are zero
        at an episode's start, and are left as they are.
        """
        features, sampler = self.binding(observation_space, action_space)
        rows = len(observations)
        step = self._chunk_rows
        if masks is not None and not masks.size:
            masks = None
        if not self._state_bytes:
            states = None
        elif states is None:
            states = np.zeros((rows, self._state_bytes), np.uint8)
        else:
            states = states[:, : self._state_bytes].copy()
        if 0 < rows <= step:
            columns = (observations, masks, rng_keys, states, overrides)
            return self._act(features, sampler, *columns), states
        actions = np.empty((rows, action_space.size), action_space.row_dtype)
        for start in range(0, rows, step):
            chunk = slice(start, start + step)
            others: list[Any] = [
                x if x is None else x[chunk] for x in (masks, rng_keys, states, overrides)
            ]
            actions[chunk] = self._act(features, sampler, observations[chunk], *others)
        return actions, states

    def chances(
        self,
        observation_space: Space,
        action_space: Space,
        observations: NDArray[Any],
        masks: NDArray[np.bool_],
        overrides: NDArray[np.bool_],
        greedy: bool,
    ) -> NDArray[np.float64]:
        """`[rows, values]`: how `act` chooses a Discrete action, for a network without memory."""
        features, sampler = self.binding(observation_space, action_space)
        distribution = ActionChances(action_space, sampler.output)
        chances = np.zeros(masks.shape)
        for start in range(0, len(masks), self._chunk_rows):
            rows = slice(start, start + self._chunk_rows)
            inputs = [feature(observations[rows], masks[rows], None) for feature in features]
            keys = None if greedy else np.zeros(len(masks[rows]), np.uint64)
            outputs = self.engine.forward(inputs, None).outputs
            chances[rows] = distribution(outputs, masks[rows], keys, overrides[rows])
        return chances

    def evaluate(
        self,
        observation_space: Space,
        action_space: Space,
        observations: NDArray[Any],
        masks: Masks,
    ) -> Floats:
        """`[rows, actions + 1]`: a search's priors, and last the value, or NaN if it gives none."""
        features, sampler = self.binding(observation_space, action_space)
        distribution = ActionChances(action_space, sampler.output)
        table = np.full((len(observations), action_space.mask_size + 1), np.nan, np.float32)
        for start in range(0, len(table), self._chunk_rows):
            rows = slice(start, start + self._chunk_rows)
            legal = None if masks is None else masks[rows]
            inputs = [feature(observations[rows], legal, None) for feature in features]
            result = self.engine.forward(inputs, None)
            keys = np.zeros(len(result.outputs), np.uint64)
            table[rows, :-1] = distribution(result.outputs, legal, keys)
            if result.value is not None:
                if not np.isfinite(result.value).all():
                    raise failure(NOT_FINITE)
                table[rows, -1] = result.value
        return table

    def _act(
        self,
        features: list[Feature],
        sampler: Sampler,
        observations: NDArray[Any],
        masks: Masks,
        rng_keys: Keys,
        states: States,
        overrides: Overrides,
    ) -> NDArray[Any]:
        if self.family and may_repeat(observations):
            outputs = family_outputs([self], [len(observations)], features, observations, masks)
            return sampler(outputs, masks, rng_keys, overrides)
        inputs = [feature(observations, masks, states) for feature in features]
        if states is None or not self._memory_bytes:
            result = self.engine.forward(inputs, None)
        else:
            memory = states[:, : self._memory_bytes].view(np.float32)
            result = self.engine.forward(inputs, memory.copy())
            memory[:] = result.memory
        return sampler(result.outputs, masks, rng_keys, overrides)

    def binding(self, observations: Space, actions: Space) -> tuple[list[Feature], Sampler]:
        """What makes its inputs from these observations, and these actions from its outputs."""
        if binding := self._bindings.get((observations.text, actions.text)):
            return binding
        network = self._description
        sources = find_sources(network, observations, actions)
        check_actions(network, actions)
        features: list[Feature] = []
        for given, source in zip(network.inputs, sources, strict=True):
            offset = features[-1].history.stop if features else self._memory_bytes
            features.append(Feature(network, given, source, self._statistics, offset))
        binding = features, Sampler(actions, network.output, network.squash)
        self._bindings[observations.text, actions.text] = binding
        return binding


def family_outputs(
    networks: list[Network],
    counts: list[int],
    features: list[Feature],
    observations: NDArray[Any],
    masks: Masks,
) -> Floats:
    """Each network's outputs for its count of rows. A row that repeats is evaluated once."""
    places = None
    if may_repeat(observations) and not any(feature.reads_masks for feature in features):
        firsts, places, kept = distinct_rows(observations, counts)
        observations = observations.take(firsts, axis=0)
        counts = kept.tolist()
    inputs = [feature(observations, masks, None) for feature in features]
    parts = []
    start = 0
    for network, count in zip(networks, counts, strict=True):
        own = [each[start : start + count] for each in inputs]
        parts.append(network.engine.forward(own, None).outputs)
        start += count
    outputs = np.concatenate(parts) if len(parts) > 1 else parts[0]
    return outputs if places is None else outputs.take(places, axis=0)


def cpu_network(file: NetworkFile) -> Network:
    """The engines are imported late, since onnxruntime is slow to import."""
    if file.description.loader:
        from scrimmage.shared.networks.loaders.network import supervised_network

        return supervised_network(file)
    if file.description.graph:
        from scrimmage.shared.networks.graph_engine import GraphEngine

        return Network(file, GraphEngine(file.tensors["graph"].tobytes()))
    from scrimmage.shared.networks.onnx_engine import OnnxEngine

    description = file.description
    widest = trace(description, file.tensors).widest
    network = Network(file, OnnxEngine(file, widest))
    has_statistics = any(given.normalization for given in description.inputs)
    if widest <= _WIDEST_IN_FAMILY and not (description.state_bytes or has_statistics):
        network.family = sys.intern(description.model_dump_json())
    return network
