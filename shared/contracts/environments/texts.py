"""How text lies in a row of numbers, and how long it may be.

Each byte of its UTF-8 is stored plus one. Zero is then free to be the padding, and a text may hold
any character, even NUL.
"""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts import wire

MAX_TEXT_BYTES = 2**16
"""The longest text of any space, in bytes of UTF-8."""
NO_TEXT = 255
"""A first column that no text has. It marks an illegal action."""
_MAX_CHARACTER_BYTES = 4
_MAX_OBJECTS = 100
"""How many opening braces of a text are tried as the start of a JSON object."""


def row_width(max_length: int) -> int:
    """The columns that hold any text of this many characters."""
    return min(_MAX_CHARACTER_BYTES * max_length, MAX_TEXT_BYTES)


def encoded(text: Any, max_length: int) -> NDArray[np.uint8]:
    """A text's row, without padding. Raises ValueError if it is no text, or is too long."""
    if not isinstance(text, str):
        raise ValueError(f"expected text, got {text!r:.60}")
    if len(text) > max_length:
        raise ValueError(f"the text has {len(text):,} characters, and the limit is {max_length:,}")
    data = text.encode()
    if len(data) > MAX_TEXT_BYTES:
        raise ValueError(f"the text has {len(data):,} bytes, and the limit is {MAX_TEXT_BYTES:,}")
    return np.frombuffer(data, np.uint8) + np.uint8(1)


def decoded(rows: NDArray[Any]) -> Any:
    """The text in a row `[width]`, or nested lists of the texts in rows `[..., width]`."""
    if rows.ndim > 1:
        return [decoded(row) for row in rows]
    data = rows[: np.count_nonzero(rows)].astype(np.uint8) - np.uint8(1)
    return "" if rows[0] == NO_TEXT else data.tobytes().decode()


def as_json(value: Any) -> Any:
    """A dict as JSON text. Text is left as it is, since a model's reply may hold more."""
    return (
        json.dumps(wire.jsonable(value), ensure_ascii=False) if isinstance(value, dict) else value
    )


def json_objects(text: str | list[Any]) -> Any:
    """The last JSON object in a text, which may stand in prose or a code fence; else the text."""
    if isinstance(text, list):
        return [json_objects(each) for each in text]
    found = text
    start = text.find("{")
    for _ in range(_MAX_OBJECTS):
        if start < 0:
            break
        try:
            found, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        start = text.find("{", end)
    return found
