"""Makes flags from the options that `shared/contracts/options/` declares."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import Option, declared

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|(?P<number>[-+]?(?:\d+\.?\d*|\.\d+))|[A-Za-z]+')
_JSON_WORDS = {"True": "true", "False": "false", "None": "null"}


class Flag:
    """One option, as the command line takes it."""

    def __init__(self, name: str, kind: Any, option: Option) -> None:
        self.name = name
        self._spellings = option.flags or [f"--{name.replace('_', '-')}"]
        self._takes_pairs = get_origin(kind) is Mapping
        flag_type = _flag_type(kind)
        settings = typer.Option(
            *self._spellings,
            help=option.description.replace("`", ""),
            metavar=option.metavar,
            rich_help_panel=option.panel,
            min=option.limits.get("ge") if flag_type is int else None,
            show_default=str(option.default) if option.default else False,
        )
        # A flag that is not given is not sent, since some defaults depend on what plays.
        annotation = Annotated[flag_type | None, settings]  # type: ignore[valid-type]
        self.parameter = Parameter(
            name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )

    def value(self, given: Any) -> Any:
        """The option's value, from what typer parsed."""
        return dict(map(self._pair, given)) if self._takes_pairs else given

    def _pair(self, text: str) -> tuple[str, Any]:
        key, equals, value = text.partition("=")
        if not key or not equals:
            message = f"{self._spellings[0]} takes K=V, as in g=9.81, not {text!r}."
            raise ScrimmageError("bad_option", message)
        return key, json_or_text(value)


@cache
def flags_of(options: type) -> list[Flag]:
    """The flags for one of the TypedDicts of options."""
    return [
        _flag(name, kind, option)
        for name, (kind, option) in declared(options).items()
        if option.flags != []
    ]


_flag = cache(Flag)


def json_or_text(text: str) -> Any:
    """The value that `text` spells in JSON, which may have Python's `.5`, `5.`, `+5` or `True`."""
    try:
        return json.loads(_TOKEN.sub(_as_json, text))
    except ValueError:
        return text


def _as_json(token: re.Match[str]) -> str:
    if token["number"]:
        number = re.sub(r"(?<!\d)\.", "0.", token["number"].removeprefix("+"))
        return re.sub(r"\.(?!\d)", ".0", number)
    return _JSON_WORDS.get(token[0], token[0])


def _flag_type(kind: Any) -> Any:
    """The type that typer parses. A collection is given by repeating its flag."""
    kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    for each in kinds:
        if get_origin(each) in (Mapping, Sequence):
            return list[int] if get_args(each) == (int,) else list[str]
    first = kinds[0]
    is_plain = first in (bool, int, float) or get_origin(first) in (Literal, tuple)
    return first if is_plain else str
