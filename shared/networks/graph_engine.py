"""Runs a user's ONNX graph as it is. The names of its inputs and outputs say what they are."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.networks import Output
from scrimmage.shared.networks.engine import Floats, Forward
from scrimmage.shared.networks.onnx_sessions import LANES, open_session

_DTYPES = {
    "float": "f4", "double": "f8", "float16": "f2", "bool": "?", "uint8": "u1", "int8": "i1",
    "int16": "i2", "int32": "i4", "int64": "i8",
}  # fmt: skip
_OUTPUT_NAMES: dict[str, Output] = {
    "logits": "logits", "action_logits": "logits", "probabilities": "probabilities",
    "probs": "probabilities", "q_values": "values", "mean": "actions", "actions": "actions",
    "action": "actions",
}  # fmt: skip
_CRITIC_NAMES = ("value", "values")


class Port(NamedTuple):
    """An input of the graph."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """The shape of one row."""
    batch_axis: int | None
    batch: int | None
    """How many rows it takes, if that is fixed."""
    next_name: str | None
    """For recurrent state, the output that holds its next value."""


class GraphEngine:
    def __init__(self, model: bytes, weights: dict[str, NDArray[Any]] | None = None) -> None:
        """`weights` are the values of those inputs that never change."""
        self._weights = weights or {}
        try:
            self._session = open_session(model)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise _failure("cannot be loaded", error) from None
        names = [output.name for output in self._session.get_outputs()]
        inputs = [given for given in self._session.get_inputs() if given.name not in self._weights]
        ports = [_port(given, names) for given in inputs]
        self.inputs = [port for port in ports if port.next_name is None]
        self._states = [port for port in ports if port.next_name is not None]
        self._next_names = [port.next_name for port in self._states]
        self.memory = sum(math.prod(port.shape) for port in self._states)
        self._batch = next((port.batch for port in ports if port.batch), None)
        # For images, padding a batch with more rows would cost too much.
        self._lanes = 1 if any(math.prod(port.shape) > 4096 for port in self.inputs) else LANES
        names = [name for name in names if name not in self._next_names]
        if not names or not self.inputs:
            raise _failure("has no observation input, or no output besides its state")
        self.results, self.output = _results(names)
        critics = [name for name in _CRITIC_NAMES if name in names and name not in self.results]
        self._fetched = self.results + self._next_names + critics[:1]
        self._has_critic = bool(critics)

    def forward(self, inputs: list[Floats], memory: Floats | None) -> Forward:
        """The outputs keep the graph's own dtype."""
        arrays = list(inputs)
        rows = len(inputs[0])
        if memory is not None:
            stops = np.cumsum([math.prod(port.shape) for port in self._states])
            arrays += np.split(memory, stops[:-1], axis=1)
        step = self._batch or rows + -rows % self._lanes
        # A batch is filled up with copies of the last row.
        takes = [np.minimum(np.arange(at, at + step), rows - 1) for at in range(0, rows, step)]
        parts = [self._run([a if step == rows else a[take] for a in arrays]) for take in takes]
        outputs, value, next_memory = (
            None if pieces[0] is None else np.concatenate(pieces)[:rows]
            for pieces in zip(*parts, strict=True)
        )
        assert outputs is not None
        return Forward(outputs, value, next_memory)

    def _run(self, arrays: list[Floats]) -> Forward:
        rows = len(arrays[0])
        feed = dict(self._weights)
        for port, array in zip(self.inputs + self._states, arrays, strict=True):
            shaped = array.reshape(rows, *port.shape)
            moved = shaped[0] if port.batch_axis is None else shaped.swapaxes(0, port.batch_axis)
            feed[port.name] = np.asarray(moved, port.dtype, order="C")
        try:
            return self._read(self._session.run(self._fetched, feed), rows)
        except Exception as error:
            raise _failure(f"fails on a batch of {rows}", error) from None

    def _read(self, fetched: list[NDArray[Any]], rows: int) -> Forward:
        outputs = fetched[0].reshape(rows, -1)
        if len(self.results) == 2:
            log_std = np.broadcast_to(fetched[1].reshape(-1, outputs.shape[1]), outputs.shape)
            outputs = np.concatenate([outputs, log_std], axis=1)
        states = [
            state.swapaxes(0, port.batch_axis or 0).reshape(rows, math.prod(port.shape))
            for port, state in zip(self._states, fetched[len(self.results) :], strict=False)
        ]
        memory = np.concatenate(states, axis=1, dtype=np.float32) if states else None
        value = None
        if self._has_critic and np.size(fetched[-1]) == rows:
            value = np.asarray(fetched[-1], np.float32).reshape(rows)
        return Forward(outputs, value, memory)


def _port(given: Any, outputs: list[str]) -> Port:
    name = given.name
    dims = list(given.shape)
    kind = given.type.removeprefix("tensor(").removesuffix(")")
    if kind not in _DTYPES:
        raise _failure(f"has an input {name!r} of type {given.type}, where numbers are needed")
    candidates = (f"next_{name}", f"{name.removesuffix('_in')}_out", name.replace("_in_", "_out_"))
    next_name = next((c for c in candidates if c in outputs and c != name), None)
    free = [axis for axis, size in enumerate(dims) if not isinstance(size, int)]
    axis: int | None = 0
    if next_name and len(dims) == 3 and (free == [1] or (not free and dims[1] == 1)):
        axis = 1  # As in torch's recurrent layers: [layers, rows, size].
    elif free not in ([], [0]):
        raise _failure(f"has an input {name!r} of shape {dims}, where only the batch may vary")
    elif not free and len(dims) <= 1 and dims != [1]:
        axis = None
    batch = 1 if axis is None else dims.pop(axis)
    return Port(
        name, np.dtype(_DTYPES[kind]), tuple(dims), axis, None if free else batch, next_name
    )


def _results(names: list[str]) -> tuple[list[str], Output]:
    """The outputs from which actions are made, and what they are."""
    if "mean" in names and "log_std" in names:
        return ["mean", "log_std"], "gaussian"
    known = next((name for name in _OUTPUT_NAMES if name in names), None)
    first = min(names, key=lambda name: name in _CRITIC_NAMES)
    return ([known], _OUTPUT_NAMES[known]) if known else ([first], "auto")


def _failure(problem: str, cause: Exception | None = None) -> ScrimmageError:
    detail = f": {' '.join(str(cause).split()):.400}" if cause else ""
    message = f"This ONNX model {problem}{detail}. See docs/checkpoints.md for the conventions."
    return ScrimmageError("bad_graph", message, 422)
