"""Reads an action from a language model's reply."""

import re
from typing import NamedTuple

_MARKED = re.compile(
    r"<answer>(.*?)</answer>|\\boxed\{(.*)\}|\banswer(?: is)?[*_ ]*:[*_\s]*(?!<answer>)(.+)",
    re.IGNORECASE,
)
_THOUGHT = re.compile(r"(?:\A|<think>)(.*?)</think>|<think>(.*)", re.DOTALL)
_DECORATION = " \t\n*_`'\"[]()<>{}$.!"


class Answer(NamedTuple):
    """An action, or why the reply gives none."""

    action: list[int] | None
    problem: str | None = None


def split_thoughts(content: str) -> tuple[str, str]:
    """The reasoning and the reply, where a server leaves the reasoning in `<think>` tags."""
    thoughts = (
        "".join(found).replace("<think>", "").strip() for found in _THOUGHT.findall(content)
    )
    return "\n".join(thoughts), _THOUGHT.sub("", content).strip()


def read_answer(reply: str, actions: list[dict[str, int]]) -> Answer:
    """The last marked answer or, if there is none, the last legal action that `reply` names."""
    if marks := _MARKED.findall(reply):
        marked = "".join(marks[-1]).strip()
        # What follows a marked action is comment, as in "Answer: cell_4, since it blocks cell_8".
        action = _action(marked, actions, 0)
        return Answer(action, None if action else f'"{marked[:80]}" is not a legal action.')
    action = _action(reply, actions, -1)
    return Answer(action, None if action else "Your reply names no legal action.")


def _action(text: str, actions: list[dict[str, int]], which: int) -> list[int] | None:
    values = []
    for legal in actions:
        named = _mentions(text, legal) or (_numbered(text, legal) if len(actions) == 1 else [])
        if not named or (which == 0 and _opens_with_illegal(text, named[0], legal)):
            return None
        values.append(legal[named[which]])
    return values


def _mentions(text: str, legal: dict[str, int]) -> list[str]:
    """The legal names in `text`, in order. Case counts only where names differ by it."""
    text = text.replace("\\_", "_")
    alike: dict[str, list[str]] = {}
    for name in sorted(legal, key=len, reverse=True):
        alike.setdefault(_loose(name), []).append(name)
    patterns = {
        name: f"(?i:{loose})" if len(names) == 1 else re.escape(name)
        for loose, names in alike.items()
        for name in names
    }
    any_name = "|".join(f"({pattern})" for pattern in patterns.values())
    names = list(patterns)
    found = re.finditer(rf"(?<![^\W_])(?<![^\W_]_)(?:{any_name})(?!_?[^\W_])", text)
    return [names[(each.lastindex or 1) - 1] for each in found]


def _loose(name: str) -> str:
    words = [re.escape(word).replace(",", ", ?") for word in re.split(r"[\s_]+", name.lower())]
    return r"[\s_]+".join(words)


def _numbered(text: str, legal: dict[str, int]) -> list[str]:
    """A text that is only a number, such as "4", names the one action that ends in it."""
    number = text.strip(_DECORATION)
    names = [name for name in legal if re.fullmatch(r"[^\W\d]+_\d+", name)]
    names = [name for name in names if name.endswith(f"_{number}")]
    return names if number.isdecimal() and len(names) == 1 else []


def _opens_with_illegal(marked: str, first_legal: str, legal: dict[str, int]) -> bool:
    """Whether it is like "cell_0, to block cell_4", whose own choice is not legal."""
    choice = re.split(r"[,;.] +(?=[^\W\d])| (?:because|since|to|as|which)\b| \(", marked)[0]
    alone = re.fullmatch(r"[^\W\d]+[ _]?\d+", choice.strip(_DECORATION))
    return bool(alone) and first_legal not in _mentions(choice, legal)
