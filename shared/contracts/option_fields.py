"""Turns the declarations in `options/` into the fields of pydantic models."""

from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, Field, create_model

from scrimmage.shared.contracts.options import declared


def fields_of(options: type, **checked_types: Any) -> type[BaseModel]:
    """A base class that gives a model one field for each of `options`.

    `checked_types` replaces the types of those options whose values need more checks than the
    standard library's types can state.
    """
    fields: dict[str, Any] = {}
    for name, (kind, option) in declared(options).items():
        limits = dict(option.limits)
        if name not in checked_types and float in (kind, *get_args(kind)):
            limits["allow_inf_nan"] = False
        field = Field(option.default, description=option.description, **limits)
        fields[name] = (checked_types.get(name, kind), field)
    return create_model(options.__name__, __config__=ConfigDict(defer_build=True), **fields)
