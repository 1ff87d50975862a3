"""The words that a language model is shown, and the counts of its replies."""

from collections.abc import Awaitable, Callable

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Environment, Indices
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.contracts.policies.language_models import ModelReply, ModelTurn, SeatText

AskModels = Callable[[AskModel], Awaitable[list[ModelReply]]]

MAX_NUMBERS = 1024
"""The largest observation that is shown as bare numbers, where a game has no words for it."""


def model_turn(batch: EpisodeBatch, policy: Policy, slot: int, seat: int) -> ModelTurn:
    """The question that a language model is asked for one seat."""
    episode = batch.log_number(slot)
    step = int(batch.slot_state.length[slot])
    with batch.explaining_errors():
        text = seat_text(batch.env, slot, seat)
    return ModelTurn(policy.id, policy.model, episode, step, seat, text)


def count_replies(
    batch: EpisodeBatch, slot: Indices, seat: Indices, replies: list[ModelReply]
) -> None:
    """Add one row's replies and tokens to its episode's counts. `slot` and `seat` are `[1]`."""
    for reply in replies:
        counted = {
            Count.REPLIES: 1,
            Count.PROMPT_TOKENS: reply.prompt_tokens,
            Count.COMPLETION_TOKENS: reply.completion_tokens,
            Count.CUT_OFF_REPLIES: reply.cut_off,
            Count.ILLEGAL_REPLIES: reply.action is None and not reply.cut_off,
        }
        for count, amount in counted.items():
            batch.count(count, slot, seat, amount)
        if reply.estimated:
            batch.warn(slot, "A server gave no token counts, so they are guessed from the text.")


def seat_text(env: Environment, slot: int, seat: int) -> SeatText:
    """The environment's own words, and for whatever it lacks, plain ones from its description."""
    spec = env.spec
    words = env.words(slot, seat)
    side = spec.sides[spec.seat_sides[seat]]
    actions = _legal_actions(spec, side, env.frame.mask[slot, seat])
    if names := words.get("legal"):
        values = list(actions[0].values())
        actions = [
            {
                name if name and names.count(name) == 1 else f"{name}_{value}": value
                for name, value in zip(names, values, strict=True)
            }
        ]
    return SeatText(
        rules=words.get("rules") or f"{spec.description or spec.id}\nEarn all the reward you can.",
        view=words.get("view") or _numbers(spec, side, env.frame.observation[slot, seat]),
        actions=actions,
    )


def _legal_actions(spec: EnvSpec, side: Side, mask: NDArray[np.bool_]) -> list[dict[str, int]]:
    space = side.action_space
    columns = []
    first = 0
    named = len(spec.action_names) == space.mask_size
    for column, (count, low) in enumerate(zip(space.choices, space.bounds[0], strict=True)):
        legal = np.flatnonzero(mask[first : first + count]) if spec.masked else range(count)
        prefix = "action" if space.size == 1 else f"part{column}"
        values = {choice: int(low + choice) for choice in legal}
        columns.append(
            {
                spec.action_names[first + choice] if named else f"{prefix}_{value}": value
                for choice, value in values.items()
            }
        )
        first += count
    return columns


def _numbers(spec: EnvSpec, side: Side, row: NDArray[np.generic]) -> str:
    if (size := side.observation_space.size) > MAX_NUMBERS:
        message = (
            f"A language model cannot play {spec.id}: its observation is {size:,} numbers, and it "
            "has no words for them."
        )
        raise ScrimmageError("space_mismatch", message, 422)
    numbers = [f"{value:.5g}" for value in row[:size].tolist()]
    if len(spec.observation_names) != size:
        return f"You are {side.name}. You observe: [{', '.join(numbers)}]"
    return "\n".join(map(": ".join, zip(spec.observation_names, numbers, strict=True)))
