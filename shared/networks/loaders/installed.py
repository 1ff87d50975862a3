"""How loaders are named, and which ones this process may run.

Whoever starts the workers installs loaders. A request only chooses among those, by name.
This module imports only the standard library, since the launcher uses it.
"""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime import sources

OWN_VARIABLE = "SCRIMMAGE_INSTALLED_LOADERS"
"""The loaders of one `serve` process, as JSON. Its child processes inherit them."""
STACK_VARIABLE = "SCRIMMAGE_LOADERS_FILE"
"""A file with the loaders of a whole stack. The supervisor rewrites it as commands come and go."""

Reference = str | Callable[..., Any]
"""`FILE.py:FUNCTION`, `MODULE:FUNCTION`, or the function itself."""


@dataclass(frozen=True)
class InstalledLoader:
    source: str
    """An absolute path, or the name of a module."""
    function: str
    digest: str
    """A hash of its code, and of the modules beside it that it imports."""
    python: str
    folder: str
    """The interpreter and the working directory of whoever installed it."""

    @property
    def name(self) -> str:
        return f"{Path(self.source).name}:{self.function}"

    @property
    def key(self) -> str:
        """What a policy's id covers. It is the same wherever the code lies."""
        return f"{self.function}@{self.digest}"


def locate(reference: Reference) -> InstalledLoader:
    """Find a loader's code on this machine. Nothing is imported."""
    source, function = _parts(reference)
    (source,) = sources.locate([source])
    if not sources.code_files([source]):
        raise _bad_loader(f"There is no file or module {source}, for the loader {function}.")
    return InstalledLoader(
        source, function, sources.digest([source]), sys.executable, str(Path.cwd())
    )


def locate_all(references: Iterable[Reference]) -> list[InstalledLoader]:
    if isinstance(references, str) or callable(references):
        raise _bad_loader("loaders is a list, each FILE:FUNCTION.")
    return [locate(reference) for reference in references]


def requested_name(reference: Reference) -> str:
    """The name for a request. If the code is on this machine too, the name says which version."""
    source, function = _parts(reference)
    name = f"{Path(source).name}:{function}"
    is_here = source.endswith(".py") and Path(source).expanduser().is_file()
    return f"{name}@{locate(reference).digest}" if is_here else name


def to_json(loaders: Iterable[InstalledLoader]) -> str:
    return json.dumps([asdict(loader) for loader in loaders])


def from_json(text: str) -> list[InstalledLoader]:
    return [InstalledLoader(**fields) for fields in json.loads(text)]


def installed() -> list[InstalledLoader]:
    loaders = from_json(os.environ.get(OWN_VARIABLE, "[]"))
    if os.environ.get(STACK_VARIABLE):
        loaders += from_json(Path(os.environ[STACK_VARIABLE]).read_text())
    return loaders


def by_name(requested: str) -> InstalledLoader:
    """The installed loader that a request names, as `FILE:FUNCTION` or `FILE:FUNCTION@DIGEST`."""
    name, _, digest = requested.partition("@")
    named = [loader for loader in installed() if loader.name == name]
    matching = [loader for loader in named if digest in ("", loader.digest)]
    if not matching:
        raise _not_installed(name, other_code=bool(named))
    if len({loader.digest for loader in matching}) > 1:
        choices = " or ".join(sorted({f"{name}@{loader.digest}" for loader in matching}))
        raise _bad_loader(f"Several loaders are called {name}. Name one of them: {choices}.")
    return matching[0]


def by_key(key: str, name: str) -> InstalledLoader:
    """The installed loader with which a policy was stored. `name` is what it was called then."""
    loaders = installed()
    for loader in loaders:
        if loader.key == key:
            return loader
    raise _not_installed(name, other_code=any(loader.name == name for loader in loaders))


def _parts(reference: Reference) -> tuple[str, str]:
    if callable(reference):
        module = inspect.getmodule(reference)
        name = getattr(reference, "__name__", "")
        if not module or module.__name__ == "__main__" or vars(module).get(name) is not reference:
            raise _bad_loader(
                "Workers import a loader, so it must be a function at the top of a module other "
                "than the running script. Move it to a file, and name it as model.py:load."
            )
        return (module.__name__ if module.__package__ else str(module.__file__)), name
    source, _, function = str(reference).rpartition(":")
    if not source or not function.partition("@")[0].isidentifier():
        raise _bad_loader(
            f"A loader is FILE:FUNCTION, as in model.py:load, not {reference!r:.200}."
        )
    return source, function


def _not_installed(name: str, other_code: bool) -> ScrimmageError:
    names = ", ".join(sorted({loader.name for loader in installed()})) or "none"
    cause = f"The workers have no loader {name!r:.200}. They have {names}."
    if other_code:
        cause = f"The workers have other code for the loader {name} than this policy needs."
    return _bad_loader(
        f"{cause} Whoever starts them installs it, with --loader FILE:FUNCTION or "
        "connect(loaders=[...]). Every policy worker must have it."
    )


def _bad_loader(message: str) -> ScrimmageError:
    return ScrimmageError("bad_loader", message, option="loader")
