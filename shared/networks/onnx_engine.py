"""Runs a description's layers on the CPU, as an ONNX graph in onnxruntime."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scrimmage.shared.contracts.policies.networks import Layer
from scrimmage.shared.networks import onnx_writer
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.engine import Floats, Forward
from scrimmage.shared.networks.onnx_sessions import LANES, RUN_OPTIONS, open_session

_OPERATORS: dict[str, tuple[str, dict[str, float]]] = {
    "tanh": ("Tanh", {}),
    "relu": ("Relu", {}),
    "leaky_relu": ("LeakyRelu", {}),
    "elu": ("Elu", {}),
    "selu": ("Selu", {}),
    "celu": ("Elu", {}),
    "gelu": ("Gelu", {}),
    "mish": ("Mish", {}),
    "sigmoid": ("Sigmoid", {}),
    "softplus": ("Softplus", {}),
    "softsign": ("Softsign", {}),
    "hardswish": ("HardSwish", {}),
    "hardsigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
    "softshrink": ("Shrink", {"bias": 0.5}),
    "hardshrink": ("Shrink", {}),
    "identity": ("Identity", {}),
    "flatten": ("Flatten", {}),
}
_UNEVEN = {"elu", "selu", "celu", "gelu", "mish", "softplus", "logsigmoid", "sde"}
"""The layers that need a multiple of LANES rows."""
_CACHED_NUMBERS = 2**16
_FEWEST_ROWS = 64
"""A CPU is fastest where a call's widest layer stays in its cache, if that leaves enough rows."""


class OnnxEngine:
    def __init__(self, file: NetworkFile, widest: int) -> None:
        graph = _Graph(file)
        self._names = [f"input{index}" for index in range(len(file.description.inputs))]
        self._results = graph.results
        self._lanes = LANES if graph.ops & _UNEVEN else 1
        self._rows_a_call = max(_CACHED_NUMBERS // widest // LANES * LANES, _FEWEST_ROWS)
        self._session = open_session(graph.model)

    def forward(self, inputs: list[Floats], memory: Floats | None) -> Forward:
        feed = dict(zip(self._names, inputs, strict=True))
        if memory is not None:
            feed["memory"] = memory
        results = self._evaluate(feed, len(inputs[0]))
        return Forward(results[0], None, None if memory is None else results[1])

    def _evaluate(self, feed: dict[str, Floats], rows: int) -> list[Floats]:
        if not rows % self._lanes:
            return self._run(feed, rows)
        filled = np.minimum(np.arange(rows + -rows % LANES), rows - 1)
        results = self._run({name: array[filled] for name, array in feed.items()}, rows)
        return [result[:rows] for result in results]

    def _run(self, feed: dict[str, Floats], rows: int) -> list[Floats]:
        run = self._session.run
        step = self._rows_a_call
        if rows <= step:
            return run(self._results, feed, RUN_OPTIONS)
        chunks = (slice(start, start + step) for start in range(0, rows, step))
        feeds = ({name: array[own] for name, array in feed.items()} for own in chunks)
        calls = [run(self._results, each, RUN_OPTIONS) for each in feeds]
        return [np.concatenate(parts) for parts in zip(*calls, strict=True)]


class _Graph:
    def __init__(self, file: NetworkFile) -> None:
        self._tensors = file.tensors
        self._nodes: list[bytes] = []
        self._constants: list[bytes] = []
        self._memory: list[str] = []
        self._memory_used = 0
        self.ops: set[str] = set()
        network = file.description
        shapes = {f"input{index}": given.shape for index, given in enumerate(network.inputs)}
        parts = []
        for name, given in zip(shapes, network.inputs, strict=True):
            part = self._layers(given.layers, name)
            parts.append(part if len(given.shape) == 1 else self._node("Flatten", part))
        joined = self._node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
        self.results = [self._node("Identity", self._layers(network.layers, joined))]
        if network.memory:
            shapes["memory"] = (network.memory,)
            self.results.append(self._node("Concat", *self._memory, axis=1))
        self.model = onnx_writer.model(self._nodes, self._constants, shapes, self.results)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(self._nodes)}"
        self._nodes.append(onnx_writer.node(operator, inputs, name, **attributes))
        return name

    def _constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(onnx_writer.tensor(name, np.asarray(value, dtype)))
        return name

    def _tensor(self, layer: Layer, role: str) -> str:
        return self._constant(self._tensors[f"{layer.name}.{role}"])

    def _columns(self, x: str, start: int, size: int) -> str:
        bounds = ([start], [start + size], [1])
        return self._node("Slice", x, *(self._constant(bound, np.int64) for bound in bounds))

    def _layers(self, layers: tuple[Layer, ...], x: str) -> str:
        for layer in layers:
            self.ops.add(layer.op)
            x = self._layer(layer, x)
        return x

    def _layer(self, layer: Layer, x: str) -> str:
        node = self._node
        constant = self._constant
        match layer.op:
            case "linear":
                return self._linear(layer, x)
            case "conv":
                weight = self._tensor(layer, "weight")
                bias = self._tensor(layer, "bias")
                return node("Conv", x, weight, bias, strides=[layer.stride] * 2)
            case "lstm":
                return self._lstm(layer, x)
            case "sde":
                squares = node("Mul", x, x), self._tensor(layer, "variance")
                variance = node("Add", node("Gemm", *squares, transB=1), constant(1e-6))
                log_std = node("Mul", node("Log", variance), constant(0.5))
                return node("Concat", self._linear(layer, x), log_std, axis=1)
            case "atoms":
                shape = constant([0, -1, self._tensors[f"{layer.name}.values"].size], np.int64)
                chances = node("Softmax", node("Reshape", x, shape))
                weighted = node("Mul", chances, self._tensor(layer, "values"))
                return node("ReduceSum", weighted, constant([2], np.int64), keepdims=0)
            case "clip":
                floored = node("Max", x, self._tensor(layer, "low"))
                return node("Min", floored, self._tensor(layer, "high"))
            case "prelu":
                return node("PRelu", x, self._tensor(layer, "slope"))
            case "silu":
                return node("Mul", x, node("Sigmoid", x))
            case "relu6":
                return node("Clip", x, constant(0), constant(6))
            case "hardtanh":
                return node("Clip", x, constant(-1), constant(1))
            case "logsigmoid":
                return node("Neg", node("Softplus", node("Neg", x)))
            case "tanhshrink":
                return node("Sub", x, node("Tanh", x))
        operator, attributes = _OPERATORS[layer.op]
        return node(operator, x, **attributes)

    def _linear(self, layer: Layer, x: str) -> str:
        weight = self._tensor(layer, "weight")
        bias = self._tensor(layer, "bias")
        return self._node("Gemm", x, weight, bias, transB=1)

    def _lstm(self, layer: Layer, x: str) -> str:
        node = self._node
        size = len(self._tensors[f"{layer.name}.bias"]) // 4
        hidden, cell = (self._columns("memory", self._memory_used + n * size, size) for n in (0, 1))
        self._memory_used += 2 * size
        gates = self._linear(layer, node("Concat", x, hidden, axis=1))
        enter, forget, new, leave = (self._columns(gates, n * size, size) for n in range(4))
        kept = node("Mul", node("Sigmoid", forget), cell)
        cell = node("Add", kept, node("Mul", node("Sigmoid", enter), node("Tanh", new)))
        hidden = node("Mul", node("Sigmoid", leave), node("Tanh", cell))
        self._memory += [hidden, cell]
        return hidden
