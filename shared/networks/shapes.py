"""Follows an observation's shape through a description's layers, checking each tensor."""

import math
from dataclasses import dataclass, field

from scrimmage.shared.contracts.policies.networks import Description, Layer
from scrimmage.shared.networks.description import Tensors

Shape = tuple[int, ...]


@dataclass
class Trace:
    tensors: Tensors
    layers: list[str] = field(default_factory=list)
    """Each layer, as people read it."""
    widest: int = 1
    """The most numbers that one row ever takes."""
    memory: int = 0
    outputs: int = 0

    def follow(self, layers: tuple[Layer, ...], shape: Shape, label: str = "") -> Shape:
        self.widest = max(self.widest, math.prod(shape))
        for layer in layers:
            before = shape
            shape = self._after(layer, shape)
            self.widest = max(self.widest, math.prod(shape))
            sizes = " -> ".join("x".join(map(str, end)) for end in (before, shape))
            sized = layer.op in ("linear", "conv", "lstm", "sde", "atoms")
            self.layers.append(label + (f"{layer.op} {sizes}" if sized else layer.op))
        return shape

    def _after(self, layer: Layer, shape: Shape) -> Shape:
        if layer.op == "flatten":
            return (math.prod(shape),)
        if layer.op == "atoms":
            count = self.tensors[f"{layer.name}.values"].size
            self._expect(layer, values=(count,))
            if len(shape) != 1 or shape[0] % count:
                raise ValueError(f"shape {shape} is not {count} atoms for each action")
            return (shape[0] // count,)
        if layer.op == "prelu":
            self._expect(layer, slope=(1,))
        if layer.op == "clip":
            self._expect(layer, low=shape, high=shape)
        if layer.op not in ("linear", "conv", "lstm", "sde"):
            return shape
        size, _, *window = self.tensors[f"{layer.name}.weight"].shape
        if not size or len(shape) != (3 if layer.op == "conv" else 1):
            raise ValueError(f"a {layer.op} layer of {size} outputs cannot take shape {shape}")
        inputs = shape[0] + (size // 4 if layer.op == "lstm" else 0)
        window = window[:2] if layer.op == "conv" else []
        self._expect(layer, weight=(size, inputs, *window), bias=(size,))
        if layer.op == "sde":
            self._expect(layer, variance=(size, inputs))
            return (2 * size,)
        if layer.op == "lstm":
            self._expect(layer, bias=(size // 4 * 4,))
            self.memory += size // 2
            return (size // 4,)
        sides = [(n - k) // layer.stride + 1 for n, k in zip(shape[1:], window, strict=True)]
        if min(sides + window, default=1) < 1:
            raise ValueError(f"a convolution's window is larger than its input {shape}")
        return (size, *sides)

    def _expect(self, layer: Layer, **shapes: Shape) -> None:
        for role, shape in shapes.items():
            tensor = self.tensors[f"{layer.name}.{role}"]
            if tensor.shape != shape or tensor.dtype.name != "float32":
                raise ValueError(
                    f"the {role} of a {layer.op} layer is {tensor.dtype} {tensor.shape}, where "
                    f"float32 {shape} is needed"
                )


def trace(network: Description, tensors: Tensors) -> Trace:
    """Raises ValueError or KeyError if the layers and the tensors do not agree."""
    found = Trace(tensors)
    joined = 0
    for given in network.inputs:
        label = f"{given.key}: " if given.key else ""
        joined += math.prod(found.follow(given.layers, given.shape, label))
    found.outputs = math.prod(found.follow(network.layers, (joined,)))
    return found
