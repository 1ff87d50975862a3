"""Joins an ONNX model to the weights that torch's exporter writes beside it."""

from collections.abc import Callable
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from scrimmage.shared.contracts.errors import ScrimmageError


def with_external_data(path: Path, data: bytes, read: Callable[[Path], bytes]) -> bytes:
    """An ONNX model with the weights from the files beside it.

    onnx's own loader refuses links, and the Hugging Face cache is made of links.
    """
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        return data  # It is uploaded anyway, and the server reports the fault.
    files: dict[str, bytes] = {}
    for tensor in filter(uses_external_data, model.graph.initializer):
        place = ExternalDataInfo(tensor)
        name = place.location
        start = place.offset or 0
        if Path(name).name != name or not (path.parent / name).is_file():
            message = (
                f"{path} keeps its weights in {name!r:.200} (external data), and no such file lies "
                "beside it. Put it there, or export with torch.onnx.export(external_data=False)."
            )
            raise ScrimmageError("unreadable_file", message)
        if name not in files:
            files[name] = read(path.parent / name)
        tensor.raw_data = files[name][start : start + place.length if place.length else None]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model.SerializeToString() if files else data
