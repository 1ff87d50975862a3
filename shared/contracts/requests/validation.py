"""Checks a request, and words pydantic's findings as a few plain sentences."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from scrimmage.shared.contracts.errors import ScrimmageError, suggest

Model = TypeVar("Model", bound=BaseModel)
_SHOULD_BE = "Input should be "


def validated(model: type[Model], value: Any, limits: object = None) -> Model:
    """`value` as a `model`. `limits` are the settings of a service that limits requests' sizes."""
    try:
        return model.model_validate(value, context=limits)
    except ValidationError as error:
        faults = list(dict.fromkeys(_explain(model, _first_faults(error))))
        raise ScrimmageError("invalid_request", " ".join(faults[:3]), 422) from None


def _first_faults(error: ValidationError, most: int = 12) -> list[Any]:
    """The first few faults. A large request may have so many that objects would take gigabytes."""
    text = error.json(include_url=False, include_context=False, include_input=False)
    faults = []
    decoder = json.JSONDecoder()
    end = 0
    for _ in range(min(error.error_count(), most)):
        fault, end = decoder.raw_decode(text, end + 1)
        faults.append(fault)
    return faults


def _explain(model: type[BaseModel], faults: Sequence[Any]) -> Iterator[str]:
    """A sentence for each fault.

    A union has a fault for each of its members. Those that only say that the value has another type
    are merged or left out.
    """
    places = [_place(fault) for fault in faults]
    kinds: dict[str, list[str]] = {}
    for fault, place in zip(faults, places, strict=True):
        if fault["type"].endswith("_type") and fault["msg"].startswith(_SHOULD_BE):
            is_object = fault["type"] in ("model_type", "dict_type")
            kind = "a JSON object" if is_object else fault["msg"].removeprefix(_SHOULD_BE)
            kinds.setdefault(place, []).append(kind)
        else:
            yield _sentence(model, fault, place)
    for place, wanted in kinds.items():
        if sum(f"{other}.".startswith(f"{place}.") for other in places) == len(wanted):
            yield f"{place or 'The body'} must be {' or '.join(dict.fromkeys(wanted))}."


def _place(fault: Any) -> str:
    """The path of the field at fault, without the type names that pydantic adds for a union."""
    return ".".join(part for part in map(str, fault["loc"]) if re.fullmatch(r"[a-z0-9_]+", part))


def _sentence(model: type[BaseModel], fault: Any, place: str) -> str:
    if fault["type"] == "extra_forbidden":
        *outer, name = map(str, fault["loc"])
        return f"Unknown field {name!r:.100}.{'' if outer else suggest(name, model.model_fields)}"
    if fault["type"] == "missing":
        return f"The field {place!r} is required."
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{place}: {message}." if place else f"{message[0].upper()}{message[1:]}."
