"""Refuses a state_dict whose tensors show that it is no plain MLP, before any option is asked for.

No option could make such a file play, so asking for one would only waste the user's time.
"""

import re
from collections.abc import Iterator

from scrimmage.services.policy.checkpoints.errors import needs_code
from scrimmage.services.policy.checkpoints.leftovers import is_statistics, is_under, only_trains
from scrimmage.services.policy.checkpoints.tensors import StateDict
from scrimmage.shared.contracts.policies import example_loaders
from scrimmage.shared.contracts.policies.example_loaders import ExampleLoader
from scrimmage.shared.networks.description import Tensors

_QUANTILE_NAMES = re.compile(r"(^|[._])(quantiles?|taus|tau_hats?)([._]|$)", re.IGNORECASE)
_ATOM_NAMES = ("atoms", "support", "supports", "z_atoms")
_USUAL_ATOMS = (51, 101)
_USUAL_QUANTILES = (200, 100, 50)
_MOST_ACTIONS = 18
"""Atari's. These are the sizes that published distributional agents use."""


def refuse_other_layers(saved: StateDict, actor: str | None, prefixes: list[str]) -> None:
    """`actor` is the actor's first linear layer and `prefixes` are its parts, if they are known."""
    tensors = saved.tensors
    actor = actor or _likely_actor(tensors)
    layers: dict[str, str] = {}
    for kind, layer in _other_layers(tensors):
        if not only_trains(layer, actor):
            layers.setdefault(kind, layer)
    if not layers:
        return
    found = [f"{kind} ({layer:.100})" for kind, layer in layers.items()]
    listed = " and ".join([", ".join(found[:-1]), found[-1]] if len(found) > 1 else found)
    is_apart = bool(prefixes) and not any(is_under(layer, prefixes) for layer in layers.values())
    ignore = "If the actor does not use them, pass `ignore_tensors=PREFIX`." if is_apart else ""
    has_atoms = any(name.rpartition(".")[2] in _ATOM_NAMES for name in tensors)
    loader = saved.loader
    if has_atoms or "quantiles" in layers:
        loader = example_loaders.distributional(saved.code, atoms=has_atoms)
    raise needs_code(f"is more than a plain MLP: it has {listed}", loader, ignore)


def distributional_hint(saved: StateDict, outputs: int) -> str:
    """A warning if this many outputs are likely to be quantiles or atoms, which no name shows."""
    if any(name.rpartition(".")[2] == "atoms" for name in saved.tensors):
        return ""
    for count in (*_USUAL_ATOMS, *_USUAL_QUANTILES):
        if outputs % count == 0 and 2 <= outputs // count <= _MOST_ACTIONS:
            loader = example_loaders.distributional(saved.code, atoms=count in _USUAL_ATOMS)
            return (
                f" But if its {outputs} outputs are each action's quantiles (QR-DQN) or atoms "
                f"(C51), no such option helps. {loader.offer()}"
            )
    return ""


def loader_without_linear_layers(saved: StateDict) -> tuple[str, ExampleLoader]:
    """What a file is that has no `weight` matrices, and the loader for it."""
    if any(name.endswith("kernel") for name in saved.tensors) and "safetensors" in saved.code:
        return "holds Flax parameters", example_loaders.FLAX_SAFETENSORS
    names = ", ".join(f"{name:.100}" for name in list(saved.tensors)[:8])
    return f"has no linear layers: its tensors are {names}", saved.loader


def _likely_actor(tensors: Tensors) -> str:
    weights = [name for name in tensors if name.endswith(".weight")]
    return min(weights, key=lambda name: only_trains(name, ""), default="")


def _other_layers(tensors: Tensors) -> Iterator[tuple[str, str]]:
    """The kind and name of each layer that is not linear."""
    for name, tensor in tensors.items():
        layer, _, role = name.rpartition(".")
        has_statistics = f"{layer}.running_var" in tensors
        if role == "num_batches_tracked" or (role == "weight" and has_statistics):
            yield "batch norm", layer
        elif role == "weight" and tensor.ndim > 2:
            yield "a convolution", layer
        elif role == "weight" and tensor.ndim == 1 and not is_statistics(name):
            yield "a PReLU" if tensor.size == 1 else "a layer norm", layer
        elif role.startswith("weight_hh"):
            yield "a recurrent layer", layer
        elif role == "in_proj_weight":
            yield "attention", layer
        elif role in ("weight_mu", "weight_epsilon"):
            yield "a noisy layer", layer
        elif role in _ATOM_NAMES and role != "atoms":  # CleanRL's `atoms` are read.
            yield "C51's atoms", name
        if _QUANTILE_NAMES.search(name):
            yield "quantiles", layer or name
