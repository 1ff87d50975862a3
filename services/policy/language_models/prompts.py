"""The messages that a language model is sent."""

from scrimmage.shared.contracts.policies.language_models import (
    PLACEHOLDER,
    ModelOptions,
    ModelReply,
    ModelTurn,
    SeatText,
)

Messages = list[dict[str, str]]

_HOW_TO_ANSWER = 'End your reply with "Answer:" and the action that you choose.'
TEMPLATE = "{rules}\n\n{view}\n\nLegal actions: {actions}\n\n" + _HOW_TO_ANSWER


def first_prompt(turn: ModelTurn, options: ModelOptions) -> Messages:
    """A turn's own messages. Where the episode is one chat, they follow `earlier_messages`."""
    if turn.chat:
        opening = [] if turn.chat.earlier else _system(options)
        return [*opening, _asked_in_chat(turn.text.rules, turn.text.view, options)]
    text = turn.text
    asked = _asked(options.template or TEMPLATE, text.rules, text.view, _listed(text))
    return [*_system(options), asked]


def second_prompt(turn: ModelTurn, refused: ModelReply) -> Messages:
    """The turn's messages so far, and why its reply was not played."""
    again = str(refused.problem)
    if not turn.chat:
        again += f" Legal actions: {_listed(turn.text)}\n\n{_HOW_TO_ANSWER}"
    return [*refused.prompt, _message("assistant", refused.reply), _message("user", again)]


def earlier_messages(turn: ModelTurn, options: ModelOptions) -> Messages:
    """The chat before this turn, without reasoning and without replies that were not played."""
    if not (turn.chat and turn.chat.earlier):
        return []
    messages = _system(options)
    for exchange in turn.chat.earlier:
        messages.append(_asked_in_chat(exchange.rules, exchange.view, options))
        messages.append(_message("assistant", exchange.reply))
    return messages


def _system(options: ModelOptions) -> Messages:
    return [_message("system", options.system)] if options.system else []


def _asked_in_chat(rules: str, view: str, options: ModelOptions) -> dict[str, str]:
    template = options.template or ("{rules}\n\n{view}" if rules else "{view}")
    return _asked(template, rules, view, "any text")


def _asked(template: str, rules: str, view: str, actions: str) -> dict[str, str]:
    parts = {"rules": rules, "view": view, "actions": actions}
    return _message("user", PLACEHOLDER.sub(lambda found: parts[found[1]], template))


def _message(role: str, content: str) -> dict[str, str]:
    # Some servers refuse an empty message.
    return {"role": role, "content": content or "..."}


def _listed(text: SeatText) -> str:
    has_commas = any("," in name for names in text.actions for name in names)
    lists = [(" | " if has_commas else ", ").join(names) for names in text.actions]
    return lists[0] if len(lists) == 1 else "; and ".join(f"one of {each}" for each in lists)
