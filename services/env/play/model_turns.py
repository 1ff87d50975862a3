"""The words that a language model is shown, and the counts of its replies."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Environment, Indices
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.play.scenes import texts_in
from scrimmage.shared.contracts.environments import texts
from scrimmage.shared.contracts.environments.space_schemas import value_schema
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.contracts.policies.language_models import (
    Chat,
    Exchange,
    ModelReply,
    ModelTurn,
    SeatText,
)

AskModels = Callable[[AskModel], Awaitable[list[ModelReply]]]

MAX_NUMBERS = 1024
"""The largest observation that is shown as bare numbers, where a game has no words for it."""
_REPLY_IS_ACTION = "Your whole reply is played as your action."
_REPLY_IN_JSON = "Reply with your action, as one JSON object with this schema:"


def model_turn(batch: EpisodeBatch, policy: Policy, slot: int, seat: int) -> ModelTurn:
    """The question that a language model is asked for one seat."""
    episode = batch.log_number(slot)
    step = int(batch.slot_state.length[slot])
    with batch.explaining_errors():
        text = seat_text(batch.env, slot, seat)
    space = batch.spec.sides[batch.spec.seat_sides[seat]].action_space
    chat = None
    if space.has_text:
        kept = batch.chats.get(slot, {}).get(seat)
        earlier = [each for each in kept.earlier if each.step < step] if kept else []
        if space.is_one_text:
            chat = Chat(next(space.leaves()).max_length, earlier)
        else:
            chat = Chat(texts.MAX_TEXT_BYTES, earlier, space.text)
        if text.rules == next((each.rules for each in reversed(earlier) if each.rules), None):
            text = replace(text, rules="")
    return ModelTurn(policy.id, policy.model, episode, step, seat, text, chat)


def action_row(space: Space, action: list[int] | str) -> NDArray[Any]:
    """The row for the action of a model's reply."""
    if not isinstance(action, str):
        return np.array(action)
    if space.is_one_text:
        return next(space.leaves()).pack(action)
    return space.pack(json.loads(action))


def remember(batch: EpisodeBatch, slot: int, turn: ModelTurn, action: NDArray[Any]) -> None:
    """Add a turn to its seat's chat, if it has one. `action` is the row that the model gave."""
    if turn.chat:
        space = batch.spec.sides[batch.spec.seat_sides[turn.seat]].action_space
        exchange = Exchange(turn.step, turn.text.rules, turn.text.view, _as_reply(space, action))
        chat = replace(turn.chat, earlier=[*turn.chat.earlier, exchange])
        batch.chats.setdefault(slot, {})[turn.seat] = chat


def _as_reply(space: Space, action: NDArray[Any]) -> str:
    """The inverse of `action_row`. It is empty if the model gave no legal action."""
    first_text, _ = next(iter(space.text_parts.values()))
    if space.is_one_text or action[first_text.start] == texts.NO_TEXT:
        return str(texts.decoded(action[first_text]))
    return str(texts.as_json(space.unpack(action)))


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
    rules = f"{spec.description or spec.id}\nEarn all the reward you can."
    view = words.get("view") or _observed(spec, side, env.frame.observation[slot, seat])
    if side.action_space.is_one_text:
        return SeatText(words.get("rules") or f"{rules} {_REPLY_IS_ACTION}", view, [])
    if side.action_space.has_text:
        schema = json.dumps(value_schema(side.action_space, bounded=True))
        return SeatText(f"{words.get('rules') or rules}\n{_REPLY_IN_JSON}\n{schema}", view, [])
    actions = _legal_actions(spec, side, env.frame.mask[slot, seat])
    if names := words.get("legal"):
        values = list(actions[0].values())
        actions = [
            {
                name if name and names.count(name) == 1 else f"{name}_{value}": value
                for name, value in zip(names, values, strict=True)
            }
        ]
    return SeatText(words.get("rules") or rules, view, actions)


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


def _observed(spec: EnvSpec, side: Side, row: NDArray[np.generic]) -> str:
    """An observation's texts, and then its numbers."""
    space = side.observation_space
    lines = texts_in(space, row)
    if space.without_text:
        lines.append(_numbers(spec, side, space.numbers_in(row)))
    return "\n".join(lines)


def _numbers(spec: EnvSpec, side: Side, row: NDArray[np.generic]) -> str:
    size = len(row)
    if size > MAX_NUMBERS:
        message = (
            f"A language model cannot play {spec.id}: its observation is {size:,} numbers, and it "
            "has no words for them."
        )
        raise ScrimmageError("space_mismatch", message, 422)
    numbers = [f"{value:.5g}" for value in row.tolist()]
    if len(spec.observation_names) != size:
        return f"You are {side.name}. You observe: [{', '.join(numbers)}]"
    return "\n".join(map(": ".join, zip(spec.observation_names, numbers, strict=True)))
