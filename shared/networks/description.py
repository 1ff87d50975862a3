"""A network's file: safetensors, with its description as metadata."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import Record, SpaceField
from scrimmage.shared.contracts.environments.wrappers import Wrap
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.networks import (
    Activation,
    Description,
    Input,
    Layer,
    Output,
    Squash,
)
from scrimmage.shared.networks import tensor_files
from scrimmage.shared.runtime.settings import MB, settings

FORMAT = 1
METADATA_KEY = "scrimmage"
Tensors = dict[str, NDArray[Any]]


class Origin(Record):
    """Where a network came from. It affects neither the actions nor the id."""

    algorithm: str = Field(default="MLP", max_length=100)
    step: int | None = Field(default=None, ge=0, lt=2**63)
    env: str | None = Field(default=None, max_length=200)
    loader: str = Field(default="", max_length=300)
    """What its loader was called, if it has one."""
    suffix: str = Field(default="", pattern=r"^(\.\w{1,21}){0,2}$")
    """That of the file which its loader opens."""
    wrap: Wrap = None
    shared_statistics: bool = False
    observation_space: SpaceField | None = None
    notes: tuple[str, ...] = Field(default=(), max_length=20)


class Weights:
    """Collects a network's tensors while its layers are described."""

    def __init__(self) -> None:
        self.tensors: Tensors = {}
        self._layers = 0
        self._bytes = 0

    def layer(self, op: Any, stride: int = 1, **tensors: ArrayLike) -> Layer:
        name = f"layer{self._layers}"
        self._layers += 1
        for role, tensor in tensors.items():
            self._bytes += 4 * np.size(tensor)
            check_network_size(self._bytes)
            with np.errstate(over="ignore"):
                self.tensors[f"{name}.{role}"] = np.ascontiguousarray(tensor, np.float32)
        return Layer(op=op, name=name, stride=stride)

    def linear(self, weight: ArrayLike, bias: ArrayLike | None = None) -> Layer:
        bias = np.zeros(np.shape(weight)[:1]) if bias is None else bias
        return self.layer("linear", weight=weight, bias=bias)

    def gaussian(self, weight: ArrayLike, bias: ArrayLike, log_std: ArrayLike) -> Layer:
        """A linear layer that gives the means, then a fixed `log_std` for each."""
        return self.linear(
            np.concatenate([weight, np.zeros_like(weight)]),
            np.concatenate([bias, np.broadcast_to(np.ravel(log_std), np.shape(bias))]),
        )


@dataclass(frozen=True)
class NetworkFile:
    description: Description
    tensors: Tensors
    origin: Origin = field(default_factory=Origin)

    @property
    def id(self) -> str:
        # Without defaults, so that a field added later changes no id.
        described = self.description.model_dump(mode="json", exclude_defaults=True)
        digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
        for name, tensor in sorted(self.tensors.items()):
            digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
            digest.update(np.ascontiguousarray(tensor).data)
        return digest.hexdigest()[:32]

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(*self._contents())

    def save(self, path: Path) -> None:
        """Write it to a file. Unlike `to_bytes`, this makes no copy of its tensors."""
        tensors, metadata = self._contents()
        try:
            safetensors.numpy.save_file(tensors, path, metadata)
        except safetensors.SafetensorError as error:
            # The library gives the system's error, such as a full disk, only as text.
            if found := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
            raise

    def _contents(self) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
        header = {
            "format": FORMAT,
            "network": self.description.model_dump(mode="json", exclude_defaults=True),
            "origin": self.origin.model_dump(mode="json", exclude_defaults=True),
        }
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        return tensors, {METADATA_KEY: json.dumps(header)}

    @staticmethod
    def from_bytes(data: bytes) -> "NetworkFile":
        """Its tensors are read-only views of `data`."""
        header = json.loads(tensor_files.read_metadata(data)[METADATA_KEY])
        if header["format"] > FORMAT:
            message = (
                f"This policy file has format {header['format']}; this version of Scrimmage reads "
                f"up to {FORMAT}. Upgrade it."
            )
            raise ScrimmageError("newer_format", message, 422)
        description = Description.model_validate(header["network"])
        origin = Origin.model_validate(header.get("origin", {}))
        tensors = {
            name: np.frombuffer(view, tensor_files.DTYPES[kind]).reshape(shape)
            for name, kind, shape, view in tensor_files.read_tensors(data)
        }
        return NetworkFile(description, tensors, origin)


def check_network_size(size: int) -> None:
    if size > (limit := settings().max_network_bytes):
        message = (
            f"The network needs {size / MB:,.1f} MB, past the limit of {limit / MB:,.1f} MB. "
            "Raise SCRIMMAGE_MAX_NETWORK_BYTES where the policy service runs."
        )
        raise ScrimmageError("too_large", message, 413)


def write_mlp(
    layers: Sequence[tuple[ArrayLike, ArrayLike]],
    activation: Activation = "tanh",
    *,
    output: Output = "auto",
    log_std: ArrayLike | None = None,
    squash: Squash = "clip",
    max_action: float | None = None,
    action_space: Space | None = None,
    algorithm: str = "MLP",
    step: int | None = None,
    wrap: str | None = None,
) -> bytes:
    """A policy file for `(weight [outputs, inputs], bias [outputs])` pairs.

    `activation` comes between the layers. The last gives logits, or a Box's actions: with
    `log_std`, the means of a Gaussian. With `max_action`, a tanh times that number follows the
    last layer. Observations are flattened, with discrete parts one-hot. `wrap` names the wrappers
    of training, in which the policy then plays by default.
    """
    weights = Weights()
    described = []
    for weight, bias in layers[:-1]:
        described += [weights.linear(weight, bias), Layer(op=activation)]
    weight, bias = layers[-1]
    if max_action is not None:
        described += [weights.linear(weight, bias), Layer(op="tanh")]
        size = np.shape(weight)[0]
        weight = max_action * np.eye(size)
        bias = np.zeros(size)
    last = (
        weights.linear(weight, bias) if log_std is None else weights.gaussian(weight, bias, log_std)
    )
    description = Description(
        inputs=(Input(shape=np.shape(layers[0][0])[1:]),),
        layers=(*described, last),
        output=output if log_std is None else "gaussian",
        outputs=len(weights.tensors[f"{last.name}.bias"]),
        squash=squash,
        action_space=action_space,
        wrap=wrap,
    )
    origin = Origin(algorithm=algorithm, step=step)
    return NetworkFile(description, weights.tensors, origin).to_bytes()
