"""A plain MLP's tensors. The layers are inferred; the user gives what they cannot show."""

import re
from itertools import dropwhile, pairwise, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.checkpoints.errors import CONVERT, CheckpointError, needs_code
from scrimmage.shared.contracts.errors import suggest
from scrimmage.shared.contracts.networks import Description, Input, Layer, Output
from scrimmage.shared.contracts.policies import ReadOptions
from scrimmage.shared.contracts.spaces import Space
from scrimmage.shared.networks.description import NetworkFile, Origin, Tensors, Weights

_LOG_STD = re.compile(r"log_?(std|sigma)", re.IGNORECASE)
_RAW = (
    "It sees raw observations. If training normalised them, as CleanRL's continuous PPO does, it "
    "plays badly: those statistics are not in a state_dict."
)
_SCALING = ("action_bias", "action_scale")
"""CleanRL's DDPG, TD3 and SAC actors keep these buffers to scale a tanh to the bounds."""
_ATOMS = ("atoms",)
"""Its C51 keeps the returns over which each action has a softmax."""
_STATISTICS = re.compile(
    r"(^|[._])((obs?|observation|state|input)s?[._]?(mean|std|var|rms|stats|scale|filter|norm\w*)"
    r"|rms|running[._](mean|ms|stat)s?|normali[sz]er|vec_?norm\w*)([._]|$)",
    re.IGNORECASE,
)
_CRITIC = re.compile(
    r"(^|[._])(critic|value|v|vf|qf?|ret|return|rew|reward|alpha)s?\d*([._]|$)", re.IGNORECASE
)


def read_state_dict(tensors: Tensors, others: list[str], options: ReadOptions) -> NetworkFile:
    """`others` names what the file holds besides tensors."""
    names, prefixes = _actor(tensors, options)
    ours = [name for name in (*tensors, *others) if not _is_a_critics(name, names[0])]
    notes = _statistics_left_out(ours, options)
    _check_nothing_is_missed(tensors, names, prefixes)
    if options.activation is None and len(names) > 1:
        raise CheckpointError(
            f"A state_dict does not say which activation lies between its layers "
            f"({_widths(tensors, names)}). Pass `activation=NAME`: tanh, relu, elu or another.",
            "needs_option",
        )
    pairs = [(tensors[f"{name}.weight"], tensors.get(f"{name}.bias")) for name in names]
    weights = Weights()
    layers = []
    for pair in pairs[:-1]:
        layers += [weights.linear(*pair), Layer(op=options.activation or "identity")]
    weight, bias = pairs[-1]
    outputs = len(weight)
    log_stds = [t for name, t in tensors.items() if _LOG_STD.search(name.rpartition(".")[2])]
    scaling = _buffers(tensors, _SCALING, names[-1])
    output: Output = options.head or ("actions" if scaling else "auto")
    if atoms := _buffers(tensors, _ATOMS, names[-1]):
        layers += [weights.linear(weight, bias), weights.layer("atoms", values=atoms[0])]
        output, outputs = "values", outputs // atoms[0].size
    elif output == "auto" and len(log_stds) == 1 and log_stds[0].size in (1, outputs):
        bias = np.zeros(outputs) if bias is None else bias
        layers.append(weights.gaussian(weight, bias, log_stds[0]))
        output, outputs, notes = "gaussian", 2 * outputs, notes or (_RAW,)
    else:
        layers.append(weights.linear(weight, bias))
    description = Description(
        inputs=(Input(shape=pairs[0][0].shape[1:]),),
        layers=tuple(layers),
        output=output,
        outputs=outputs,
        squash=options.squash or ("tanh" if scaling else "clip" if output == "gaussian" else None),
        action_space=None if options.squash else _scaled_space(scaling, outputs),
    )
    return NetworkFile(description, weights.tensors, Origin(notes=notes))


def _buffers(tensors: Tensors, roles: tuple[str, ...], layer: str) -> list[NDArray[Any]]:
    """The tensors called `roles` of the modules that hold `layer`."""
    return [
        tensor
        for role in roles
        for name, tensor in tensors.items()
        if name.rpartition(".")[2] == role and _under(layer, [name.rpartition(".")[0]])
    ]


def _scaled_space(scaling: list[NDArray[Any]], size: int) -> Space | None:
    """The bounds that `action_bias` and `action_scale` stand for, which must be the game's."""
    if len(scaling) != 2:
        return None
    middle, half = (np.broadcast_to(tensor.ravel(), size) for tensor in scaling)
    return Space.box(middle - half, middle + half, (size,))


def _statistics_left_out(names: list[str], options: ReadOptions) -> tuple[str, ...]:
    """A note if the file holds observation statistics. It cannot say how they were applied."""
    found = [name for name in names if _STATISTICS.search(name)]
    if found and not options.allow_unnormalized:
        raise CheckpointError(
            f"This checkpoint holds observation statistics ({found[0]}), and does not say how they "
            f"are applied. {CONVERT}, with a module that applies them. To go on without them, pass "
            "`allow_unnormalized=True`.",
            "needs_normalization",
        )
    return (f"It plays without the statistics in its file ({found[0]}).",) if found else ()


def _actor(tensors: Tensors, options: ReadOptions) -> tuple[list[str], list[str]]:
    """The names of the actor's linear layers in order, and the prefixes that chose them."""
    linears = [
        name.removesuffix(".weight")
        for name, tensor in tensors.items()
        if name.endswith(".weight") and tensor.ndim == 2 and not _LOG_STD.search(name)
    ]
    if not linears:
        raise CheckpointError(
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
    also = "" if options.activation else " Pass `activation=NAME` too."
    raise CheckpointError(
        f"{problem} Pass `actor=PREFIX`, or several prefixes in order, joined by commas: "
        f"{listed}.{also}",
        "needs_option",
    )


def _check_nothing_is_missed(tensors: Tensors, names: list[str], prefixes: list[str]) -> None:
    """Refuse other kinds of layer in the actor, or beside its parts, where they may be its own."""
    used = set(names)
    parents = {prefix.rpartition(".")[0] for prefix in prefixes}
    for name, tensor in tensors.items():
        layer, _, role = name.rpartition(".")
        if role in (*_SCALING, *_ATOMS) or _LOG_STD.search(name):
            continue
        if layer in used and role in ("weight", "bias"):
            continue
        # A checkpoint's own counters, such as its step, lie beside the network.
        counter = not layer and tensor.size == 1
        # These are an LSTM's or a LayerNorm's. The user may leave other linear layers out.
        other_kind = role.startswith("weight_") or (role == "weight" and tensor.ndim == 1)
        beside = layer.rpartition(".")[0] in parents and not _is_a_critics(layer, names[0])
        if (_under(name, prefixes) and not counter) or (other_kind and beside):
            raise needs_code(f"is more than a plain MLP (it has the tensor {name})")


def _is_a_critics(name: str, actor: str) -> bool:
    """Only the part after the paths' common start counts, as that may be `actor_critic`."""
    pairs = zip_longest(name.split("."), actor.split("."), fillvalue="")
    own = ".".join(part for part, _ in dropwhile(lambda pair: pair[0] == pair[1], pairs))
    return bool(_CRITIC.search(own))


def _under(name: str, prefixes: list[str]) -> bool:
    return any(not prefix or f"{name}.".startswith(f"{prefix}.") for prefix in prefixes)


def _chain(tensors: Tensors, names: list[str]) -> bool:
    shapes = [tensors[f"{name}.weight"].shape for name in names]
    return all(before[0] == after[1] for before, after in pairwise(shapes))


def _widths(tensors: Tensors, names: list[str]) -> str:
    shapes = [tensors[f"{name}.weight"].shape for name in names]
    return "-".join(map(str, [shapes[0][1], *(shape[0] for shape in shapes)]))
