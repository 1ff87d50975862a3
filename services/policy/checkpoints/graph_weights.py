"""An ONNX file as a small model and its large weights, which are then in memory only once.

The libraries copy a model's weights as they parse it, infer its shapes and load it. So this walks
the file's protobuf fields down to those weights, and leaves every other field to the library.
"""

import io
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import onnx

from scrimmage.shared.networks.description import Tensors

CUT_OFF = "it starts as an ONNX model does, and is not a whole one"
_LARGE_BYTES = 2**18
_MAX_FIELDS = 500_000
_DTYPES: dict[int, str] = {
    onnx.TensorProto.FLOAT: "<f4", onnx.TensorProto.DOUBLE: "<f8",
    onnx.TensorProto.FLOAT16: "<f2", onnx.TensorProto.INT8: "i1", onnx.TensorProto.UINT8: "u1",
}  # fmt: skip
_VARINT = 0
_SIZED = 2
_FIXED_BYTES = {1: 8, 5: 4}
_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER << 3 | _SIZED
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER << 3 | _SIZED
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER << 3 | _SIZED


class _Field(NamedTuple):
    tag: int
    whole: range
    """Its place in the file."""
    value: range


def split_weights(file: BinaryIO) -> tuple[onnx.ModelProto, Tensors]:
    """An ONNX model that takes its large weights as inputs, and those weights.

    Raises ValueError or protobuf's DecodeError.
    """
    model = onnx.ModelProto()
    weights = {}
    ports = []
    for outer in _fields(file, range(file.seek(0, io.SEEK_END))):
        if outer.tag != _GRAPH:
            model.MergeFromString(_read(file, outer.whole))
            continue
        for field in _fields(file, outer.value):
            if field.tag == _INITIALIZER and len(field.value) > _LARGE_BYTES:
                tensor, raw = _tensor(file, field)
                if raw and tensor.data_type in _DTYPES and not tensor.data_location:
                    numbers = np.frombuffer(_read(file, raw), _DTYPES[tensor.data_type])
                    weights[tensor.name] = numbers.reshape(tuple(tensor.dims))
                    ports.append((tensor.name, tensor.data_type, weights[tensor.name].shape))
                    continue
            model.graph.MergeFromString(_read(file, field.whole))
    listed = {port.name for port in model.graph.input}  # Old exporters list every weight there.
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(*port) for port in ports if port[0] not in listed
    )
    return model, weights


def _tensor(file: BinaryIO, initializer: _Field) -> tuple[onnx.TensorProto, range | None]:
    """The tensor without its raw data, and where that lies."""
    tensor = onnx.TensorProto()
    raw = None
    for field in _fields(file, initializer.value):
        if field.tag == _RAW_DATA:
            raw = field.value
        else:
            tensor.MergeFromString(_read(file, field.whole))
    return tensor, raw


def _fields(file: BinaryIO, message: range) -> Iterator[_Field]:
    start = message.start
    for _ in range(_MAX_FIELDS):
        if start == message.stop:
            return
        file.seek(start)
        if (kind := (tag := _varint(file)) & 7) in (_VARINT, _SIZED):
            size = _varint(file) * (kind == _SIZED)
        else:
            size = _FIXED_BYTES.get(kind, message.stop)
        if (stop := file.tell() + size) > message.stop:
            raise ValueError(CUT_OFF)
        yield _Field(tag, range(start, stop), range(stop - size, stop))
        start = stop
    raise ValueError(f"an ONNX message has over {_MAX_FIELDS:,} fields")


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(file.read(1))
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return value


def _read(file: BinaryIO, place: range) -> bytes:
    file.seek(place.start)
    return file.read(len(place))
