"""Names with arguments, such as `bot:planner(depth=3)`. The text is parsed, and never evaluated."""

import ast
import hashlib
import json
from functools import lru_cache
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError

MAX_SHOWN = 80
_WORDS = {"true": True, "false": False, "null": None}


def name_of(text: str) -> str:
    return text.partition("(")[0]


def arguments_of(text: str) -> dict[str, Any]:
    """A value is a number, quoted text, a bare word, a truth value, or a list or dict of these."""
    return json.loads(_arguments_json(text))


def with_arguments(name: str, arguments: dict[str, Any]) -> str:
    """The one spelling of a name with these arguments."""
    listed = ",".join(f"{key}={_spelled(arguments[key])}" for key in sorted(arguments))
    return f"{name}({listed})" if arguments else name


def canonical(text: str) -> str:
    return with_arguments(name_of(text), arguments_of(text))


def abridged(text: str) -> str:
    """A name that fits a table. A long value becomes a hash, so that different ones stay apart."""
    if len(text) <= MAX_SHOWN:
        return text
    arguments = arguments_of(text)
    for key, value in arguments.items():
        if len(spelled := _spelled(value)) > MAX_SHOWN // 4:
            arguments[key] = f"#{hashlib.sha256(spelled.encode()).hexdigest()[:8]}"
    return with_arguments(name_of(text), arguments)


def _spelled(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


@lru_cache(maxsize=1024)
def _arguments_json(text: str) -> str:
    """A name's arguments as JSON text. Caching text keeps agents from sharing one mutable dict."""
    if not (listed := text.removeprefix(name_of(text))):
        return "{}"
    try:
        call = ast.parse(f"f{listed}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)) or call.args:
            raise ValueError
        arguments = {keyword.arg: _value(keyword.value) for keyword in call.keywords}
        if None in arguments or len(arguments) < len(call.keywords):
            raise ValueError
        return json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode().decode()
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        message = (
            f"The arguments of {text!r:.200} cannot be read. Write each once, as K=V, with text "
            'in quotes: NAME(depth=3,style="very bold").'
        )
        raise ScrimmageError("bad_arguments", message, 422) from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Name(id=word):
            return _WORDS.get(word, word)
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True)}
        case None:
            raise ValueError
    return ast.literal_eval(node)
