"""The messages that a language model is sent."""

from scrimmage.shared.contracts.policies.language_models import (
    PLACEHOLDER,
    ModelOptions,
    ModelReply,
    SeatText,
)

Messages = list[dict[str, str]]

_HOW_TO_ANSWER = 'End your reply with "Answer:" and the action that you choose.'
TEMPLATE = "{rules}\n\n{view}\n\nLegal actions: {actions}\n\n" + _HOW_TO_ANSWER


def first_prompt(text: SeatText, options: ModelOptions) -> Messages:
    parts = {"rules": text.rules, "view": text.view, "actions": _listed(text)}
    content = PLACEHOLDER.sub(lambda found: parts[found[1]], options.template or TEMPLATE)
    system = [{"role": "system", "content": options.system}] if options.system else []
    return [*system, {"role": "user", "content": content}]


def second_prompt(text: SeatText, refused: ModelReply) -> Messages:
    """The conversation so far, and why its reply was not played."""
    again = f"{refused.problem} Legal actions: {_listed(text)}\n\n{_HOW_TO_ANSWER}"
    # Some servers refuse an empty message.
    said = {"role": "assistant", "content": refused.reply or "..."}
    return [*refused.prompt, said, {"role": "user", "content": again}]


def _listed(text: SeatText) -> str:
    has_commas = any("," in name for names in text.actions for name in names)
    lists = [(" | " if has_commas else ", ").join(names) for names in text.actions]
    return lists[0] if len(lists) == 1 else "; and ".join(f"one of {each}" for each in lists)
