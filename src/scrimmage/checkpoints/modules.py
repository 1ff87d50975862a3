"""Converts live models in their owner's process, where their code may run. Imports torch."""

import io
from collections.abc import Mapping
from typing import Any, get_args

import safetensors.numpy
import torch
from torch import Tensor, nn

from scrimmage.checkpoints.tracing import export
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.networks import Activation

Converted = tuple[bytes, bytes | None, dict[str, Any]]
"""The checkpoint, its statistics, and the options that it needs."""

_ACTIVATIONS = {name.replace("_", ""): name for name in get_args(Activation)}


def convert(
    model: Any,
    example: Any,
    state: Any,
    wrappers_given: bool = False,
    ignore_wrappers: bool = False,
) -> Converted:
    if hasattr(model, "get_vec_normalize_env") or hasattr(model, "obs_to_tensor"):
        from scrimmage.checkpoints.sb3_models import convert_sb3

        return convert_sb3(model, wrappers_given, ignore_wrappers)
    if isinstance(model, Mapping) and all(isinstance(t, Tensor) for t in model.values()):
        buffer = io.BytesIO()
        torch.save(dict(model), buffer)
        return buffer.getvalue(), None, {}
    if not isinstance(model, nn.Module):
        raise ScrimmageError(
            "cannot_convert",
            f"Cannot upload a {type(model).__name__}. Give a path, a Stable-Baselines3 model, a "
            "state_dict or a torch.nn.Module.",
        )
    if state is None and (activation := _plain_activation(model)):
        tensors = {name: t.detach().cpu().float().numpy() for name, t in model.state_dict().items()}
        return safetensors.numpy.save(tensors), None, {"activation": activation}
    return export(model, example, state), None, {}


def _plain_activation(module: nn.Module) -> str | None:
    """The activation, if `module` is linear layers with one stock activation between them."""
    layers = list(module) if type(module) is nn.Sequential else []
    kinds = {type(layer) for layer in layers[1::2]} or {nn.Identity}
    if len(layers) % 2 == 0 or len(kinds) > 1 or any(type(x) is not nn.Linear for x in layers[::2]):
        return None
    kind = kinds.pop()
    numbered = all(name.partition(".")[0].isdecimal() for name in module.state_dict())
    name = _ACTIVATIONS.get(kind.__name__.lower())
    if not (name and numbered and kind.__module__.startswith("torch.nn.")):
        return None
    probe = torch.linspace(-8, 8, 33)
    stock = all(torch.equal(layer(probe.clone()), kind()(probe)) for layer in layers[1::2])
    return name if stock else None
