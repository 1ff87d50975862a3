"""Reads an action from a language model's reply. A reply that leaves a doubt gives no action."""

import json
import re
from typing import NamedTuple

import numpy as np

from scrimmage.shared.contracts.environments import texts
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.policies.language_models import Chat

_THOUGHT = re.compile(
    r"(?:\A|<think>|\[THINK\])(.*?)(?:</think>|\[/THINK\])|(?:<think>|\[THINK\])(.*)", re.DOTALL
)
_OPENING_TAG = re.compile(r"<think>|\[THINK\]")
_MARK = re.compile(
    r"""
      <answer>
    | \\boxed\{
    | (?P<quote>["'])(?:final[_ ])?answer(?P=quote)\s*:    # A key in JSON.
    | (?<!["'`])\banswer(?:[ ]is)?[*_ ]*:                  # In quotes, it only cites the prompt.
    | ^[#*_ ]*(?:final[ ])?answer[*_ \r]*$                 # A heading.
    | (?P<sentence>\banswer[ ]is\b)
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_FIRST_LINE = re.compile(r"(?:```\w*[ \r]*\n|[^\w\n]*\n|_+\n)*(.{0,1000})")
"""The first line with words, after any that only open a code fence, a formula or an emphasis."""
_DECORATION = r"(?:\\[a-z]+\{|[\W_])*"
_ANNOUNCEMENT = re.compile(
    rf"{_DECORATION}(?:(?:I(?:'ll| will)? )?(?:play|choose|pick|take|action|move){_DECORATION})?",
    re.IGNORECASE,
)
"""What may stand between a mark and its action without changing the meaning."""
_PLAIN_WORDS = re.compile(r"(?!.*(?:\bnot|n't)\b)\W*[a-z' ]+[*_`]*", re.IGNORECASE)
_NUMBER = re.compile(
    rf"{_DECORATION}(?<!-)(\d+)"
    r"(?=[\W_]*$|[}\"'*`$<]|[,;] +[^\W\d]| +(?:\(|(?:because|since|which|to|as)\b))"
)
_ALTERNATIVE = re.compile(r"[\W_]*(?:\b(?:or|and)\b|[,/|])[\W_]*")


class ModelAnswer(NamedTuple):
    """An action, or why the reply gives none."""

    action: list[int] | str | None
    problem: str | None = None


class _Mention(NamedTuple):
    name: str | None
    """None for a name that differs from a legal one only by its numbers, and so is illegal."""
    start: int
    end: int


def split_thoughts(content: str) -> tuple[str, str]:
    """The reasoning and the reply, where a server leaves the reasoning in tags."""
    thoughts = (_OPENING_TAG.sub("", "".join(found)).strip() for found in _THOUGHT.findall(content))
    return "\n".join(thoughts), _THOUGHT.sub("", content).strip()


def read_text(reply: str, chat: Chat, cut_off: bool) -> ModelAnswer:
    """Where the action is text, a whole reply is the action. A cut-off one is never played."""
    if cut_off:
        return ModelAnswer(None, "Your reply reached the token limit. Be brief.")
    if not reply:
        return ModelAnswer(None, "Your reply is empty.")
    try:
        texts.encoded(reply, chat.max_length)
        return ModelAnswer(_json_action(reply, chat.parts) if chat.parts else reply)
    except ValueError as error:
        return ModelAnswer(None, f"Your reply cannot be played: {error}.")


def _json_action(reply: str, parts: str) -> str:
    """The reply's last JSON object. Raises ValueError unless it is a legal action."""
    space = Space.from_json(json.loads(parts))
    action = texts.json_objects(reply)
    if not isinstance(action, dict) or action.keys() != space.parts.keys():
        raise ValueError(f"it needs a JSON object with the fields {', '.join(space.parts)}")
    row = space.pack(action).astype(np.float64)
    low, high = space.bounds
    fits = np.isfinite(row) & (low <= row) & (row <= high)
    fits &= (row == row.round()) | (space.choices == 0)
    for name, columns in space.columns.items():
        if not fits[columns].all():
            raise ValueError(f"{name} has a number that the schema does not allow")
    return str(texts.as_json(action))


def read_answer(reply: str, actions: list[dict[str, int]], cut_off: bool = False) -> ModelAnswer:
    """The last marked answer. A whole reply without one counts if it names only one action."""
    reply = reply.replace("\\_", "_")
    marked = _last_marked(reply, actions, cut_off)
    if marked is None:
        names = None if cut_off else _only_named(reply, actions)
        problem = "Your reply names no legal action."
        if any(mention.name for legal in actions for mention in _mentions(reply, legal)):
            problem = "Your reply names several actions, and marks none as its answer."
    else:
        names = _chosen(marked, reply, actions)
        problem = f'"{marked.strip()[:80]}" is not a legal action.'
    if cut_off and (names is None or _may_go_on(reply, names[-1], actions[-1])):
        return ModelAnswer(None, "Your reply reached the token limit before its answer. Be brief.")
    if names is None:
        return ModelAnswer(None, problem)
    return ModelAnswer([legal[name] for name, legal in zip(names, actions, strict=True)])


def _last_marked(reply: str, actions: list[dict[str, int]], cut_off: bool) -> str | None:
    """The line that follows the last mark."""
    for mark in reversed(list(_MARK.finditer(reply))):
        found = _FIRST_LINE.match(reply, mark.end())
        assert found
        line = found[1].partition("</answer>")[0]
        # "The answer is" also occurs in passing, and in reasoning that was cut off.
        if not mark["sentence"] or (not cut_off and _opens_with_action(line, actions[0])):
            return line
    return None


def _opens_with_action(line: str, legal: dict[str, int]) -> bool:
    mentions = _mentions(line, legal)
    opens_with_name = mentions and _ANNOUNCEMENT.fullmatch(line, 0, mentions[0].start)
    return bool(opens_with_name or _NUMBER.match(line))


def _chosen(marked: str, reply: str, actions: list[dict[str, int]]) -> list[str] | None:
    """The first name for each column. What follows is comment, as in "cell_4, to block cell_8"."""
    if len(actions) == 1:
        name = _chosen_alone(marked, reply, actions[0])
        return None if name is None else [name]
    names = []
    for legal in actions:
        mentions = _mentions(marked, legal)
        if not mentions or mentions[0].name is None:
            return None
        names.append(mentions[0].name)
        # Two columns may have the same names, so each mention is used once.
        marked = marked[: mentions[0].start] + marked[mentions[0].end :]
    return names


def _chosen_alone(marked: str, reply: str, legal: dict[str, int]) -> str | None:
    mentions = _mentions(marked, legal)
    number = _NUMBER.match(marked)
    if number and (not mentions or number.start(1) < mentions[0].start):
        return _numbered(number[1], legal)
    if not mentions:
        return None
    first, *others = mentions
    is_question = marked[first.end :].lstrip("*_` ").startswith("?")
    is_list = others and _ALTERNATIVE.fullmatch(marked, first.end, others[0].start)
    if is_question or is_list:
        return None
    lead = marked[: first.start]
    is_only_one = _PLAIN_WORDS.fullmatch(lead) and _only_named(reply, [legal])
    return first.name if _ANNOUNCEMENT.fullmatch(lead) or is_only_one else None


def _only_named(reply: str, actions: list[dict[str, int]]) -> list[str] | None:
    """For each column, the one action that the reply names, however often."""
    names = []
    for legal in actions:
        named = {mention.name for mention in _mentions(reply, legal)}
        number = re.fullmatch(rf"{_DECORATION}(?<!-)(\d+)[\W_]*", reply)
        if number and not named and len(actions) == 1:
            named = {_numbered(number[1], legal)}
        name = named.pop() if len(named) == 1 else None
        if name is None:
            return None
        names.append(name)
    return names


def _may_go_on(reply: str, name: str, legal: dict[str, int]) -> bool:
    """Whether a reply was cut off in what may be a longer name, as cell_1 begins cell_12."""
    ends_in_name = reply.rstrip("-_").lower().endswith(name.rpartition("_")[2].lower())
    return ends_in_name and any(other != name and other.startswith(name) for other in legal)


def _mentions(text: str, legal: dict[str, int]) -> list[_Mention]:
    """The actions that `text` names, in order. Case counts only where names differ by it."""
    alike: dict[str, list[str]] = {}
    for name in sorted(legal, key=len, reverse=True):
        alike.setdefault(_loose(name), []).append(name)
    patterns: dict[str | None, str] = {
        name: f"(?i:{loose})" if len(names) == 1 else re.escape(name)
        for loose, names in alike.items()
        for name in names
    }
    renumbered = {r"\d+".join(re.split(r"\d+", loose)): None for loose in alike}
    patterns[None] = f"(?i:{'|'.join(renumbered)})"
    any_name = "|".join(f"({pattern})" for pattern in patterns.values())
    by_group = list(patterns)
    found = re.finditer(rf"(?<![^\W_])(?<![^\W_]_)(?:{any_name})(?!_?[^\W_])", text)
    return [_Mention(by_group[(each.lastindex or 1) - 1], *each.span()) for each in found]


def _loose(name: str) -> str:
    words = [re.escape(word).replace(",", ", ?") for word in re.split(r"[\s_]+", name.lower())]
    return r"[\s_]+".join(words)


def _numbered(number: str, legal: dict[str, int]) -> str | None:
    """A bare number, such as 4, stands for the one action that ends in it."""
    names = [name for name in legal if re.fullmatch(rf"[^\W\d]+_{number}", name)]
    return names[0] if len(names) == 1 else None
