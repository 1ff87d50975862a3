"""What a checkpoint's name says of when in training it was saved."""

import os
import re
from decimal import Decimal
from enum import IntEnum
from pathlib import PurePath

_EXTENSION = re.compile(r"(\.[a-z][a-z_]*2?)+$")
_WRITTEN_DATE = re.compile(
    r"(?<!\d)(20\d\d([-_.])[01]\d\2[0-3]\d|[0-3]\d([-.])[0-3]\d\3(20)\d\d)(?!\d)"
    r"([-_t ][0-2]\d([-_.:h])[0-5]\d((\6|m)[0-5]\d)?(?!\d))?"
)
_DATE = re.compile(r"20(1[5-9]|[23]\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
_TIME_OF_DAY = re.compile(r"([01]\d|2[0-3])[0-5]\d([0-5]\d)?")
_UNIX_TIME = re.compile(r"1[5-9]\d{8}")
_NUMBER = (
    r"(?<![a-z\d])\d{1,3}(?:[_,]\d{3})*[_,]000(?![\da-z.])"  # 1_000_000
    r"|(?:(?<![a-z\d])-)?\d+(?:\.\d+)?(?:e[-+]?\d\d?(?!\d)|[kmb](?![a-z]))?"  # 500, -1.5, 1e6, 2M
)
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|[a-z]+")
_MULTIPLES = {"k": 10**3, "m": 10**6, "b": 10**9}
_MOST_DIGITS = 15

_COUNTS = (
    r"(time|global|env|train)?steps?|ts|frames?",
    r"iter(ation)?s?|itr?|updates?|gen(eration)?s?",
    r"ep(isode|och)?s?",
)
"""Words for what a number counts. Where a name has several, the earliest of these is its step."""
_NOT_A_COUNT = r"seed|run|trial|ver(sion)?|lr|gamma|rew(ard)?s?|ret(urn)?s?|score|loss|acc|elo"
_SCORE = re.compile(r"(rew(?:ard)?|ret(?:urn)?|score|loss)[_=]*-?\d+(?:\.\d+)?", re.IGNORECASE)
_FILE_WORDS = r"model|agent|actor|critic|policy|weights|net|checkpoint|ckpt|snapshot|save"
"""Words that a step may follow with nothing between, unlike those of `td3` and `connect4`."""
_STEP_FOLDER = re.compile(
    rf"(checkpoint|ckpt|(global_)?step|iter(ation)?|epoch)[-_=]?(?P<number>{_NUMBER})"
)


class Stage(IntEnum):
    """What a name says without a number, in the order of training."""

    BEST = 0
    OTHER = 1
    FINAL = 2


def stage_in_name(path: PurePath) -> Stage:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", path.name)}
    if words & {"final", "last", "latest"}:
        return Stage.FINAL
    return Stage.BEST if "best" in words else Stage.OTHER


def step_in_name(path: PurePath) -> int | None:
    """The step in a name such as `model_90.zip`, `dqn_1M.pt` or `checkpoint-500/model.pt`.

    A date, a seed and a reward are not steps. A name that leaves two readings has no step, so that
    a caller who needs one asks for it.
    """
    name = _WRITTEN_DATE.sub("_", _EXTENSION.sub("", path.name.lower()))
    labelled, bare = _numbers(name)
    counts = [[text for word, text in labelled if re.fullmatch(kind, word)] for kind in _COUNTS]
    abbreviated = [text for text in bare if text[-1] in _MULTIPLES]
    # The number in `ppo_1_final` may be a seed.
    if stage_in_name(path) is not Stage.OTHER and not name.endswith(tuple(bare)):
        bare = []
    folder = _STEP_FOLDER.fullmatch(path.parent.name.lower())
    for texts in (*counts, [folder["number"]] if folder else [], abbreviated, bare):
        if steps := {step for step in map(_whole, texts) if step is not None}:
            return steps.pop() if len(steps) == 1 else None
    return None


def name_of_run(name: str, step: int | None) -> str:
    """A checkpoint's path with a star for its step, date and score, which vary within a run."""
    folder, separator, file = name.rpartition(os.sep)
    file = _SCORE.sub(r"\1*", _WRITTEN_DATE.sub("*", file))
    file = re.sub(
        r"\d+", lambda n: "*" if _DATE.fullmatch(n[0]) and int(n[0]) != step else n[0], file
    )
    name = folder + separator + file
    for number in reversed([*re.finditer(_NUMBER, name, re.IGNORECASE)]):
        if _whole(number[0].lower()) == step:
            return f"{name[: number.start()]}*{name[number.end() :]}"
    return name


def _numbers(name: str) -> tuple[list[tuple[str, str]], list[str]]:
    """The numbers that a word beside them explains, each with that word, and those left over."""
    tokens = list(_TOKEN.finditer(name))
    free = {place for place, token in enumerate(tokens) if token["number"]}
    labelled = []
    for place, token in enumerate(tokens):
        if not re.fullmatch("|".join([*_COUNTS, _NOT_A_COUNT]), token[0]):
            continue
        sides = [side for side in (place + 1, place - 1) if side in free]
        # People write `step_500` and `500_steps`, unless the word is joined to one of them.
        if len(sides) == 2 and token.end() != tokens[place + 1].start():
            before = tokens[place - 1]
            is_plural = token[0].endswith("s") and not _DATE.fullmatch(before[0])
            if before.end() == token.start() or is_plural:
                sides.reverse()
        if sides:
            free.remove(sides[0])
            labelled.append((token[0], tokens[sides[0]][0]))
    bare = [tokens[place][0] for place in sorted(free) if _may_be_step(tokens, place)]
    return labelled, bare


def _may_be_step(tokens: list[re.Match[str]], place: int) -> bool:
    """Whether a number that no word explains is neither a part of a word nor of a date."""
    token = tokens[place]
    before = tokens[place - 1] if place else None
    if _DATE.fullmatch(token[0]) or (_UNIX_TIME.fullmatch(token[0]) and int(token[0]) % 1000):
        return False
    if before and _DATE.fullmatch(before[0]) and _TIME_OF_DAY.fullmatch(token[0]):
        return token[0].endswith("000")
    if token.string[token.end() : token.end() + 1].isalpha():
        return False
    is_joined = before is not None and before.end() == token.start()
    return not (before and is_joined) or bool(re.fullmatch(_FILE_WORDS, before[0]))


def _whole(text: str) -> int | None:
    """The count that `text` spells. A decimal such as 195.0 is a score, but 1.5M is a count."""
    digits = text.rstrip("".join(_MULTIPLES)).replace(",", "")
    if text.startswith("-") or len(text) > 2 * _MOST_DIGITS or re.fullmatch(r"\d+\.\d+", text):
        return None
    number = Decimal(digits) * _MULTIPLES.get(text[-1], 1)
    return int(number) if number < 10**_MOST_DIGITS and number == int(number) else None
