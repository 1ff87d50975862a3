"""A plain MLP's tensors. The layers are inferred; what tensors cannot say is asked for."""

import re
from itertools import pairwise

import numpy as np

from scrimmage.services.policy.checkpoints.refusals import Refusal, needs_code
from scrimmage.shared.errors import suggest
from scrimmage.shared.network import (
    Description,
    Input,
    Layer,
    NetworkFile,
    Origin,
    Output,
    Tensors,
    Weights,
)
from scrimmage.shared.policies import ReadOptions

_LOG_STD = re.compile(r"log_?(std|sigma)", re.IGNORECASE)
_SCALING = ("action_scale", "action_bias")
_STATISTICS = re.compile(r"(^|[._])(obs|rms|running|norm|normali[sz]er)([._]|$)", re.IGNORECASE)


def read_state_dict(tensors: Tensors, options: ReadOptions) -> NetworkFile:
    names, prefixes = _actor(tensors, options)
    _check_nothing_is_missed(tensors, names, prefixes)
    if options.activation is None and len(names) > 1:
        raise Refusal(
            f"A state_dict does not say which activation lies between its layers "
            f"({_widths(tensors, names)}). Pass --activation: tanh, relu, elu or another.",
            "needs_option",
        )
    pairs = [(tensors[f"{name}.weight"], tensors.get(f"{name}.bias")) for name in names]
    weights = Weights()
    layers = []
    for pair in pairs[:-1]:
        layers += [weights.linear(*pair), Layer(op=options.activation or "identity")]
    weight, bias = pairs[-1]
    log_stds = [t for name, t in tensors.items() if _LOG_STD.search(name.rpartition(".")[2])]
    # CleanRL's DDPG, TD3 and SAC actors keep these buffers to scale a tanh to the bounds.
    scaled = any(name.endswith(_SCALING) and _under(name, prefixes) for name in tensors)
    output: Output = options.head or ("actions" if scaled else "auto")
    notes = []
    if output == "auto" and len(log_stds) == 1 and log_stds[0].size in (1, len(weight)):
        bias = np.zeros(len(weight)) if bias is None else bias
        layers.append(weights.gaussian(weight, bias, log_stds[0]))
        output = "gaussian"
        notes.append("A state_dict holds no observation statistics: it sees raw observations.")
    else:
        layers.append(weights.linear(weight, bias))
    description = Description(
        inputs=(Input(shape=pairs[0][0].shape[1:]),),
        layers=tuple(layers),
        output=output,
        outputs=len(weight) * (2 if output == "gaussian" else 1),
        squash=options.squash or ("tanh" if scaled else "clip" if output == "gaussian" else None),
    )
    return NetworkFile(description, weights.tensors, Origin(notes=tuple(notes)))


def _actor(tensors: Tensors, options: ReadOptions) -> tuple[list[str], list[str]]:
    """The names of the actor's linear layers in order, and the prefixes that chose them."""
    linears = [
        name.removesuffix(".weight")
        for name, tensor in tensors.items()
        if name.endswith(".weight") and tensor.ndim == 2 and not _LOG_STD.search(name)
    ]
    if not linears:
        raise Refusal(
            f"This file has no linear layers: its tensors are {', '.join(list(tensors)[:8])}. "
            "Give the file with the model's state_dict."
        )
    groups: dict[str, list[str]] = {}
    for name in linears:
        groups.setdefault(name.rpartition(".")[0], []).append(name)
    if options.actor is None:
        if len(groups) == 1 and _chain(tensors, linears):
            return linears, [""]
        problem = "A state_dict does not say which of its layers are the actor."
    else:
        prefixes = [prefix.strip().rstrip(".") for prefix in options.actor.split(",")]
        chosen = [[name for name in linears if _under(name, [prefix])] for prefix in prefixes]
        names = [name for part in chosen for name in part]
        if all(chosen) and _chain(tensors, names):
            return names, prefixes
        problem = f"The layers under {options.actor!r} do not form one network."
        problem += "" if all(chosen) else suggest(options.actor, [*groups, *linears])
    offers: dict[str, list[str]] = {}
    for prefix, names in groups.items():
        whole = prefix and _chain(tensors, names)
        offers |= {prefix: names} if whole else {name: [name] for name in names}
    listed = ", ".join(f"{p} ({_widths(tensors, names)})" for p, names in list(offers.items())[:16])
    also = "" if options.activation else " Pass its --activation too."
    raise Refusal(
        f"{problem} Pass --actor with one prefix, or several in order, joined by commas: "
        f"{listed}.{also}",
        "needs_option",
    )


def _check_nothing_is_missed(tensors: Tensors, names: list[str], prefixes: list[str]) -> None:
    used = set(names)
    for name in tensors:
        layer = name.rpartition(".")[0]
        if name.endswith(_SCALING) or _LOG_STD.search(name):
            continue
        if layer in used and name.endswith((".weight", ".bias")):
            continue
        # A checkpoint's own counters, such as its step, lie beside the network.
        counter = not layer and tensors[name].size == 1
        statistics = _STATISTICS.search(name) and not name.endswith((".weight", ".bias"))
        if (_under(name, prefixes) and not counter) or statistics:
            raise needs_code(f"is more than a plain MLP (it has the tensor {name})")


def _under(name: str, prefixes: list[str]) -> bool:
    return any(not prefix or f"{name}.".startswith(f"{prefix}.") for prefix in prefixes)


def _chain(tensors: Tensors, names: list[str]) -> bool:
    shapes = [tensors[f"{name}.weight"].shape for name in names]
    return all(before[0] == after[1] for before, after in pairwise(shapes))


def _widths(tensors: Tensors, names: list[str]) -> str:
    shapes = [tensors[f"{name}.weight"].shape for name in names]
    return "-".join(map(str, [shapes[0][1], *(shape[0] for shape in shapes)]))
