"""A plain MLP's tensors. The layers are inferred; the user gives what they cannot show."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.checkpoints import architectures, heads, leftovers
from scrimmage.services.policy.checkpoints.errors import CheckpointError, needs_code
from scrimmage.services.policy.checkpoints.layouts import (
    TrainerLayout,
    find_layout,
    find_normalizer,
    log_std_of,
)
from scrimmage.services.policy.checkpoints.leftovers import is_under, only_trains
from scrimmage.services.policy.checkpoints.tensors import StateDict
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import suggest
from scrimmage.shared.contracts.policies.networks import Description, Input, Layer, Normalization
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.networks.description import NetworkFile, Origin, Tensors, Weights

_RAW = (
    "It sees raw observations. If training normalised them, it plays badly: those statistics are "
    "not in a state_dict."
)
_SOFTMAX = (
    "Its last layer is linear, and so gives no probabilities. A state_dict does not hold the "
    "Softmax or Sigmoid that followed it, so that is applied."
)
_SCALING = ("action_bias", "action_scale")
"""CleanRL's DDPG, TD3 and SAC actors keep these buffers to scale a tanh to the bounds."""
_ATOMS = ("atoms",)
"""Its C51 keeps the returns over which each action has a softmax."""
_NORMALIZATION_IS_KNOWN = ("rsl_rl", "rl_games", "skrl", "CleanRL")


def read_state_dict(saved: StateDict, options: ReadOptions) -> NetworkFile:
    ignored = [prefix for prefix in _prefixes(options.ignore_tensors or "") if prefix]
    tensors = {name: each for name, each in saved.tensors.items() if not is_under(name, ignored)}
    saved = saved._replace(tensors=tensors)
    try:
        names, prefixes, layout = _actor(saved, options)
    except CheckpointError:
        architectures.refuse_other_layers(saved, None, [])
        raise
    architectures.refuse_other_layers(saved, names[0], prefixes)
    weights = Weights()
    left = dict(tensors)
    pairs = [(left.pop(f"{name}.weight"), left.pop(f"{name}.bias", None)) for name in names]
    given = _input(left, pairs[0][0].shape[1], weights)
    weight, bias = pairs[-1]
    outputs = len(weight)
    scaling = _buffers(left, _SCALING, names[-1])
    atoms = _buffers(left, _ATOMS, names[-1])
    log_std = _noise(left, outputs, names[0])
    ours = [name for name in (*left, *saved.others) if not only_trains(name, names[0])]
    notes = leftovers.statistics_note(ours, options.allow_unnormalized, saved.loader)
    leftovers.refuse_unread(left, saved, names, prefixes)
    if options.activation is None and len(names) > 1:
        usual = f" {layout.trainer} usually has {layout.activation}." if layout else ""
        raise CheckpointError(
            f"A state_dict does not say which activation lies between its layers "
            f"({_widths(tensors, names)}). Pass `activation=NAME`: tanh, relu, elu or another."
            f"{usual}{architectures.distributional_hint(saved, outputs)}",
            "needs_option",
        )
    if scaling and options.max_action is not None:
        raise CheckpointError(
            "This checkpoint holds its own action_scale. Leave out `max_action=X`."
        )
    ending = heads.ending(names[-1], layout, options, bool(scaling), log_std is not None)
    output = ending.output
    layers = []
    for pair in pairs[:-1]:
        layers += [weights.linear(*pair), Layer(op=options.activation or "identity")]
    last = [Layer(op=ending.activation)] if ending.activation else []
    if output == "probabilities" and not last:
        output = "logits"
        notes += (_SOFTMAX,)
    is_gaussian = output in ("auto", "gaussian") and log_std is not None
    if options.max_action not in (None, 1) or (is_gaussian and last):
        # The scale is a layer of its own, to which a Gaussian's noise is then joined.
        layers += [weights.linear(weight, bias), *last]
        weight = (options.max_action or 1) * np.eye(outputs)
        bias = None
        last = []
    if atoms:
        layers += [weights.linear(weight, bias), weights.layer("atoms", values=atoms[0])]
        output = "values"
        outputs //= atoms[0].size
    elif is_gaussian and log_std is not None:
        layers.append(
            weights.gaussian(weight, np.zeros(outputs) if bias is None else bias, log_std)
        )
        output = "gaussian"
        outputs *= 2
        if not (given.normalization or (layout and layout.trainer in _NORMALIZATION_IS_KNOWN)):
            notes = notes or (_RAW,)
    else:
        layers += [weights.linear(weight, bias), *last]
    description = Description(
        inputs=(given,),
        layers=tuple(layers),
        output=output,
        outputs=outputs,
        squash=ending.squash,
        unanswered=() if atoms else ending.unanswered,
        action_space=None if options.squash else _scaled_space(scaling, outputs),
    )
    return NetworkFile(description, weights.tensors, Origin(notes=notes))


def needs_statistics(tensors: Tensors) -> bool:
    """Whether it is from CleanRL's continuous PPO, which saves none of its statistics."""
    parts = {part for name in tensors for part in name.split(".")}
    return {"actor_mean", "actor_logstd"} <= parts


def _prefixes(listed: str) -> list[str]:
    return [prefix.strip().rstrip(".") for prefix in listed.split(",")]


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
    saved: StateDict, options: ReadOptions
) -> tuple[list[str], list[str], TrainerLayout | None]:
    """The actor's linear layers in order, the prefixes that chose them, and the layout."""
    tensors = saved.tensors
    linears = [
        name.removesuffix(".weight")
        for name, tensor in tensors.items()
        if name.endswith(".weight") and tensor.ndim == 2 and not leftovers.is_noise(name)
    ]
    if not linears:
        raise needs_code(*architectures.loader_without_linear_layers(saved))
    groups: dict[str, list[str]] = {}
    for name in linears:
        groups.setdefault(name.rpartition(".")[0], []).append(name)
    layout, prefixes = find_layout(linears) or (None, [])
    if options.actor is not None:
        prefixes = _prefixes(options.actor)
    elif not layout and len(groups) == 1:
        prefixes = [""]
    chosen = [[name for name in linears if is_under(name, [prefix])] for prefix in prefixes]
    names = [name for part in chosen for name in part]
    if names and all(chosen) and _chain(tensors, names):
        # A trunk may have the names of a whole network, as a dueling Q-network's has.
        rest = (f"{name}.weight" for name in linears if name not in names)
        if options.actor or not any(leftovers.may_follow(name, tensors, names) for name in rest):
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
