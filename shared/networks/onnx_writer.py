"""The few ONNX messages that a network needs, as protobuf bytes. Field numbers are onnx.proto's.

The `onnx` package writes the same bytes, as a test holds. But importing it (1.24) takes 0.75 s of
processor time and 15 MB, which every process that plays a network would pay before its first step.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

OPSET = 20
IR_VERSION = 9
_DATA_TYPES = {"float32": 1, "int64": 7}
_FLOAT = 1
_INT = 2
_INTS = 7

Value = int | float | str | bytes
Attribute = int | float | list[int]


def node(operator: str, inputs: Sequence[str], output: str, **attributes: Attribute) -> bytes:
    described = [_attribute(*item) for item in sorted(attributes.items())]
    # Without names, the nodes that onnxruntime 1.20 fuses in an LSTM get the same one.
    return _message({1: inputs, 2: [output], 3: [output], 4: [operator], 5: described})


def tensor(name: str, array: NDArray[Any]) -> bytes:
    data = np.asarray(array, array.dtype.newbyteorder("<")).tobytes()
    return _message({1: array.shape, 2: [_DATA_TYPES[array.dtype.name]], 8: [name], 9: [data]})


def model(
    nodes: Sequence[bytes],
    constants: Sequence[bytes],
    inputs: Mapping[str, Sequence[int]],
    outputs: Sequence[str],
) -> bytes:
    """`inputs` has the shape of a row of each. They and the outputs are float32."""
    taken = [_port(name, ["rows", *shape]) for name, shape in inputs.items()]
    given = [_port(name, []) for name in outputs]
    graph = _message({1: nodes, 2: ["policy"], 5: constants, 11: taken, 12: given})
    return _message({1: [IR_VERSION], 7: [graph], 8: [_message({1: [""], 2: [OPSET]})]})


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, list):
        return _message({1: [name], 8: value, 20: [_INTS]})
    number, kind = (2, _FLOAT) if isinstance(value, float) else (3, _INT)
    return _message({1: [name], number: [value], 20: [kind]})


def _port(name: str, shape: Sequence[int | str]) -> bytes:
    """An empty `shape` is left for onnxruntime to infer."""
    sizes = [_message({2 if isinstance(size, str) else 1: [size]}) for size in shape]
    kind = _message({1: [_DATA_TYPES["float32"]], 2: [_message({1: sizes})] if sizes else []})
    return _message({1: [name], 2: [_message({1: [kind]})]})


def _message(fields: Mapping[int, Sequence[Value]]) -> bytes:
    return b"".join(
        part for number in fields for value in fields[number] for part in _field(number, value)
    )


def _field(number: int, value: Value) -> tuple[bytes, bytes]:
    if isinstance(value, int):
        return _varint(number << 3), _varint(value % 2**64)
    if isinstance(value, float):
        return _varint(number << 3 | 5), struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)), data


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
