"""Describes a model's fields in its JSON schema, by the docstrings that follow them.

pydantic's `use_attribute_docstrings` does the same, but reads each class's source as the class is
defined. That costs every process 70 ms, where only `/openapi.json` needs the result.
"""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel


def describe_fields(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """A model's `json_schema_extra`. A field's own `description` comes before its docstring."""
    for name, field in schema.get("properties", {}).items():
        owner = next(
            (base for base in model.__mro__ if name in inspect.get_annotations(base)), None
        )
        if owner and "description" not in field and name in _docstrings(owner):
            field["description"] = _docstrings(owner)[name]


@cache
def _docstrings(kind: type) -> dict[str, str]:
    try:
        source = inspect.getsource(kind)
    except (OSError, TypeError):  # The class was made by `create_model`.
        return {}
    definition = ast.parse(textwrap.dedent(source)).body[0]
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for statements in pairwise(definition.body):
        match statements:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
