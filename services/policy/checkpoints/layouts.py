"""What the names in a state_dict tell of its trainer: the actor, its noise and its normaliser."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.policies.networks import Output, Squash
from scrimmage.shared.networks.description import Tensors

Array = NDArray[Any]
NO_CLIP = float(np.finfo(np.float32).max)


class TrainerLayout(NamedTuple):
    trainer: str
    actor: tuple[str, ...]
    """A pattern for the prefix of each of the actor's parts, in order."""
    activation: str
    """The trainer's usual one. It is only suggested, since the file does not hold it."""
    squash: Squash | None = None
    """How the trainer brings actions within their bounds, unless that varies with its settings."""
    head: Output = "auto"


_GAMES = r".*a2c_network\."
_TIANSHOU = r"((policy\.|model\.(policy\.)?)?actor\.)?"
LAYOUTS = (
    TrainerLayout("rsl_rl", (r"model_state_dict\.actor|actor_state_dict\.mlp",), "elu", "none"),
    TrainerLayout("rl_games", (rf"{_GAMES}actor_mlp", rf"{_GAMES}(mu|logits)"), "elu"),
    TrainerLayout("skrl", (r"policy\.net_container", r"policy\.policy_layer"), "elu", "none"),
    TrainerLayout("skrl", (r"policy\.net(_container)?",), "elu", "none"),
    TrainerLayout("Tianshou", (rf"{_TIANSHOU}preprocess", rf"{_TIANSHOU}(last|mu)"), "relu"),
    TrainerLayout("Tianshou", (r"(policy\.)?model\.model\.model",), "relu", head="values"),
    TrainerLayout("RLlib", (r"encoder\.(actor_)?encoder\.net", r"pi\.net"), "tanh", "rescale"),
    TrainerLayout("RLlib", (r"_hidden_layers", r"_logits"), "tanh", "rescale"),
    TrainerLayout("CleanRL", (r"(.*\.)?actor_mean",), "tanh", "clip"),
)  # fmt: skip


class _Normalizer(NamedTuple):
    module: str
    mean: str
    spread: str
    divisor: Callable[[Array], Array]
    clip: float


_NORMALIZERS = (
    # rsl_rl
    _Normalizer(
        r"obs_norm_state_dict|model_state_dict\.actor_obs_normalizer|actor_state_dict\.obs_normalizer",
        "_mean", "_std", lambda std: std + 0.01, NO_CLIP,
    ),
    # rl_games
    _Normalizer(
        r"(\d+\.)?(model\.(_orig_mod\.)?)?running_mean_std",
        "running_mean", "running_var", lambda variance: np.sqrt(variance + 1e-5), 5.0,
    ),
    # skrl. Since version 2, a state is what only the critic sees.
    *(
        _Normalizer(module, "running_mean", "running_variance", lambda v: np.sqrt(v) + 1e-8, 5.0)
        for module in ("observation_preprocessor", "state_preprocessor")
    ),
)  # fmt: skip


class SavedNormalizer(NamedTuple):
    module: str
    mean: Array
    std: Array
    clip: float


def find_layout(linears: list[str]) -> tuple[TrainerLayout, list[str]] | None:
    """The trainer's layout, and the prefixes of the actor's parts."""
    for layout in LAYOUTS:
        found = [
            {match[0] for name in linears if (match := re.match(rf"(?:{part})(?=\.|$)", name))}
            for part in layout.actor
        ]
        if all(len(prefixes) == 1 for prefixes in found):
            return layout, [prefixes.pop() for prefixes in found]
    return None


def find_normalizer(tensors: Tensors) -> SavedNormalizer | None:
    for known in _NORMALIZERS:
        for name, mean in tensors.items():
            module, _, role = name.rpartition(".")
            spread = tensors.get(f"{module}.{known.spread}")
            if role == known.mean and spread is not None and re.fullmatch(known.module, module):
                with np.errstate(invalid="ignore"):
                    std = known.divisor(spread.ravel().astype(np.float64))
                return SavedNormalizer(module, mean.ravel().astype(np.float64), std, known.clip)
    return None


def log_std_of(name: str, tensor: Array) -> Array | None:
    """The logarithm of the action noise, if that is what this tensor holds."""
    role = name.rpartition(".")[2]
    # rl_games's `sigma` and Tianshou's `sigma_param` are logarithms, despite their names.
    if re.search(r"log_?(std|sigma)(?!_clip|_m(in|ax))|^sigma_param$", role, re.IGNORECASE) or (
        name.endswith("a2c_network.sigma")
    ):
        return tensor.ravel()
    if role in ("std", "std_param", "action_std") and (tensor >= 0).all():
        return np.log(np.maximum(tensor.ravel(), 1e-30))
    return None
