"""The base of the API's JSON objects. One class is a reply's type, its schema and its result."""

from collections.abc import Collection, Mapping
from functools import cache
from types import UnionType
from typing import Any, ClassVar, Self, dataclass_transform, get_args, get_type_hints

from pydantic import BaseModel, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

ABSENT: Any = object()
"""As a field's default or value, it leaves the field out of the JSON."""


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False)
class Document(dict[str, Any]):
    """A JSON object. `run.players[0].mean_return` is `run["players"][0]["mean_return"]`.

    A subclass declares its fields as a dataclass does, and with `extends=MODEL` also has those of a
    pydantic model. Defaults fill in what an older release did not store, and unknown fields are
    kept. Values are not converted, so compare an enum's with `==`.
    """

    _defaults: ClassVar[dict[str, Any]] = {}
    _extends: ClassVar[type[BaseModel] | None] = None

    def __init_subclass__(cls, extends: type[BaseModel] | None = None) -> None:
        own = {name: vars(cls)[name] for name in cls.__annotations__ if name in vars(cls)}
        for name in own:
            delattr(cls, name)  # A class attribute would hide the item from `__getattr__`.
        inherited = (getattr(base, "_defaults", {}).items() for base in reversed(cls.__bases__))
        cls._defaults = {name: value for items in inherited for name, value in items} | own
        cls._extends = extends or cls._extends

    def __init__(self, fields: Mapping[str, Any] | Any = (), /, **named: Any) -> None:
        super().__init__(fields, **named)
        for name, default in self._defaults.items():
            if default is not ABSENT:
                self.setdefault(name, default)  # `_nested` copies a list or an object.
        hints = _hints(type(self))
        for name, value in list(self.items()):
            if value is ABSENT:
                del self[name]
            elif isinstance(value, (dict, list)):
                self[name] = _nested(value, hints.get(name))

    @classmethod
    def of(cls, fields: Mapping[str, Any], /, **more: Any) -> Self:
        """The document with these fields, as they were stored or received. None is checked."""
        return cls(fields, **more)

    @classmethod
    def required(cls) -> Collection[str]:
        """The fields that the schema promises."""
        return [name for name in _hints(cls) if cls._defaults.get(name) is not ABSENT]

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        required = cls.required()
        fields = {
            name: core_schema.typed_dict_field(
                handler.generate_schema(hint), required=name in required
            )
            for name, hint in _hints(cls).items()
        }
        ref = f"{cls.__module__}.{cls.__name__}"
        return core_schema.typed_dict_schema(fields, cls=cls, ref=ref, extra_behavior="allow")

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


@cache
def _hints(kind: type[Document]) -> dict[str, Any]:
    extended = kind._extends.model_fields if kind._extends else {}
    own = get_type_hints(kind, include_extras=True)
    return {name: field.rebuild_annotation() for name, field in extended.items()} | {
        name: hint for name, hint in own.items() if not name.startswith("_")
    }


def _nested(value: Any, hint: Any) -> Any:
    """`value`, with each object in it as the document that `hint` declares, or a plain one."""
    if not isinstance(value, (dict, list)):
        return value
    if isinstance(hint, UnionType):
        hint = get_args(hint)[0]
    item = getattr(hint, "__args__", (None,))[-1]
    if isinstance(value, list):
        return list(value) if item in (int, float, bool) else [_nested(v, item) for v in value]
    kind = hint if isinstance(hint, type) and issubclass(hint, Document) else Document
    if isinstance(value, kind):
        return value
    return kind({name: _nested(each, item) for name, each in value.items()} if item else value)
