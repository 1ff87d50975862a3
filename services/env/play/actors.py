"""How each kind of policy acts: observations and memory in, actions and memory out.

A new kind is a subclass of `Actor` here, under its `PolicyKind` in `ACTORS`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Environment, Indices
from scrimmage.services.env.play.slot_state import random_actions
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.policies.names import PolicyKind

Memory = NDArray[Any] | None


class ActorInput(NamedTuple):
    """The rows that one policy decides in one step. Each array's first axis is `[rows]`."""

    action_space: Space
    slot: Indices
    seat: Indices
    observations: NDArray[Any]
    masks: NDArray[np.bool_]
    rng_keys: NDArray[np.uint64]
    memory: Memory


class Actor:
    """Plays one policy in one batch of episodes."""

    slow = False
    """Whether `act` may take so long that it must run in a thread."""
    acts = False
    """Whether it has an `act`. The others' rows are decided elsewhere."""

    def __init__(self, policy: Policy, env: Environment) -> None:
        self.policy, self.env = policy, env

    def recall(
        self, memory: NDArray[np.uint8], episode: Indices, slot: Indices, seat: Indices
    ) -> Memory:
        """What goes in beside the rows' observations. `memory` is `[slots, seats, bytes]`."""
        return memory[slot, seat, : self.policy.state_bytes] if self.policy.state_bytes else None

    def act(self, rows: ActorInput) -> tuple[NDArray[Any], Memory]:
        """The rows' actions and new memory."""
        raise NotImplementedError


class NetworkActor(Actor):
    """The policy service acts for it, so that many batches share one forward pass."""


class PopulationActor(NetworkActor):
    """A network with many sets of weights. Its memory is the number of the row's candidate."""

    def recall(
        self, memory: NDArray[np.uint8], episode: Indices, slot: Indices, seat: Indices
    ) -> Memory:
        return episode[slot] // self.policy.episodes_each


class CallerActor(Actor):
    """Whoever drives the batch, such as a live session, fills in these rows' actions."""


class ModelActor(Actor):
    """A language model. The policy service decides its rows one by one: see `model_turns`."""


class RandomActor(Actor):
    acts = True

    def act(self, rows: ActorInput) -> tuple[NDArray[Any], Memory]:
        return random_legal(rows.action_space, rows.rng_keys, rows.masks), None


def random_legal(space: Space, keys: NDArray[np.uint64], masks: NDArray[np.bool_]) -> NDArray[Any]:
    whole = np.concatenate([np.full(s.size, s.dtype.kind != "f") for s in space.leaves()])
    return random_actions(keys, masks, space.choices, *space.bounds, whole)


class BotActor(Actor):
    """A built-in or plug-in bot, which runs in the environment's process."""

    acts = True

    def act(self, rows: ActorInput) -> tuple[NDArray[Any], Memory]:
        return self.env.act(self.policy.id, rows.slot, rows.seat, rows.rng_keys), None


class SearchActor(BotActor):
    slow = True


ACTORS: dict[PolicyKind, type[Actor]] = {
    PolicyKind.NETWORK: NetworkActor,
    PolicyKind.POPULATION: PopulationActor,
    PolicyKind.CALLER: CallerActor,
    PolicyKind.RANDOM: RandomActor,
    PolicyKind.BUILTIN_BOT: BotActor,
    PolicyKind.PLUGIN_BOT: BotActor,
    PolicyKind.SEARCH: SearchActor,
    PolicyKind.LANGUAGE_MODEL: ModelActor,
}
