"""A stored policy, ready to act. It is a pure function: state goes in, and state comes out."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.features import Feature
from scrimmage.services.policy.sampling import Floats, Keys, Masks, Sampler
from scrimmage.services.policy.shapes import trace
from scrimmage.shared.errors import ScrimmageError
from scrimmage.shared.fit import check_actions, find_sources
from scrimmage.shared.network import NetworkFile
from scrimmage.shared.spaces import Space

States = NDArray[np.uint8] | None

_SESSION_BYTES = 256 * 1024
"""What a loaded network holds besides its weights."""
_MOST_ROWS = 2**16
_CPU_NUMBERS, _DEVICE_NUMBERS = 2**20, 2**26
"""The most numbers in a chunk's widest layer, which bounds the memory of a pass."""


class Engine(Protocol):
    def act(
        self,
        inputs: list[Floats],
        memory: Floats | None,
        sampler: Sampler,
        masks: Masks,
        keys: Keys,
    ) -> tuple[NDArray[Any], Floats | None]:
        """Actions `[rows, size]` and the next memory `[rows, memory]`."""


class Network:
    """`nbytes` estimates the memory that it holds while it is loaded."""

    def __init__(self, file: NetworkFile, engine: Engine, chunk_rows: int) -> None:
        self._description = network = file.description
        self._engine = engine
        self._chunk_rows = chunk_rows
        self._memory_bytes = 4 * network.memory
        self._state_bytes = network.state_bytes
        names = tuple(
            f"{given.normalization.name}." for given in network.inputs if given.normalization
        )
        self._statistics = {name: t for name, t in file.tensors.items() if name.startswith(names)}
        self._bindings: dict[tuple[str, str], tuple[list[Feature], Sampler]] = {}
        # A session keeps the model's bytes, the weights, and a copy packed for multiplication.
        self.nbytes = _SESSION_BYTES + 3 * sum(tensor.nbytes for tensor in file.tensors.values())

    def act(
        self,
        observation_space: Space,
        action_space: Space,
        observations: NDArray[Any],
        masks: Masks = None,
        keys: Keys = None,
        states: States = None,
    ) -> tuple[NDArray[Any], States]:
        """Actions `[rows, action size]`, and the next states if it has any.

        `observations` are `[rows, size]` and `masks` `[rows, mask_size]`; either may be padded.
        Without `keys` `[rows]` the actions are greedy. `states` `[rows, state_bytes]` are zero at
        an episode's start, and are left as they are.
        """
        binding = self._bindings.get((observation_space.text, action_space.text))
        features, sampler = binding or self._bind(observation_space, action_space)
        rows, step = len(observations), self._chunk_rows
        if masks is not None and not masks.size:
            masks = None
        if not self._state_bytes:
            states = None
        elif states is None:
            states = np.zeros((rows, self._state_bytes), np.uint8)
        else:
            states = states[:, : self._state_bytes].copy()
        if 0 < rows <= step:
            return self._act(features, sampler, observations, masks, keys, states), states
        actions = np.empty((rows, action_space.size), action_space.row_dtype)
        for start in range(0, rows, step):
            chunk = slice(start, start + step)
            others: list[Any] = [x if x is None else x[chunk] for x in (masks, keys, states)]
            actions[chunk] = self._act(features, sampler, observations[chunk], *others)
        return actions, states

    def _act(
        self,
        features: list[Feature],
        sampler: Sampler,
        observations: NDArray[Any],
        masks: Masks,
        keys: Keys,
        states: States,
    ) -> NDArray[Any]:
        inputs = [feature(observations, masks, states) for feature in features]
        if states is None or not self._memory_bytes:
            return self._engine.act(inputs, None, sampler, masks, keys)[0]
        stored = states[:, : self._memory_bytes].view(np.float32)
        actions, stored[:] = self._engine.act(inputs, stored.copy(), sampler, masks, keys)
        return actions

    def _bind(self, observations: Space, actions: Space) -> tuple[list[Feature], Sampler]:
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


def load_network(stored: bytes, device: str) -> Network:
    """`stored` is what `read_checkpoint` gave. A user's ONNX graph always runs on the CPU."""
    file = NetworkFile.from_bytes(stored)
    engine: Engine
    widest = trace(file.description, file.tensors).widest
    numbers = _CPU_NUMBERS
    if file.description.graph:
        from scrimmage.services.policy.graph_engine import GraphEngine

        engine = GraphEngine(file.tensors["graph"].tobytes())
    elif device == "cpu":
        from scrimmage.services.policy.onnx_engine import OnnxEngine

        engine = OnnxEngine(file, widest)
    else:
        from scrimmage.services.policy.torch_engine import TorchEngine

        engine = TorchEngine(file, "cpu" if device == "torch-cpu" else device)
        numbers = _DEVICE_NUMBERS
    return Network(file, engine, max(1, min(_MOST_ROWS, numbers // widest)))


def require_device(device: str) -> None:
    """Raise unless networks can run on `device`: `cpu`, `cuda`, `cuda:N` or `torch-cpu`."""
    if device in ("cpu", "torch-cpu"):
        return
    kind, colon, index = device.partition(":")
    if kind != "cuda" or (colon and not index.isdecimal()):
        message = f"There is no device {device!r}. Use cpu, cuda or cuda:N."
        raise ScrimmageError("unknown_device", message)
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(index or 0) >= count:
        built = torch.version.cuda is not None
        cause = f"torch finds {count} GPUs" if built else f"torch {torch.__version__} lacks CUDA"
        message = (
            f"--device {device} was asked for, and CUDA has no such device: {cause}. Install a "
            "CUDA build of torch on a machine with a GPU, or use --device cpu."
        )
        raise ScrimmageError("no_cuda", message)
