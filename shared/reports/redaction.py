"""Finds tokens, keys and passwords, so that a file which is sent to others holds none.

A secret is known by its place: it is the value of a name such as `api_key`, a URL's user or query,
or the value of such an environment variable. Once found, it is hidden wherever else it appears.
"""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

HIDDEN = "***"
_SHORTEST_TRACED = 6
"""A shorter value is hidden only in its own place, since it may well be part of other text."""
_NAME = (
    r"(?:(?:secret|pass(?:word|wd|phrase)|credential)\w{0,30}|token|authorization|cookie|signature"
    r"|(?:api|access|private)[-_]?keys?|(?-i:Key)|(?<![a-z])(?:key|auth|pass|pwd?|bearer|jwt))"
    r"(?:[-_]?(?:id|\d+))?"
)
_SECRET_NAME = re.compile(rf"{_NAME}$|^SCRIMMAGE_KEY_", re.IGNORECASE)
_PLACES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://(?P<secret>[^\s/'\"]+)@",
        r"://(?P<secret>[^\s/:'\"]+:(?!\d+/)[^\s@'\"]+)@",  # The password may hold a slash.
        r"://[^\s?#'\"]*[?#](?P<secret>[^\s'\")]+)",
        r"\b(?:Bearer|(?-i:Basic)) +(?P<secret>[\w.~+/=-]{8,})",
        rf"\w-{_NAME}: *(?P<secret>[^\s,)'\"]+)",  # An HTTP header.
        rf"--[\w-]{{0,30}}{_NAME} +(?P<secret>[^\s'\"-][^\s'\"]*)",  # A flag inside an argument.
        rf"{_NAME}\\?[\"']?\s*[=:]\s*\\?\"(?P<secret>(?:[^\"\\]|\\[^\"]|\\\"(?![,)}}]))+)",
        rf"{_NAME}[\"']?\s*[=:]\s*\\?'(?P<secret>(?:[^'\\]|\\[^']|\\'(?![,)}}]))+)",
        rf"{_NAME}[\"']?\s*[=:]\s*(?P<secret>[\[{{(][^\]}})]+[\]}})])",
        rf"{_NAME}(?:\s*=|[\"']\s*:)\s*(?P<secret>[^\s,)}}'\"\\\[{{(][^\s,)}}'\"]*)",
        r"(?<![\w/-])(?P<secret>(?-i:sk-[\w-]{20,}|(?:hf|ghp)_[A-Za-z0-9]{30,}))",
    )
]


class Redactor:
    """Hides the secrets that are found in `sources`, which are text or JSON, in any text."""

    def __init__(self, *sources: Any) -> None:
        variables = {name: value for name, value in os.environ.items() if not name.endswith("PWD")}
        found = {*_secrets(sources)}
        found |= {value for name, value in variables.items() if _SECRET_NAME.search(name)}
        traced = (secret for secret in found if len(secret) >= _SHORTEST_TRACED)
        self._known = sorted(traced, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, HIDDEN)
        for place in _PLACES:
            text = place.sub(_without_secret, text)
        return text


def redacted_arguments(arguments: list[str]) -> list[str]:
    """A command's arguments, where a secret may follow its flag or fill the rest of an argument."""
    redact = Redactor(arguments)
    shown = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        name, equals, _ = argument.partition("=")
        if previous.startswith("--") and _is_secret_flag(previous):
            argument = HIDDEN
        elif equals and _SECRET_NAME.search(name) and "(" not in name:
            argument = f"{name}={HIDDEN}"
        shown.append(redact(argument))
    return shown


def _is_secret_flag(flag: str) -> bool:
    return "=" not in flag and bool(_SECRET_NAME.search(flag))


def _without_secret(found: re.Match[str]) -> str:
    start, end = (index - found.start() for index in found.span("secret"))
    return found[0][:start] + HIDDEN + found[0][end:]


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _secrets(each, is_secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _secrets(each, is_secret)
    elif is_secret and isinstance(value, str | int):
        yield str(value)
    elif isinstance(value, str):
        for place in _PLACES:
            for found in place.finditer(value):
                yield found["secret"]
                yield re.split("[:=]", found["secret"], maxsplit=1)[-1]
