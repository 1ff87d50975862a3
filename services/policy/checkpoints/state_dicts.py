"""A plain MLP's tensors. The layers are inferred; the user gives what they cannot show."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.checkpoints import leftovers
from scrimmage.services.policy.checkpoints.errors import CheckpointError
from scrimmage.services.policy.checkpoints.layouts import (
    TrainerLayout,
    find_layout,
    find_normalizer,
    log_std_of,
)
from scrimmage.services.policy.checkpoints.leftovers import is_under, only_trains
from scrimmage.shared.contracts.errors import suggest
from scrimmage.shared.contracts.networks import (
    Description,
    Input,
    Layer,
    Normalization,
    Output,
    Squash,
)
from scrimmage.shared.contracts.policies import ReadOptions
from scrimmage.shared.contracts.spaces import Space
from scrimmage.shared.networks.description import NetworkFile, Origin, Tensors, Weights

_RAW = (
    "It sees raw observations. If training normalised them, as CleanRL's continuous PPO does, it "
    "plays badly: those statistics are not in a state_dict."
)
_SOFTMAX = (
    "Its last layer is linear, and so gives no probabilities. A state_dict does not hold the "
    "Softmax or Sigmoid that followed it, so that is applied."
)
_SCALING = ("action_bias", "action_scale")
"""CleanRL's DDPG, TD3 and SAC actors keep these buffers to scale a tanh to the bounds."""
_ATOMS = ("atoms",)
"""Its C51 keeps the returns over which each action has a softmax."""
_SAVE_NORMALIZERS = ("rsl_rl", "rl_games", "skrl")


def read_state_dict(tensors: Tensors, others: list[str], options: ReadOptions) -> NetworkFile:
    """`others` names what the file holds besides tensors."""
    names, prefixes, layout = _actor(tensors, options)
    leftovers.refuse_batch_norm(tensors, names[0])
    weights, left = Weights(), dict(tensors)
    pairs = [(left.pop(f"{name}.weight"), left.pop(f"{name}.bias", None)) for name in names]
    given = _input(left, pairs[0][0].shape[1], weights)
    weight, bias = pairs[-1]
    outputs = len(weight)
    scaling, atoms = _buffers(left, _SCALING, names[-1]), _buffers(left, _ATOMS, names[-1])
    log_std = _noise(left, outputs, names[0])
    ours = [name for name in (*left, *others) if not only_trains(name, names[0])]
    notes = leftovers.statistics_note(ours, options.allow_unnormalized)
    notes += leftovers.leftover_note(left, names, prefixes, given.size)
    if options.activation is None and len(names) > 1:
        usual = f" {layout.trainer} usually has {layout.activation}." if layout else ""
        raise CheckpointError(
            f"A state_dict does not say which activation lies between its layers "
            f"({_widths(tensors, names)}). Pass `activation=NAME`: tanh, relu, elu or another."
            f"{usual}",
            "needs_option",
        )
    layers = []
    for pair in pairs[:-1]:
        layers += [weights.linear(*pair), Layer(op=options.activation or "identity")]
    last = [Layer(op=options.last_activation)] if options.last_activation else []
    output: Output = options.head or ("actions" if scaling else layout.head if layout else "auto")
    if output == "probabilities" and not last:
        output, notes = "logits", (*notes, _SOFTMAX)
    if atoms:
        layers += [weights.linear(weight, bias), weights.layer("atoms", values=atoms[0])]
        output, outputs = "values", outputs // atoms[0].size
    elif output in ("auto", "gaussian") and log_std is not None:
        if last:
            layers += [weights.linear(weight, bias), *last]
            weight, bias = np.eye(outputs), None
        layers.append(
            weights.gaussian(weight, np.zeros(outputs) if bias is None else bias, log_std)
        )
        output, outputs = "gaussian", 2 * outputs
        if not (given.normalization or (layout and layout.trainer in _SAVE_NORMALIZERS)):
            notes = notes or (_RAW,)
    else:
        layers += [weights.linear(weight, bias), *last]
    description = Description(
        inputs=(given,),
        layers=tuple(layers),
        output=output,
        outputs=outputs,
        squash=options.squash or ("tanh" if scaling else _usual_squash(layout, output)),
        action_space=None if options.squash else _scaled_space(scaling, outputs),
    )
    return NetworkFile(description, weights.tensors, Origin(notes=notes))


def _usual_squash(layout: TrainerLayout | None, output: Output) -> Squash | None:
    return layout.squash if layout else "clip" if output == "gaussian" else None


def _input(left: Tensors, width: int, weights: Weights) -> Input:
    """The input, with the normaliser that is taken out of `left`, if its trainer saved one."""
    if (saved := find_normalizer(left)) is None:
        return Input(shape=(width,))
    if saved.mean.shape != (width,):
        raise CheckpointError(
            f"This checkpoint's normaliser ({saved.module}) is for {saved.mean.size} numbers, and "
            f"its actor takes {width}. Name all of the actor's layers with `actor=PREFIX`."
        )
    for name in list(left):
        # Beside an observation's normaliser, skrl's for the state is the critic's.
        if is_under(name, [saved.module, "state_preprocessor"]):
            del left[name]
    weights.tensors |= {"input0.mean": saved.mean, "input0.std": saved.std}
    return Input(shape=(width,), normalization=Normalization(name="input0", clip=saved.clip))


def _noise(left: Tensors, outputs: int, actor: str) -> NDArray[Any] | None:
    """The log standard deviations, taken out of `left`. Some trainers save the same ones twice."""
    found = {
        name: log_std
        for name, tensor in left.items()
        if tensor.size in (1, outputs)
        and not only_trains(name, actor)
        and f"{name.removesuffix('std')}mean" not in left
        and (log_std := log_std_of(name, tensor)) is not None
    }
    if len({log_std.tobytes() for log_std in found.values()}) != 1:
        return None
    for name in found:
        del left[name]
    return found[name]


def _buffers(left: Tensors, roles: tuple[str, ...], layer: str) -> list[NDArray[Any]]:
    """Take out the tensors called `roles` of the modules that hold `layer`."""
    return [
        left.pop(name)
        for role in roles
        for name in list(left)
        if name.rpartition(".")[2] == role and is_under(layer, [name.rpartition(".")[0]])
    ]


def _scaled_space(scaling: list[NDArray[Any]], size: int) -> Space | None:
    """The bounds that `action_bias` and `action_scale` stand for, which must be the game's."""
    if len(scaling) != 2:
        return None
    middle, half = (np.broadcast_to(tensor.ravel(), size) for tensor in scaling)
    return Space.box(middle - half, middle + half, (size,))


def _actor(
    tensors: Tensors, options: ReadOptions
) -> tuple[list[str], list[str], TrainerLayout | None]:
    """The actor's linear layers in order, the prefixes that chose them, and the layout."""
    linears = [
        name.removesuffix(".weight")
        for name, tensor in tensors.items()
        if name.endswith(".weight") and tensor.ndim == 2 and not leftovers.is_noise(name)
    ]
    if not linears:
        raise CheckpointError(
            f"This file has no linear layers: its tensors are {', '.join(list(tensors)[:8])}. "
            "Give the file with the model's state_dict."
        )
    groups: dict[str, list[str]] = {}
    for name in linears:
        groups.setdefault(name.rpartition(".")[0], []).append(name)
    layout, prefixes = find_layout(linears) or (None, [])
    if options.actor is not None:
        prefixes = [prefix.strip().rstrip(".") for prefix in options.actor.split(",")]
    elif not layout and len(groups) == 1:
        prefixes = [""]
    chosen = [[name for name in linears if is_under(name, [prefix])] for prefix in prefixes]
    names = [name for part in chosen for name in part]
    # A dueling network's trunk has the names of a whole Q-network.
    only_trunk = options.actor is None and any(".Q." in name for name in linears)
    if names and all(chosen) and _chain(tensors, names) and not only_trunk:
        return names, prefixes, layout
    if options.actor is None:
        problem = "A state_dict does not say which of its layers are the actor."
    else:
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


def _chain(tensors: Tensors, names: list[str]) -> bool:
    shapes = [tensors[f"{name}.weight"].shape for name in names]
    return all(before[0] == after[1] for before, after in pairwise(shapes))


def _widths(tensors: Tensors, names: list[str]) -> str:
    shapes = [tensors[f"{name}.weight"].shape for name in names]
    return "-".join(map(str, [shapes[0][1], *(shape[0] for shape in shapes)]))
