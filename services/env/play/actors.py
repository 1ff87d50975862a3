"""The actors, which choose the actions of every kind of policy.

A batch has one actor of each class in `ACTORS`, and `Traits.actor` says which one plays a policy.
An actor gets the rows of all its policies at once, so that networks can share a forward pass.
"""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import SlotError
from scrimmage.services.env.play.action_batch import ActionBatch, Block, NoAction, random_legal
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.play.illegal import mark_illegal
from scrimmage.services.env.play.model_turns import (
    AskModels,
    action_row,
    count_replies,
    model_turn,
    remember,
)
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.contracts.policies.language_models import ModelTurn
from scrimmage.shared.contracts.policies.names import ActorName
from scrimmage.shared.runtime.tasks import gather_or_cancel

if TYPE_CHECKING:
    from scrimmage.services.env.play.search.searcher import Searcher

Infer = Callable[[InferenceRequest], Awaitable[InferenceReply]]

_UNUSED_KEY_BITS = np.uint64(32)
"""Networks sample in float32, so only the upper half of each random key is sent."""


class ActorRows:
    """The rows that one actor decides in one step. Each array's first axis is `[rows]`."""

    def __init__(self, decisions: ActionBatch, block: Block, *, again: bool) -> None:
        span = block.rows
        self.side = block.side
        self.policies: list[Policy] = []
        self.counts: list[int] = []
        """How many rows each policy has. A policy's rows lie together."""
        for policy, own in block.groups:
            self.policies.append(policy)
            self.counts.append(own.stop - own.start)
        self.slot = decisions.slot[span]
        self.seat = decisions.seat[span]
        self.observations = decisions.observations[span]
        self.masks = decisions.masks[span]
        self.rng_keys = decisions.rng_keys[span]
        self.played = decisions.actions[span] if again else None
        """The actions that were played, if this step is being repeated from a session's log."""
        self.memory: Sequence[NDArray[Any] | None] = [None] * len(self.policies)
        """For each policy that has memory, `[count, state_bytes]`."""

    def by_policy(self) -> Iterator[tuple[Policy, slice]]:
        start = 0
        for policy, count in zip(self.policies, self.counts, strict=True):
            yield policy, slice(start, start + count)
            start += count


class Answer(NamedTuple):
    actions: NDArray[Any]
    """`[rows, width]`"""
    memory: Sequence[NDArray[Any] | None] = ()
    """Each policy's next memory, laid out as in `ActorRows.memory`. It is empty if none has any."""
    no_action: dict[int, NoAction] | None = None
    """The rows for which a policy gave no action."""
    env_seconds: float = 0.0
    """The time that the environment spent on it. Batches are sized by the cost of a step."""


class ActorContext(Protocol):
    """What an actor may use. `BatchDriver` provides it."""

    batch: EpisodeBatch
    infer: Infer
    ask: AskModels
    call_seconds: float

    async def call(self, work: Callable[..., Any], *args: Any, slow: bool = False) -> Any:
        """Run work that touches the environment."""


class Actor(ABC):
    def __init__(self, context: ActorContext) -> None:
        # The context owns its actors. A cycle would keep a finished batch's large arrays alive.
        self.context: ActorContext = weakref.proxy(context)
        self.batch = context.batch

    @abstractmethod
    async def act(self, rows: ActorRows) -> Answer:
        """Choose an action for each row."""


class NetworkActor(Actor):
    """Sends the rows of all networks and populations to the policy service as one request."""

    async def act(self, rows: ActorRows) -> Answer:
        request = self._request(rows)
        reply = await self.context.infer(request)
        if reply.overrides is not None:
            counts_overrides = [policy.counts_overrides for policy in rows.policies]
            counted = reply.overrides & np.repeat(counts_overrides, rows.counts)
            self.batch.count(Count.MASK_OVERRIDES, rows.slot[counted], rows.seat[counted])
        return Answer(reply.actions, reply.states)

    def _request(self, rows: ActorRows) -> InferenceRequest:
        batch = self.batch
        inputs = rows.side.observation_space
        outputs = rows.side.action_space
        observations = rows.observations[:, : inputs.size]
        if inputs.has_text and not any(policy.has_loader for policy in rows.policies):
            # Only a loader's model can read text, and its padding would burden the bus.
            observations = inputs.numbers_in(observations)
            inputs = inputs.without_text or inputs
        masks = rows.masks[:, : outputs.mask_size] if batch.spec.masked else None
        states = list(rows.memory)
        finds_overrides = False
        for index, (policy, own) in enumerate(rows.by_policy()):
            finds_overrides |= policy.counts_overrides
            if policy.episodes_each:  # A population is told which candidate plays each row.
                states[index] = batch.episode[rows.slot[own]] // policy.episodes_each
            if policy.unmasked and masks is not None:
                if not masks.flags.owndata:  # The play loop still checks against the true masks.
                    masks = masks.copy()
                masks[own] = True
        return InferenceRequest(
            policies=[policy.id for policy in rows.policies],
            kinds=[policy.kind for policy in rows.policies],
            counts=rows.counts,
            observation_space=inputs.text,
            action_space=outputs.text,
            observations=np.asarray(observations, inputs.row_dtype),
            masks=masks,
            rng_keys=None if batch.greedy else rows.rng_keys >> _UNUSED_KEY_BITS,
            states=states,
            finds_overrides=finds_overrides,
        )


class SearchActor(Actor):
    """Plays networks with search. The leaves of all of its rows go into shared requests."""

    @cached_property
    def _searcher(self) -> "Searcher":
        # Most jobs have no search, and start sooner without its kernels.
        from scrimmage.services.env.play.search.searcher import Searcher

        return Searcher(self.context)

    async def act(self, rows: ActorRows) -> Answer:
        moves = await self._searcher.moves(rows)
        return Answer(moves[:, None] + int(rows.side.action_space.bounds[0][0]))


class RandomActor(Actor):
    async def act(self, rows: ActorRows) -> Answer:
        return Answer(random_legal(rows.side.action_space, rows.rng_keys, rows.masks))


class BotActor(Actor):
    """Plays the bots that the environment brings: scripted ones, plug-ins and searches."""

    async def act(self, rows: ActorRows) -> Answer:
        slow = self.batch.any_slow and any(policy.traits.slow for policy in rows.policies)
        actions = await self.context.call(self._actions, rows, slow=slow)
        return Answer(actions, env_seconds=self.context.call_seconds)

    def _actions(self, rows: ActorRows) -> NDArray[Any]:
        size = rows.side.action_space.size
        actions = np.empty((len(rows.slot), size), self.batch.actions.dtype)
        try:  # `explaining_errors` would cost as much as a scripted bot's move.
            for policy, own in rows.by_policy():
                given = (rows.slot[own], rows.seat[own], rows.rng_keys[own])
                actions[own] = self.batch.env.act(policy.id, *given)[:, :size]
        except SlotError as error:
            raise self.batch.failure(error.slot, error.cause) from None
        return actions


class ModelActor(Actor):
    """Asks language models about all of their rows at the same time."""

    async def act(self, rows: ActorRows) -> Answer:
        space = rows.side.action_space
        turns = await self.context.call(self._turns, rows)
        calls = [AskModel(turn, logged_only=rows.played is not None) for turn in turns]
        answers = await gather_or_cancel(map(self.context.ask, calls))
        actions = np.zeros((len(turns), space.size), self.batch.actions.dtype)
        if rows.played is not None:  # A row whose replies are no longer logged keeps its action.
            actions[:] = rows.played[:, : space.size]
        no_action = {}
        for row, replies in enumerate(answers):
            if not replies:
                continue
            count_replies(self.batch, rows.slot[row : row + 1], rows.seat[row : row + 1], replies)
            last = replies[-1]
            if last.action is None:
                cause = f"twice gave no legal action, and was told: {last.problem}"
                no_action[row] = NoAction(cause, counts_as_illegal=not last.cut_off)
                mark_illegal(space, actions[row])
            else:
                actions[row] = action_row(space, last.action)
        for slot, turn, action in zip(rows.slot.tolist(), turns, actions, strict=True):
            remember(self.batch, slot, turn, action)
        return Answer(actions, no_action=no_action)

    def _turns(self, rows: ActorRows) -> list[ModelTurn]:
        return [
            model_turn(self.batch, policy, slot, seat)
            for policy, own in rows.by_policy()
            for slot, seat in zip(rows.slot[own].tolist(), rows.seat[own].tolist(), strict=True)
        ]


ACTORS: dict[ActorName, type[Actor]] = {
    "network": NetworkActor,
    "search": SearchActor,
    "bot": BotActor,
    "random": RandomActor,
    "model": ModelActor,
}
"""The caller has no actor: a live session fills in its client's rows before it steps."""
