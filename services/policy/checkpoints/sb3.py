"""Stable-Baselines3 and sb3-contrib zips. The policy's module and tensor names give its layers."""

import re
from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.checkpoints.errors import CheckpointError, needs_code
from scrimmage.services.policy.checkpoints.pickles import Name
from scrimmage.services.policy.checkpoints.sb3_data import SavedData
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.policies import example_loaders
from scrimmage.shared.contracts.policies.networks import (
    Activation,
    Description,
    Input,
    Layer,
    Output,
    Squash,
)
from scrimmage.shared.networks.description import NetworkFile, Origin, Tensors, Weights

_ALGORITHMS = {
    "stable_baselines3.common.policies": "A2C",
    "stable_baselines3.dqn.policies": "DQN",
    "stable_baselines3.sac.policies": "SAC",
    "stable_baselines3.td3.policies": "TD3",
    "sb3_contrib.ars.policies": "ARS",
    "sb3_contrib.common.maskable.policies": "MaskablePPO",
    "sb3_contrib.common.recurrent.policies": "RecurrentPPO",
    "sb3_contrib.qrdqn.policies": "QR-DQN",
    "sb3_contrib.tqc.policies": "TQC",
}
OFF_POLICY = ("DQN", "QR-DQN", "DDPG", "TD3", "SAC", "TQC")
_ACTOR_CRITICS = ("A2C", "PPO", "TRPO", "MaskablePPO", "RecurrentPPO")
_EXTRACTORS = ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
_EXTRACTOR_PREFIXES = (
    "pi_features_extractor.", "actor.features_extractor.", "q_net.features_extractor.",
    "quantile_net.features_extractor.", "features_extractor.",
)  # fmt: skip
_ACTIVATIONS = {name.replace("_", ""): name for name in get_args(Activation)}
_LOG_STD_RANGE = (-20.0, 2.0)
_UNBOUNDED = float(np.finfo(np.float32).max)

Head = tuple[list[Layer], Output, Squash | None]


def read_sb3(data: SavedData, tensors: Tensors) -> NetworkFile:
    policy = data.get("policy_class")
    if not isinstance(policy, Name):
        raise _cannot_rebuild("has a policy class of its author's own")
    algorithm = _algorithm(policy.path, data.fields)
    reader = _Reader(algorithm, policy.path, data.get("policy_kwargs") or {}, tensors)
    observations = data.space("observation_space")
    inputs = reader.inputs(observations)
    actions = _from_zero(data.space("action_space"))
    layers, output, squash = reader.head(actions)
    outputs = [reader.weights.tensors.get(f"{layer.name}.bias") for layer in layers]
    width = next(len(bias) for bias in reversed(outputs) if bias is not None)
    description = Description(
        inputs=inputs,
        layers=tuple(layers),
        memory=reader.memory,
        output=output,
        outputs=2 * actions.size if output == "gaussian" else width,
        squash=squash if actions.kind == "Box" else None,
        action_space=actions,
        needs_mask=algorithm == "MaskablePPO",
    )
    origin = Origin(
        algorithm=algorithm,
        step=data.get("num_timesteps") or None,
        observation_space=observations,
        notes=reader.notes,
    )
    return NetworkFile(description, reader.weights.tensors, origin)


def _from_zero(space: Space) -> Space:
    """The space counted from 0, since Stable-Baselines3 ignores a discrete space's start."""
    if space.kind == "Box":
        return space
    return replace(space, low=np.zeros_like(space.low), high=np.asarray(space.high - space.low))


def _cannot_rebuild(what: str) -> CheckpointError:
    convert = "In Python, client.upload(model) converts the live model to ONNX."
    return needs_code(what, example_loaders.STABLE_BASELINES3, convert)


def _algorithm(policy: str, fields: dict[str, Any]) -> str:
    algorithm = _ALGORITHMS.get(policy.rpartition(".")[0])
    if "crossq" in policy:
        raise _cannot_rebuild("is CrossQ's, whose batch norm Scrimmage cannot rebuild")
    if algorithm is None:
        raise _cannot_rebuild(f"has the policy class {policy}, which Scrimmage cannot rebuild")
    if algorithm == "A2C":
        return "PPO" if "n_epochs" in fields else "TRPO" if "cg_max_steps" in fields else "A2C"
    if algorithm == "TD3" and fields.get("policy_delay") == 1:
        return "TD3" if fields.get("target_noise_clip") else "DDPG"
    return algorithm


class _Reader:
    def __init__(self, algorithm: str, policy: str, kwargs: dict[str, Any], saved: Tensors) -> None:
        self.algorithm = algorithm
        self.policy = policy
        self.kwargs = kwargs
        self.saved = saved
        self.weights = Weights()
        self.memory = 0
        self.notes: tuple[str, ...] = ()

    def names(self, prefix: str) -> list[str]:
        return [name for name in self.saved if name.startswith(prefix)]

    def inputs(self, space: Space) -> tuple[Input, ...]:
        if (extractor := self.kwargs.get("features_extractor_class")) is not None:
            path = extractor.path if isinstance(extractor, Name) else ""
            if path.removeprefix("stable_baselines3.common.torch_layers.") not in _EXTRACTORS:
                named = f" ({path})" if path else ""
                batch_norm = any(name.endswith(".running_var") for name in self.saved)
                raise _cannot_rebuild(
                    f"has a custom feature extractor{named}{' with batch norm' * batch_norm}"
                )
        prefix = next((prefix for prefix in _EXTRACTOR_PREFIXES if self.names(prefix)), "none.")
        if space.kind != "Dict":
            return (self.input(None, space, prefix),)
        parts = space.parts.items()
        return tuple(self.input(key, part, f"{prefix}extractors.{key}.") for key, part in parts)

    def input(self, key: str | None, space: Space, prefix: str) -> Input:
        if space.kind in ("Discrete", "MultiDiscrete"):
            return Input(
                key=key,
                shape=(space.mask_size,),
                choices=space.choices.tolist(),
                ignores_start=bool(space.low.any()),
            )
        image = len(space.shape) == 3 and space.dtype == np.uint8
        image = image and bool((space.low == 0).all() and (space.high == 255).all())
        layers = self.nature_cnn(prefix) if self.names(prefix) else []
        return Input(
            key=key,
            shape=space.shape,
            channels_first=bool(layers) or (image and int(np.argmin(space.shape)) == 0),
            pixels=image and bool(self.kwargs.get("normalize_images", True)),
            layers=tuple(layers),
        )

    def nature_cnn(self, prefix: str) -> list[Layer]:
        if len(self.names(prefix)) != 8 or f"{prefix}cnn.4.weight" not in self.saved:
            raise _cannot_rebuild("has a custom feature extractor")
        layers = []
        for index, stride in ((0, 4), (2, 2), (4, 1)):
            weight, bias = self.pair(f"{prefix}cnn.{index}")
            layers += [
                self.weights.layer("conv", stride, weight=weight, bias=bias),
                Layer(op="relu"),
            ]
        linear = self.weights.linear(*self.pair(f"{prefix}linear.0"))
        return [*layers, Layer(op="flatten"), linear, Layer(op="relu")]

    def head(self, actions: Space) -> Head:
        match self.algorithm:
            case "DQN":
                return self.mlp("q_net.q_net."), "values", None
            case "QR-DQN":
                return self.quantile_means(actions), "values", None
            case "TD3" | "DDPG":
                return self.mlp("actor.mu."), "actions", "tanh"
            case "SAC" | "TQC":
                return self.soft_actor()
            case "ARS":
                squashed = self.kwargs.get("squash_output", "Linear" not in self.policy)
                output: Output = "actions" if actions.kind == "Box" else "values"
                return self.mlp("action_net."), output, "tanh" if squashed else "clip"
        return self.actor_critic()

    def actor_critic(self) -> Head:
        layers = self.lstm("lstm_actor.")
        layers += self.hidden("mlp_extractor.shared_net.") + self.hidden(
            "mlp_extractor.policy_net."
        )
        weight, bias = self.pair("action_net")
        squashed = self.kwargs.get("squash_output")
        if (log_std := self.saved.get("log_std")) is None:
            return [*layers, self.weights.linear(weight, bias)], "logits", None
        if log_std.ndim == 2:
            return self.gsde(layers, "action_net", log_std, "tanh" if squashed else "clip")
        last = self.weights.gaussian(weight, bias, log_std)
        return [*layers, last], "gaussian", "rescale" if squashed else "clip"

    def soft_actor(self) -> Head:
        layers = self.hidden("actor.latent_pi.")
        if (log_std := self.saved.get("actor.log_std")) is not None:
            if "actor.mu.weight" in self.saved:
                return self.gsde(layers, "actor.mu", log_std, "tanh")
            limit = float(self.kwargs.get("clip_mean", 2.0))
            return self.gsde(layers, "actor.mu.0", log_std, "tanh", limit)
        mean = self.pair("actor.mu")
        spread = self.pair("actor.log_std")
        both = self.weights.linear(*map(np.concatenate, zip(mean, spread, strict=True)))
        clip = self.clip(len(mean[1]), (-_UNBOUNDED, _UNBOUNDED), _LOG_STD_RANGE)
        return [*layers, both, clip], "gaussian", "tanh"

    def gsde(
        self,
        layers: list[Layer],
        name: str,
        log_std: NDArray[Any],
        squash: Squash,
        limit: float = 0,
    ) -> Head:
        weight, bias = self.pair(name)
        own_network = any("sde_features_extractor" in key for key in self.saved)
        if own_network or len(log_std) != weight.shape[1]:
            # Early versions' `sde_net_arch` gave noise other features. Only the means are kept.
            self.notes = ("Its noise (sde_features_extractor) is left out, so it acts greedily.",)
            bound = np.full(len(bias), limit or _UNBOUNDED)
            means = self.weights.linear(weight, bias)
            return (
                [*layers, means, self.weights.layer("clip", low=-bound, high=bound)],
                "actions",
                squash,
            )
        std = np.exp(log_std)
        if self.kwargs.get("use_expln"):
            std = np.where(log_std > 0, np.log1p(np.maximum(log_std, 0) + 1e-6) + 1, std)
        variance = np.broadcast_to(std.T**2, weight.shape)
        layers = [*layers, self.weights.layer("sde", weight=weight, bias=bias, variance=variance)]
        if limit:
            layers.append(self.clip(len(bias), (-limit, limit), (-_UNBOUNDED, _UNBOUNDED)))
        return layers, "gaussian", squash

    def clip(self, size: int, means: tuple[float, float], log_stds: tuple[float, float]) -> Layer:
        low, high = np.repeat([means, log_stds], size, axis=0).T
        return self.weights.layer("clip", low=low, high=high)

    def quantile_means(self, actions: Space) -> list[Layer]:
        """QR-DQN's layers, with each action's quantiles averaged into one output of the last."""
        *hidden, last = self.linears("quantile_net.quantile_net.")
        weight, bias = (
            tensor.reshape(-1, actions.mask_size, *tensor.shape[1:]).mean(0, dtype=np.float64)
            for tensor in self.pair(last)
        )
        return [*self.activated(hidden), self.weights.linear(weight, bias)]

    def lstm(self, prefix: str) -> list[Layer]:
        layers: list[Layer] = []
        while f"{prefix}weight_ih_l{len(layers)}" in self.saved:
            if self.names(f"{prefix}weight_hr") or self.names(f"{prefix}weight_ih_l0_reverse"):
                raise _cannot_rebuild("has a projected or bidirectional LSTM")
            weight_ih, weight_hh, bias_ih, bias_hh = (
                self.saved.get(f"{prefix}{role}_l{len(layers)}", np.zeros(1))
                for role in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            weight = np.concatenate([weight_ih, weight_hh], axis=1)
            bias = np.broadcast_to(bias_ih + bias_hh, len(weight))
            layers.append(self.weights.layer("lstm", weight=weight, bias=bias))
            self.memory += 2 * weight_hh.shape[1]
        return layers

    def mlp(self, prefix: str) -> list[Layer]:
        # Before version 1.7, ARS's linear policy was a bare layer.
        bare = f"{prefix}weight" in self.saved
        *hidden, last = [prefix.rstrip(".")] if bare else self.linears(prefix)
        return [*self.activated(hidden), self.weights.linear(*self.pair(last))]

    def hidden(self, prefix: str) -> list[Layer]:
        return self.activated(self.linears(prefix))

    def linears(self, prefix: str) -> list[str]:
        """The names of a Sequential's linear layers, which stand at its even places."""
        found = [
            re.fullmatch(r"(\d+)\.(weight|bias)", n[len(prefix) :]) for n in self.names(prefix)
        ]
        places = sorted({int(match[1]) for match in found if match and int(match[1]) % 2 == 0})
        if not all(found) or places != list(range(0, 2 * len(places), 2)):
            raise _cannot_rebuild(f"has layers of its author's own under {prefix}")
        return [f"{prefix}{place}" for place in places]

    def activated(self, names: list[str]) -> list[Layer]:
        layers = []
        for name in names:
            layers += [self.weights.linear(*self.pair(name)), self.activation(after=name)]
        return layers

    def activation(self, after: str) -> Layer:
        if (chosen := self.kwargs.get("activation_fn")) is None:
            return Layer(op="tanh" if self.algorithm in _ACTOR_CRITICS else "relu")
        path = chosen.path if isinstance(chosen, Name) else "a function or class of its own"
        name = path.rpartition(".")[2].lower() if path.startswith("torch.nn.modules.") else ""
        if name == "prelu":
            prefix, _, place = after.rpartition(".")
            return self.weights.layer(
                "prelu", slope=self.saved[f"{prefix}.{int(place) + 1}.weight"]
            )
        if name == "rrelu":
            return self.weights.layer("prelu", slope=[(1 / 8 + 1 / 3) / 2])
        if name not in _ACTIVATIONS:
            raise _cannot_rebuild(f"has an activation that Scrimmage cannot rebuild ({path})")
        return Layer(op=_ACTIVATIONS[name])

    def pair(self, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
        if (weight := self.saved.get(f"{name}.weight")) is None:
            raise CheckpointError(
                f"This {self.algorithm} checkpoint lacks the tensor {name}.weight."
            )
        return weight, self.saved.get(f"{name}.bias", np.zeros(len(weight), np.float32))
