"""Gives each episode its own state of `np.random` and `random`, as if it ran alone."""

import inspect
import random
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np


class _Generator(NamedTuple):
    seed: Callable[[int], None]
    get: Callable[[], Any]
    set: Callable[[Any], None]
    mention: re.Pattern[str]
    """How source code uses it."""


def _numpy_state() -> tuple[Any, ...]:
    """numpy's global state, with its key as a list, which numpy restores several times as fast."""
    name, key, *rest = np.random.get_state()
    return name, key.tolist(), *rest  # type: ignore[attr-defined]


GENERATORS = {
    "numpy": _Generator(
        np.random.seed,
        _numpy_state,
        np.random.set_state,
        re.compile(r"\b(np|numpy)\.random\.(?!default_rng)[a-z]\w*\("),
    ),
    "python": _Generator(
        random.seed, random.getstate, random.setstate, re.compile(r"(?<![\w.])random\.[a-z]\w*\(")
    ),
}
_LIBRARIES = ("gymnasium", "gym", "pettingzoo", "scrimmage", "builtins", "typing", "abc")


class GlobalState:
    """One episode's state. It stays in the generators until another episode needs them."""

    _current: ClassVar["GlobalState | None"] = None

    def __init__(self, names: Iterable[str]) -> None:
        self._generators = [GENERATORS[name] for name in names]
        self._saved: list[Any] = []

    def seed(self, seed: int) -> None:
        self._take_over()
        for generator in self._generators:
            generator.seed(seed)

    def resume(self) -> None:
        if GlobalState._current is not self:
            self._take_over()
            for generator, state in zip(self._generators, self._saved, strict=False):
                generator.set(state)

    def _take_over(self) -> None:
        if (other := GlobalState._current) not in (None, self):
            other._saved = [generator.get() for generator in other._generators]
        GlobalState._current = self


def mentioned(game: object) -> set[str]:
    """The generators that the object's own classes call, which a short trial might never reach."""
    source = ""
    for kind in type(game).__mro__:
        if kind.__module__.partition(".")[0] not in _LIBRARIES:
            for member in vars(kind).values():
                with suppress(OSError, TypeError):
                    source += inspect.getsource(member) if inspect.isfunction(member) else ""
    return {name for name, generator in GENERATORS.items() if generator.mention.search(source)}
