"""A state_dict's tensors that are not played. Each is harmless, or else refused."""

import re
from itertools import dropwhile, zip_longest

from scrimmage.services.policy.checkpoints.errors import CheckpointError, needs_code
from scrimmage.services.policy.checkpoints.tensors import StateDict
from scrimmage.shared.contracts.policies.example_loaders import ExampleLoader
from scrimmage.shared.networks.description import Tensors

_STATISTICS = re.compile(
    r"(^|[._])((obs?|observation|state|input)s?[._]?(mean|std|var|rms|stats|scale|filter|norm\w*)"
    r"|rms|running[._](mean|ms|stat)s?|normali[sz]er|vec_?norm\w*)([._]|$)",
    re.IGNORECASE,
)
_TRAINING_ONLY = re.compile(
    r"(^|[._])(critic|value|v|vf|qf?|ret|return|rew|reward|alpha|target|old|privileged|central"
    r"|advantage|optimizer|rnd|rng|replay|scheduler)s?\d*([._]|$)",
    re.IGNORECASE,
)
_COPY_OR_CRITIC = re.compile(r"(^|[._])(critic|target|old|optimizer)s?\d*([._]|$)", re.IGNORECASE)
"""Other names of `_TRAINING_ONLY`, such as Q, value and advantage, may be a Q-network's heads."""
_NOISE = re.compile(r"log_?(std|sigma)|(^|\.)sigma([._]|$)", re.IGNORECASE)
_COUNTER = re.compile(r"count|step|epoch|iter|frame|(^|_)lr$|best|score|loss", re.IGNORECASE)


def is_noise(name: str) -> bool:
    """Whether it bears only on sampling, which is refused where the noise is not understood."""
    return bool(_NOISE.search(name))


def is_statistics(name: str) -> bool:
    return bool(_STATISTICS.search(name))


def is_under(name: str, prefixes: list[str]) -> bool:
    return any(not prefix or f"{name}.".startswith(f"{prefix}.") for prefix in prefixes)


def only_trains(name: str, actor: str) -> bool:
    return bool(_TRAINING_ONLY.search(_own_part(name, actor)))


def _own_part(name: str, actor: str) -> str:
    """The part of `name` after what it shares with `actor`, which may be `actor_critic`."""
    pairs = zip_longest(name.split("."), actor.split("."), fillvalue="")
    return ".".join(part for part, _ in dropwhile(lambda pair: pair[0] == pair[1], pairs))


def may_follow(name: str, tensors: Tensors, layers: list[str]) -> bool:
    """Whether the tensor `name` may be a head, of which the chosen `layers` are only the trunk."""
    shape = tensors[name].shape
    inputs = tensors[f"{layers[0]}.weight"].shape[1]
    outputs = tensors[f"{layers[-1]}.weight"].shape[0]
    if len(shape) != 2 or is_noise(name) or _COPY_OR_CRITIC.search(_own_part(name, layers[0])):
        return False
    if not name.endswith(".weight"):
        return outputs in shape
    if shape[1] != outputs:
        return False
    # A value network whose first layer takes the observation stands on its own.
    module = name.removesuffix(".weight").rpartition(".")[0] or name
    first = next(t for other, t in tensors.items() if is_under(other, [module]) and t.ndim == 2)
    is_apart = not is_under(layers[0], [module]) and first.shape[1] == inputs
    return not (is_apart and only_trains(name, layers[0]))


def statistics_note(names: list[str], allowed: bool, loader: ExampleLoader) -> tuple[str, ...]:
    """A note if these hold observation statistics, of a trainer that is not known."""
    found = [name for name in names if is_statistics(name)]
    if found and not allowed:
        raise CheckpointError(
            f"This checkpoint holds observation statistics ({found[0]}), and does not say how they "
            "are applied. To go on without them, pass `allow_unnormalized=True`. Otherwise your "
            f"own network must apply them. {loader.offer()}",
            "needs_normalization",
        )
    return (f"It plays without the statistics in its file ({found[0]}).",) if found else ()


def refuse_unread(left: Tensors, saved: StateDict, layers: list[str], prefixes: list[str]) -> None:
    """Refuse a file in which any of the tensors `left` may have changed the actions."""
    tensors = saved.tensors
    inputs = tensors[f"{layers[0]}.weight"].shape[1]
    parents = {prefix.rpartition(".")[0] for prefix in prefixes}
    doubtful = []
    for name, tensor in left.items():
        layer, _, role = name.rpartition(".")
        # A checkpoint's own counters, such as its step, lie beside the network.
        counter = not layer and tensor.size == 1
        if is_noise(name) or (counter and (tensor.dtype.kind != "f" or _COUNTER.search(name))):
            continue
        # The user may leave linear layers beside the actor out, but no other kind of layer.
        other_kind = role.startswith("weight_") or (role == "weight" and tensor.ndim == 1)
        ours = not only_trains(name, layers[0])
        beside = layer.rpartition(".")[0] in parents and ours
        if (is_under(name, prefixes) and not counter) or (other_kind and beside):
            raise needs_code(f"is more than a plain MLP: it has the tensor {name}", saved.loader)
        weight = left.get(f"{layer}.weight")
        if weight is not None and weight.ndim == 2 and role in ("weight", "bias"):
            ours = ours and len(weight) == inputs  # Only then could it come before the actor.
        elif may_follow(name, tensors, layers):
            ours = True
        is_record = tensor.ndim <= 1 and _COUNTER.search(role)
        if ours and not is_record and not is_statistics(name):
            doubtful.append(name)
    if doubtful:
        more = f" and {len(doubtful) - 4} more" if len(doubtful) > 4 else ""
        listed = ", ".join(f"{name:.100}" for name in doubtful[:4]) + more
        raise needs_code(
            f"has tensors that a plain MLP does not use, and that may change its actions: {listed}",
            saved.loader,
            "If they do not, pass `ignore_tensors=PREFIX`, with commas between several.",
        )
