"""Runs a description's layers in torch, on any device."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scrimmage.shared.contracts.policies.networks import Layer
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.engine import Floats, Forward

log = logging.getLogger(__name__)


def run_kernel(device: torch.device) -> None:
    """Raises RuntimeError if the device cannot compute, though torch may call it available."""
    ones = torch.ones(2, 2, device=device)
    (ones @ ones).tanh().cpu()


@contextmanager
def _exiting_if_spoiled(device: torch.device) -> Iterator[None]:
    """End the worker if a fault has left its CUDA device unusable, which would fail every job.

    Unanswered requests are asked again, of another worker or of this one once it is restarted.
    """
    try:
        yield
    except RuntimeError as fault:
        try:
            run_kernel(device)
        except torch.OutOfMemoryError:
            pass
        except RuntimeError:
            log.critical("%s no longer computes, so this worker exits: %s", device, fault)
            os._exit(os.EX_SOFTWARE)
        raise


class TorchEngine:
    def __init__(self, file: NetworkFile, device: str) -> None:
        # Convolutions on a GPU would otherwise round to TensorFloat-32.
        torch.backends.cudnn.allow_tf32 = False
        self._network = file.description
        self._device = torch.device(device)
        with _exiting_if_spoiled(self._device):
            self._tensors = {k: torch.tensor(t, device=device) for k, t in file.tensors.items()}

    @torch.inference_mode()
    def forward(self, inputs: list[Floats], memory: Floats | None) -> Forward:
        with _exiting_if_spoiled(self._device):
            sent = [self._send(each) for each in inputs]
            outputs, parts = self._forward(sent, None if memory is None else self._send(memory))
            next_memory = torch.cat(parts, 1).cpu().numpy() if parts else None
            return Forward(outputs.cpu().numpy(), None, next_memory)

    def _send(self, array: Floats) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self._device)

    def _forward(self, inputs: list[Tensor], memory: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        next_memory: list[Tensor] = []

        def run(layers: tuple[Layer, ...], x: Tensor) -> Tensor:
            for layer in layers:
                if layer.op == "lstm" and memory is not None:
                    used = sum(part.shape[1] for part in next_memory)
                    x, cell = self._lstm(layer, x, memory[:, used:])
                    next_memory.extend((x, cell))
                else:
                    x = self._layer(layer, x)
            return x.reshape(len(x), -1)

        parts = [
            run(given.layers, x) for given, x in zip(self._network.inputs, inputs, strict=True)
        ]
        return run(self._network.layers, torch.cat(parts, 1)), next_memory

    def _get(self, layer: Layer, *roles: str) -> list[Any]:
        return [self._tensors[f"{layer.name}.{role}"] for role in roles]

    def _layer(self, layer: Layer, x: Tensor) -> Tensor:
        match layer.op:
            case "linear":
                return functional.linear(x, *self._get(layer, "weight", "bias"))
            case "conv":
                weight, bias = self._get(layer, "weight", "bias")
                return functional.conv2d(x, weight, bias, stride=layer.stride)
            case "sde":
                weight, bias, variance = self._get(layer, "weight", "bias", "variance")
                log_std = 0.5 * torch.log(functional.linear(x * x, variance) + 1e-6)
                return torch.cat([functional.linear(x, weight, bias), log_std], 1)
            case "atoms":
                (values,) = self._get(layer, "values")
                return x.unflatten(1, (-1, len(values))).softmax(2) @ values
            case "clip":
                return x.clamp(*self._get(layer, "low", "high"))
            case "prelu":
                return functional.prelu(x, *self._get(layer, "slope"))
            case "flatten":
                return x.flatten(1)
            case "identity":
                return x
        return getattr(functional, layer.op)(x)

    def _lstm(self, layer: Layer, x: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        weight, bias = self._get(layer, "weight", "bias")
        size = len(bias) // 4
        hidden = memory[:, :size]
        cell = memory[:, size : 2 * size]
        enter, forget, new, leave = functional.linear(
            torch.cat([x, hidden], 1), weight, bias
        ).chunk(4, 1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
        return leave.sigmoid() * cell.tanh(), cell
