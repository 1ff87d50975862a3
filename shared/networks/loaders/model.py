"""Calls a loader and the model that it returns, in this process. This is where users' code runs."""

import importlib
import inspect
import math
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from json import loads
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.engine import Floats, Forward
from scrimmage.shared.networks.loaders.checkpoint import RawCheckpoint
from scrimmage.shared.networks.loaders.installed import InstalledLoader
from scrimmage.shared.runtime import sources

TRACEBACK_CHARACTERS = 3000


@dataclass
class ModelCall:
    """One batch for a model, and what its outputs must be."""

    observations: NDArray[Any]
    """`[rows, size]`, flat as they travel."""
    observation_space: str
    """`Space.text`"""
    widths: list[int]
    """How many outputs a row may have."""
    misfit: str
    """What to tell the user if it has another number."""
    is_gaussian: bool
    memory: Floats | None = None


class LoadedModel:
    """What a loader returned. A module gets float32 tensors, and a function gets numpy arrays."""

    waits = False
    """Whether a call waits for another process."""

    def __init__(
        self,
        load: Callable[..., Any],
        name: str,
        checkpoint: RawCheckpoint,
        device: str = "cpu",
        scratch: str | None = None,
    ) -> None:
        """`name` is the loader's, for errors. The checkpoint is written below `scratch`."""
        self._name = name
        self._device = device
        # The file stays as long as the model does, since a model may read it lazily.
        self._folder = TemporaryDirectory(prefix="scrimmage-", dir=scratch)
        path = checkpoint.write(Path(self._folder.name))
        failure = f"The loader {name} raised an error on this checkpoint"
        if checkpoint.is_folder:
            failure += ", which is a whole folder (`scrimmage rank` plays each file of a folder)"
        with _explaining(failure, copies=self._folder.name):
            takes_device = "device" in inspect.signature(load).parameters
            self._model = load(str(path), device=device) if takes_device else load(str(path))
            torch = sys.modules.get("torch")
            self._torch = torch if torch and isinstance(self._model, torch.nn.Module) else None
            if self._torch:
                self._model = self._model.to(device).eval()
            self._first_state = getattr(self._model, "initial_state", None)
            self._first_parts = [_array(part) for part in _parts(self._first_state)]
        if not callable(self._model):
            raise _failure(
                f"The loader {name} returned a {type(self._model).__name__}. It must return a "
                "torch module, or a function of a batch of observations."
            )
        if any(part.ndim < 2 or part.shape[_batch_axis(part)] != 1 for part in self._first_parts):
            raise _failure(
                f"The initial_state of the model of {name} must be for a batch of one: each part "
                "is [1, ...], or [layers, 1, size] as in torch's recurrent layers."
            )
        numbers = sum(part.size for part in self._first_parts)
        self.memory = numbers + 1 if numbers else 0
        """The numbers that a seat carries: whether its episode has begun, and then its state."""
        self.nbytes = checkpoint.unpacked_bytes
        if self._torch:
            tensors = [*self._model.parameters(), *self._model.buffers()]
            self.nbytes = max(self.nbytes, sum(tensor.nbytes for tensor in tensors))

    def forward(self, call: ModelCall) -> Forward:
        rows = len(call.observations)
        arguments = [_space(call.observation_space).unpack(call.observations)]
        if call.memory is not None:
            arguments.append(self._state(call.memory))
        with _explaining(f"The model of {self._name} raised an error on a batch of {rows:,}"):
            if self._torch:
                with self._torch.no_grad():
                    result = self._model(*map(self._tensors, arguments))
            else:
                result = self._model(*arguments)
        try:
            return self._read(result, call)
        except (TypeError, ValueError) as error:
            stack = _definition(self._model)
            message = f"The model of {self._name} got a batch of {rows:,}, and {error}{stack}"
            raise _failure(message) from None

    def _tensors(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._tensors(part) for key, part in value.items()}
        if isinstance(value, tuple):
            return tuple(map(self._tensors, value))
        if isinstance(value, list):  # Text stays a list of strings.
            return value
        assert self._torch
        return self._torch.from_numpy(value).to(self._device).float()

    def _state(self, memory: Floats) -> Any:
        """The model's state for rows `[rows, memory]`, which are zero at an episode's start."""
        parts = []
        start = 1
        for first in self._first_parts:
            axis = _batch_axis(first)
            kept = memory[:, start : start + first.size]
            flat = np.where(memory[:, :1] > 0, kept, first.reshape(1, -1))
            shaped = flat.reshape(len(memory), *first.swapaxes(0, axis).shape[1:])
            parts.append(np.ascontiguousarray(shaped.swapaxes(0, axis), np.float32))
            start += first.size
        return tuple(parts) if isinstance(self._first_state, tuple | list) else parts[0]

    def _next_memory(self, state: Any, rows: int) -> Floats:
        parts = [_array(part) for part in _parts(state)]
        expected = [_with_rows(first, rows) for first in self._first_parts]
        shapes = [part.shape for part in parts]
        if shapes != expected:
            raise ValueError(f"returned a next state of shapes {shapes}, and not {expected}.")
        columns = [np.ones((rows, 1))]
        for part, first in zip(parts, self._first_parts, strict=True):
            columns.append(part.swapaxes(0, _batch_axis(first)).reshape(rows, -1))
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def _read(self, result: Any, call: ModelCall) -> Forward:
        """Raises ValueError or TypeError, with words that go on from "got a batch of N, and"."""
        rows = len(call.observations)
        # Keras gives a model's two heads as a list. No part of a MultiDiscrete has one choice.
        is_pair = isinstance(result, list) and [_shape(part) for part in result[1:]] == [(rows, 1)]
        items = list(result) if is_pair or (isinstance(result, tuple) and result) else [result]
        memory = None
        if self.memory:
            if len(items) < 2:
                raise ValueError("returned no next state, although it has an initial_state.")
            memory = self._next_memory(items.pop(), rows)
        outputs = _outputs(items[0], call.is_gaussian)
        shape = outputs.shape
        if shape[:1] != (rows,) or math.prod(shape[1:]) not in call.widths:
            raise ValueError(f"returned shape {shape}. {call.misfit}")
        if np.isnan(outputs).any():
            raise ValueError("returned NaN. Its weights may have diverged in training.")
        value = None
        if len(items) > 1 and _shape(items[1]) in ((rows,), (rows, 1)):
            value = _array(items[1]).reshape(rows).astype(np.float32)
        return Forward(outputs.reshape(rows, -1), value, memory)


def import_loader(loader: InstalledLoader) -> Callable[..., Any]:
    """Run the loader's file, and return its function."""
    sources.locate([loader.source])
    if sources.digest([loader.source]) != loader.digest:
        message = (
            f"The code of the loader {loader.name} has changed since it was installed. Install it "
            "again, by restarting the command or the workers."
        )
        raise ScrimmageError("bad_loader", message)
    with _explaining(f"The loader {loader.name} cannot be imported", "bad_loader"):
        module = sources.load(loader.source)
    function = getattr(module, loader.function, None)
    if not callable(function):
        raise ScrimmageError("bad_loader", f"{loader.source} has no function {loader.function}.")
    return function


def _outputs(head: Any, is_gaussian: bool) -> NDArray[Any]:
    """The numbers in an array, a torch distribution, or a list with one for each action's part."""
    if isinstance(head, list | tuple) and head and np.ndim(_outputs(head[0], False)) == 2:
        return np.concatenate([_outputs(part, is_gaussian) for part in head], axis=1)
    torch = sys.modules.get("torch")
    if torch and isinstance(head, torch.distributions.Independent):
        head = head.base_dist
    if torch and isinstance(head, torch.distributions.Normal):
        head = torch.cat([head.loc, head.scale.log()], -1) if is_gaussian else head.loc
    if torch and isinstance(head, torch.distributions.Categorical | torch.distributions.Bernoulli):
        head = head.logits
    array = np.empty(0, object) if isinstance(head, Mapping) else _array(head)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"returned a {type(head).__name__}, and not logits, values or actions.")
    return array


def _array(value: Any) -> NDArray[Any]:
    """A torch tensor, a JAX array or a list, as numpy."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(getattr(value, "shape", ()))


def _parts(state: Any) -> list[Any]:
    if state is None:
        return []
    return list(state) if isinstance(state, tuple | list) else [state]


def _batch_axis(first: NDArray[Any]) -> int:
    """torch's recurrent layers keep `[layers, rows, size]`. Other state has its rows first."""
    return int(first.ndim == 3 and first.shape[1] == 1)


def _with_rows(first: NDArray[Any], rows: int) -> tuple[int, ...]:
    shape = list(first.shape)
    shape[_batch_axis(first)] = rows
    return tuple(shape)


def _definition(model: Any) -> str:
    """Where the model's code is, as a traceback shows it. It has returned, so there is no stack."""
    code = getattr(getattr(model, "forward", model), "__code__", None)
    if code is None:
        return ""
    frame = traceback.FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)
    return "\n" + traceback.format_list([frame])[0].rstrip()


@lru_cache(maxsize=64)
def _space(text: str) -> Space:
    return Space.from_json(loads(text))


@contextmanager
def _explaining(what: str, code: str = "loader_failed", copies: str = "") -> Iterator[None]:
    """Turn an exception in the user's code into an error with its traceback, without our frames.

    The folder `copies` is left out of paths. Its name is random, so the same fault would otherwise
    read differently for each checkpoint of a folder.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        ours = (
            __file__,
            sources.__file__,
            "<frozen importlib",
            str(importlib.__file__),
            str(inspect.getfile(contextmanager)),
        )
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        text = "".join(report.format()).strip()
        if copies:
            text = text.replace(f"{copies}/", "")
        if len(text) > TRACEBACK_CHARACTERS:
            half = TRACEBACK_CHARACTERS // 2
            text = f"{text[:half]}\n...\n{text[-half:]}"
        raise ScrimmageError(code, f"{what}:\n{text}", 422) from error


def _failure(message: str) -> ScrimmageError:
    return ScrimmageError("loader_failed", message, 422)
