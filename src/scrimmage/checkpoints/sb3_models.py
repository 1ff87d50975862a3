"""Live Stable-Baselines3 models: saved if they are stock, and else traced with their own code."""

import io
import pickle
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecFrameStack, unwrap_vec_wrapper
from torch import Tensor, distributions, nn

from scrimmage.checkpoints.live_envs import recipe_of
from scrimmage.checkpoints.tracing import export
from scrimmage.shared.contracts.errors import ScrimmageError

_LIBRARIES = ("stable_baselines3.", "sb3_contrib.", "torch.nn.")


def convert_sb3(
    model: Any, wrappers_given: bool, ignore_wrappers: bool
) -> tuple[bytes, bytes | None, dict[str, Any]]:
    """The checkpoint, statistics and options for a model, or for its bare policy."""
    if not isinstance(model, BaseAlgorithm):
        data, options = _traced(model)
        return data, None, options
    if _is_stock(model):
        buffer = io.BytesIO()
        model.save(buffer)
        data = buffer.getvalue()
        options = {}
    else:
        data, options = _traced(model.policy)
    options["step"] = model.num_timesteps or None
    if (env := model.get_env()) is not None:
        if stack := unwrap_vec_wrapper(env, VecFrameStack):
            options["frame_stack"] = stack.stacked_obs.n_stack
        options |= _trained_in(env, wrappers_given, ignore_wrappers)
        options["normalized"] = model.get_vec_normalize_env() is not None
    normalizer = model.get_vec_normalize_env()
    return data, None if normalizer is None else pickle.dumps(normalizer), options


def _is_stock(model: BaseAlgorithm) -> bool:
    homes = [type(module).__module__ for module in model.policy.modules()]
    plain_activation = isinstance(model.policy_kwargs.get("activation_fn", nn.Tanh), type)
    return plain_activation and all(
        home.startswith(_LIBRARIES) and "crossq" not in home for home in homes
    )


def _trained_in(env: Any, wrappers_given: bool, ignore_wrappers: bool) -> dict[str, Any]:
    """The options that say how its environment was made. Refuses what workers cannot copy."""
    recipe = recipe_of(env)
    options: dict[str, Any] = {"trained_env": recipe.id, "trained_wrap": recipe.atari}
    if ignore_wrappers:
        return options
    cure = (
        "If the environment that it is to play is already set up so, pass `ignore_wrappers=True`."
    )
    if recipe.other_wrappers and not wrappers_given:
        message = (
            "The workers cannot copy the wrappers of this model's environment: "
            f"{', '.join(recipe.other_wrappers)}. List them, innermost first, in `wrap=NAME`. "
            f"{cure}"
        )
        raise ScrimmageError("unknown_wrapper", message, 422, "wrap")
    if recipe.obstacle:
        message = f"The workers cannot copy this model's environment: {recipe.obstacle}. {cure}"
        raise ScrimmageError("bad_env_args", message, 422, "ignore_wrappers")
    return options | {"trained_env_args": recipe.args}


def _traced(policy: Any) -> tuple[bytes, dict[str, Any]]:
    state = None
    if lstm := getattr(policy, "lstm_actor", None):
        state = (torch.zeros(lstm.num_layers, 1, lstm.hidden_size),) * 2
    options: dict[str, Any] = {}
    if hasattr(policy, "q_net") or hasattr(policy, "quantile_net"):
        options["head"] = "values"
    elif isinstance(policy.action_space, spaces.Box):
        gaussian = hasattr(getattr(policy, "actor", policy), "action_dist")
        squashed = "tanh" if gaussian else "rescale"
        options = {"head": "actions", "squash": squashed if policy.squash_output else "clip"}
    return export(_Head(policy), policy.observation_space.sample(), state), options


class _Head(nn.Module):
    """A policy up to its action distribution. Its own `forward` would sample from that."""

    def __init__(self, policy: Any) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, seen: Any, state: tuple[Tensor, Tensor] | None = None) -> Any:
        policy = self.policy
        if state is not None:
            starts = torch.zeros_like(state[0][0, :, 0])
            head, state = policy.get_distribution(seen, state, starts)
            return _distribution(head), state
        if hasattr(policy, "get_distribution"):
            return _distribution(policy.get_distribution(seen))
        if hasattr(policy, "q_net"):
            return policy.q_net(seen)
        if hasattr(policy, "quantile_net"):
            return policy.quantile_net(seen).mean(1)
        if not hasattr(policy.actor, "action_dist"):
            return policy.actor(seen)
        mean, log_std, more = policy.actor.get_action_dist_params(seen)
        return _distribution(policy.actor.action_dist.proba_distribution(mean, log_std, **more))


def _distribution(head: Any) -> distributions.Distribution | list[distributions.Distribution]:
    return getattr(head, "distributions", None) or head.distribution
