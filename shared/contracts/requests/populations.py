"""Populations: many candidates for one small network, a row of weights each."""

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, model_validator

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import Side
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.jobs.plans import Plan, Policy
from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.options import HiddenActivation, PopulationOptions
from scrimmage.shared.contracts.policies.names import PolicyKind
from scrimmage.shared.contracts.policies.networks import Description, Input, Misfit, flat_size
from scrimmage.shared.contracts.requests.runs import (
    Count,
    Entrant,
    Name,
    RecordableRequest,
    Request,
    max_episodes,
)

MAX_CANDIDATES = 100_000

Hidden = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], Field(max_length=8)]
WeightRow = Annotated[list[float], Field(fail_fast=True)]
PopulationFields: Any = fields_of(PopulationOptions, hidden=Hidden)


@dataclass(frozen=True)
class Layout:
    """Where a network's tensors lie in a row of weights.

    Each layer has its weight `[outputs, inputs]` in C order, then its bias. A Gaussian policy ends
    with the log standard deviation of each action.
    """

    sizes: tuple[int, ...]
    """The widths of the inputs, of each hidden layer, and of the outputs."""
    gaussian: bool = False

    @staticmethod
    def of(observations: Space, actions: Space, hidden: list[int], gaussian: bool) -> "Layout":
        if actions.has_text or not observations.without_text:
            raise Misfit(f"A network needs numbers, and has {observations} and {actions} here.")
        if actions.choices.any() and not actions.choices.all():
            raise Misfit(f"Actions must be all discrete or all continuous, and not {actions}.")
        if gaussian and actions.choices.any():
            raise Misfit(f"A Gaussian policy needs continuous actions, and not {actions}.")
        outputs = actions.mask_size or actions.size
        return Layout((flat_size(observations), *hidden, outputs), gaussian)

    @property
    def parameters(self) -> int:
        in_layers = sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))
        return in_layers + self.gaussian * self.sizes[-1]

    @property
    def description(self) -> Description:
        """How observations become its inputs: flattened, with discrete parts one-hot."""
        return Description(inputs=(Input(shape=self.sizes[:1]),), outputs=self.sizes[-1])

    def layers(self, weights: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Views of `weights` `[..., parameters]`: each layer's weight and bias."""
        layers = []
        start = 0
        for inputs, outputs in pairwise(self.sizes):
            stop = start + inputs * outputs
            weight = weights[..., start:stop].reshape(*weights.shape[:-1], outputs, inputs)
            layers.append((weight, weights[..., stop : stop + outputs]))
            start = stop + outputs
        return layers

    def log_std(self, weights: NDArray[Any]) -> NDArray[Any]:
        """A view `[..., actions]`, which is empty unless the policy is Gaussian."""
        return weights[..., self.parameters - self.gaussian * self.sizes[-1] :]


@dataclass
class Population:
    """What the store holds of a population, until its job ends."""

    weights: NDArray[np.float32]
    """`[candidates, parameters]`"""
    hidden: list[int]
    activation: HiddenActivation
    gaussian: bool


class PackedWeights(Request):
    shape: tuple[Count, Count]
    """`[candidates, parameters]`"""
    float32: str
    """Base64 of the little-endian numbers, in C order."""

    @staticmethod
    def of(weights: NDArray[Any]) -> "PackedWeights":
        rows, columns = weights.shape
        with np.errstate(over="ignore"):
            text = base64.b64encode(weights.astype("<f4").tobytes()).decode()
        return PackedWeights(shape=(rows, columns), float32=text)

    def unpacked(self) -> NDArray[np.float32]:
        try:
            data = base64.b64decode(self.float32, validate=True)
            return np.frombuffer(data, "<f4").reshape(self.shape)
        except ValueError:
            message = f"weights.float32 must be base64 of {math.prod(self.shape):,} numbers."
            raise ScrimmageError("invalid_request", message, 422) from None


class PopulationRequest(PopulationFields, RecordableRequest):
    """Candidates for one network, which all play the same episodes. None is stored as a policy."""

    kind = JobKind.POPULATION

    weights: PackedWeights | Annotated[list[WeightRow], Field(fail_fast=True)]
    """A row for each candidate: each layer's weight `[outputs, inputs]`, then its bias."""
    policies: list[Name | Entrant] = Field([], max_length=10_000)
    """The opponents, one for each other side."""
    keep_seconds: float | None = Field(3600, ge=1, le=1e10)
    """How long to keep its results once it has ended. Its weights are dropped at once."""

    @property
    def shape(self) -> tuple[int, int]:
        if isinstance(self.weights, PackedWeights):
            return self.weights.shape
        return len(self.weights), len(self.weights[0])

    @model_validator(mode="after")
    def _within_limits(self, info: ValidationInfo) -> Self:
        rows = self.weights
        if isinstance(rows, list) and (len(set(map(len, rows))) != 1 or not rows[0]):
            raise ValueError("weights need a row for each candidate, all of one length")
        if self.shape[0] > MAX_CANDIDATES:
            raise ValueError(f"a population has at most {MAX_CANDIDATES:,} candidates")
        if self.shape[0] * self.episodes > (limit := max_episodes(info)):
            raise ValueError(f"a population has at most {limit:,} episodes in all")
        if self.side > len(self.policies):
            raise ValueError(f"side {self.side} needs an opponent for each side before it")
        return self

    def detached(self, job_id: str) -> tuple[Self, bytes]:
        given = self.weights
        packed = given if isinstance(given, PackedWeights) else PackedWeights.of(np.array(given))
        weights = packed.unpacked()
        if not (finite := np.isfinite(weights).all(axis=1)).all():
            message = f"Candidate {finite.argmin()} has weights that are not finite in float32."
            raise ScrimmageError("nan_weights", message, 422)
        data = wire.dump(Population(weights, self.hidden, self.hidden_activation, self.gaussian))
        name = f"population:{job_id}:{hashlib.sha256(data).hexdigest()[:16]}"
        players = list(self.policies)
        players.insert(self.side, Entrant(policy=name, name="population"))
        rest = {"policies": players, "weights": packed.model_copy(update={"float32": ""})}
        return self.model_copy(update=rest), data

    def check_players(self, sides: Sequence[str], players: int) -> None:
        if players != len(sides):
            message = (
                f"{self.env} has {len(sides)} side{'s' * (len(sides) > 1)}, so the candidates need "
                f"{len(sides) - 1} opponent{'s' * (len(sides) != 2)}, but got {players - 1}."
            )
            raise ScrimmageError("wrong_policy_count", message, 422)

    def own_policy(self, position: int, side: Side, rotation: int) -> Policy | None:
        entrant = self.policies[position]
        if position != self.side or not isinstance(entrant, Entrant):
            return None
        layout = Layout.of(side.observation_space, side.action_space, self.hidden, self.gaussian)
        if layout.parameters != self.shape[1]:
            raise Misfit(
                f"Layers of {list(layout.sizes)} take {layout.parameters:,} weights for each "
                f"candidate on {self.env}, but each has {self.shape[1]:,}."
            )
        each = self.each(rotation)
        return Policy(id=str(entrant.policy), kind=PolicyKind.POPULATION, episodes_each=each)

    def each(self, rotation: int) -> int:
        """How many episodes a candidate plays."""
        return self.episodes + -self.episodes % rotation

    def scheduled(self, plan: Plan | None) -> int:
        return self.shape[0] * self.each(plan.rotation if plan else 1)
