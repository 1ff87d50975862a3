"""Runs a description's layers, masking and sampling in torch, with one transfer each way."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from scrimmage.shared import rng
from scrimmage.shared.contracts.policies.networks import Layer
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.sampling import (
    ILLEGAL,
    NO_PROBABILITIES,
    NOT_FINITE,
    NOTHING_LEGAL,
    PROBABILITY_SLACK,
    Floats,
    Keys,
    Masks,
    Overrides,
    Sampler,
    failure,
)

log = logging.getLogger(__name__)


def run_kernel(device: torch.device) -> None:
    """Raises RuntimeError if the device cannot compute, though torch may call it available."""
    ones = torch.ones(2, 2, device=device)
    (ones @ ones).tanh().cpu()


@contextmanager
def _exiting_if_spoiled(device: torch.device) -> Iterator[None]:
    """After some faults CUDA fails for good in this process, and would fail every job's requests.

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
        self._samplers: dict[Sampler, _DeviceSampler] = {}

    @torch.inference_mode()
    def act(
        self,
        inputs: list[Floats],
        memory: Floats | None,
        sampler: Sampler,
        masks: Masks,
        rng_keys: Keys,
        overrides: Overrides = None,
    ) -> tuple[NDArray[Any], Floats | None]:
        with _exiting_if_spoiled(self._device):
            return self._act(inputs, memory, sampler, masks, rng_keys, overrides)

    def _act(
        self,
        inputs: list[Floats],
        memory: Floats | None,
        sampler: Sampler,
        masks: Masks,
        rng_keys: Keys,
        overrides: Overrides = None,
    ) -> tuple[NDArray[Any], Floats | None]:
        if sampler not in self._samplers:
            self._samplers[sampler] = _DeviceSampler(sampler, self._device)
        signed = rng_keys.view(np.int64) if rng_keys is not None and sampler.can_sample else None
        sent_keys, sent_memory, *sent, sent_masks = self._send([signed, memory, *inputs, masks])
        outputs, next_memory = self._forward(sent, sent_memory)
        actions, status = self._samplers[sampler](outputs, sent_masks, sent_keys)
        # A float64 holds any float32 and any action exactly.
        overridden = self._samplers[sampler].overrides(
            outputs, sent_masks if overrides is not None else None
        )
        columns = [status[:, None], overridden[:, None], actions, *next_memory]
        results = torch.cat([column.double() for column in columns], 1).cpu().numpy()
        if worst := int(results[:, 0].max()):
            raise failure(worst)
        if overrides is not None:
            overrides[:] = results[:, 1]
        stop = 2 + sampler.space.size
        memory = None if memory is None else results[:, stop:].astype(np.float32)
        return results[:, 2:stop].astype(sampler.space.row_dtype), memory

    def _send(self, arrays: list[NDArray[Any] | None]) -> list[Any]:
        """Copy arrays as one buffer. The widest dtypes come first, so that each stays aligned."""
        raw = [np.ascontiguousarray(a).reshape(-1).view(np.uint8) for a in arrays if a is not None]
        buffer = torch.from_numpy(np.concatenate(raw)).to(self._device)
        pieces = iter(buffer.split([len(piece) for piece in raw]))
        return [
            a if a is None else next(pieces).view(getattr(torch, a.dtype.name)).reshape(a.shape)
            for a in arrays
        ]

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
        hidden, cell = memory[:, :size], memory[:, size : 2 * size]
        enter, forget, new, leave = functional.linear(
            torch.cat([x, hidden], 1), weight, bias
        ).chunk(4, 1)
        cell = forget.sigmoid() * cell + enter.sigmoid() * new.tanh()
        return leave.sigmoid() * cell.tanh(), cell


class _DeviceSampler:
    """What `Sampler` does, from the same keys. It returns each row's status, and raises nothing."""

    def __init__(self, sampler: Sampler, device: torch.device) -> None:
        self._sampler = sampler
        self._low = torch.tensor(sampler.low, device=device)
        self._high = torch.tensor(sampler.high, device=device)
        self._columns = torch.arange(sampler.space.size, device=device)
        choices = sampler.space.choices[:, None]
        places = np.arange(choices.max())
        # Every column's choices, padded to the longest: `[columns, most choices]`.
        self._exists = torch.tensor(places < choices, device=device)
        flags = choices.cumsum(0) - choices + np.minimum(places, choices - 1)
        self._flags = torch.tensor(flags, device=device)

    def __call__(
        self, outputs: Tensor, masks: Tensor | None, rng_keys: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if self._sampler.discrete and self._sampler.output == "actions":
            return self._finished(outputs, masks)
        if self._sampler.discrete:
            actions, status = self._discrete(self._logits(outputs), masks, rng_keys)
            if self._sampler.output == "probabilities":
                outside = ((outputs - 0.5).abs() > 0.5 + PROBABILITY_SLACK).any(1)
                status = status.masked_fill(outside, NO_PROBABILITIES)
            return actions, status
        size = self._sampler.space.size
        actions = outputs[:, :size].double()
        if rng_keys is not None:
            pair = _fold(rng_keys[:, None], self._columns)
            normal = (-2 * _uniform(pair, 0).log()).sqrt() * (2 * math.pi * _uniform(pair, 1)).cos()
            actions = actions + outputs[:, size:].exp() * normal
        status = NOT_FINITE * ~actions.isfinite().all(1)
        if self._sampler.squash == "tanh":
            actions = actions.tanh()
        if self._sampler.rescales:
            actions = self._low + 0.5 * (actions + 1) * (self._high - self._low)
        return actions.clamp(self._low, self._high), status

    def overrides(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        if masks is None or not self._sampler.discrete or self._sampler.output == "actions":
            return outputs.new_zeros(len(outputs))
        scores = self._logits(outputs)[:, self._flags]
        legal = scores.masked_fill(~masks[:, self._flags], -math.inf)
        return (scores.amax(2) > legal.amax(2)).any(1)

    def _finished(self, outputs: Tensor, masks: Tensor | None) -> tuple[Tensor, Tensor]:
        actions = outputs.double()
        fits = (self._low <= actions) & (actions <= self._high) & (actions % 1 == 0)
        if masks is not None:
            # An index past the end would be an assert on the device, so those are left out first.
            places = torch.where(fits, actions - self._low, 0).long()
            fits &= masks.gather(1, places + self._flags[:, 0])
        return actions, torch.where(actions.isfinite().all(1), ILLEGAL * ~fits.all(1), NOT_FINITE)

    def _logits(self, outputs: Tensor) -> Tensor:
        probabilities = self._sampler.output == "probabilities"
        if outputs.shape[1] != self._sampler.space.mask_size:
            off = 1 - outputs if probabilities else torch.zeros_like(outputs)
            outputs = torch.stack([off, outputs], 2).flatten(1)
        return outputs.clamp(min=torch.finfo().tiny).log() if probabilities else outputs

    def _discrete(
        self, logits: Tensor, masks: Tensor | None, rng_keys: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        legal = self._exists[None] if masks is None else self._exists & masks[:, self._flags]
        allowed = logits[:, self._flags].masked_fill(~legal, -math.inf)
        top, chosen = allowed.max(2)
        finite = top.isfinite().all(1) & ~logits.isnan().any(1)
        status = torch.where(legal.any(2).all(1), NOT_FINITE * ~finite, NOTHING_LEGAL)
        if rng_keys is not None:
            totals = (allowed - top[..., None]).exp().cumsum(2)
            drawn = _uniform(rng_keys[:, None], self._columns) * totals[..., -1]
            # A GPU's running sum may round differently at an illegal choice.
            passed = legal & (totals > drawn[..., None])
            chosen = torch.where(passed.any(2), passed.int().argmax(2), chosen)
        return chosen + self._low, status


def _fold(key: Tensor, counter: Tensor | int) -> Tensor:
    """`rng.fold` on int64, which wraps as uint64 does, since torch has no arithmetic for that."""
    gamma, first, second = (
        int(n.astype(np.int64)) for n in (rng.GAMMA, rng.FIRST_MIXER, rng.SECOND_MIXER)
    )
    bits = key + (counter + torch.ones_like(key)) * gamma
    bits = (bits ^ _shifted(bits, 30)) * first
    bits = (bits ^ _shifted(bits, 27)) * second
    return bits ^ _shifted(bits, 31)


def _shifted(bits: Tensor, places: int) -> Tensor:
    return (bits >> places) & ((1 << (64 - places)) - 1)


def _uniform(key: Tensor, counter: Tensor | int) -> Tensor:
    return (_shifted(_fold(key, counter), 12).double() + 0.5) * 2.0**-52
