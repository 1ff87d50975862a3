"""Where plug-ins and loaders come from: files, modules and entry points."""

import ast
import hashlib
import pkgutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

ENTRY_POINT_GROUP = "scrimmage.plugins"
_ALIAS = "scrimmage_plugin_"
"""Begins the module name of a file whose own name is taken."""


def resolve(plugins: Sequence[str]) -> list[str]:
    """The absolute paths and module names of `plugins`, and of the installed entry points."""
    from importlib.metadata import entry_points

    given = locate(plugins)
    installed = sorted(
        ":".join(filter(None, (point.module, point.attr)))
        for point in entry_points(group=ENTRY_POINT_GROUP)
    )
    return list(dict.fromkeys(given + installed))


def locate(plugins: Sequence[str]) -> list[str]:
    """Make files' paths absolute, and modules in the working directory importable."""
    given = [str(Path(name).expanduser().resolve()) if _is_file(name) else name for name in plugins]
    for top in (_package(name) for name in given if not _is_file(name)):
        if PathFinder.find_spec(top, [str(Path.cwd())]) and not find_spec(top):
            sys.path.append(str(Path.cwd()))  # As `python -m` would find it.
    return given


def digest(sources: Sequence[str]) -> str:
    """A hash of the plug-ins' code and of the modules beside them that they import.

    It is the same wherever the code lies. Nothing is imported.
    """
    return _hash(code_files(sources))


def code_files(sources: Sequence[str]) -> set[Path]:
    """The files that `digest` covers."""
    found: set[Path] = set()
    for source in sources:
        files = list(_files(source))
        found.update(_with_imports(files[0]) if len(files) == 1 else files)
    return found


def version_of(factory: Any) -> str:
    """A hash of the file or package that defines a class, function or "module:name"."""
    factory = getattr(factory, "func", factory)
    name = factory.partition(":")[0] if isinstance(factory, str) else factory.__module__
    if name == "__main__":  # The caller's script or notebook, of which nothing is stored.
        return "local"
    file = getattr(sys.modules.get(name), "__file__", None) if name.startswith(_ALIAS) else None
    return f"code {_hash(_files(file or name))}"


def load(source: str) -> Any:
    """Run a plug-in. Returns its module or, for `module:name`, what that names."""
    if _is_file(source):
        return _load_file(source)
    return pkgutil.resolve_name(source) if ":" in source else import_module(source)


def _load_file(source: str) -> Any:
    """Import a Python file. As with a script, it can import the modules beside it."""
    path = Path(source)
    if not path.is_file():
        raise FileNotFoundError("there is no such file")
    sys.path.append(str(path.parent))
    taken = path.stem.isidentifier() and find_spec(path.stem)
    if taken and taken.origin == source:
        return import_module(path.stem)  # Once only, even if another plug-in imports it too.
    name = f"{_ALIAS}{hashlib.sha256(source.encode()).hexdigest()[:8]}"
    spec = spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _hash(files: Iterable[Path]) -> str:
    hashes = sorted(hashlib.sha256(path.read_bytes()).digest() for path in files)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:12]


def _with_imports(script: Path) -> list[Path]:
    """A file, and every file under its folder that it imports, directly or not."""
    found = [script]
    for path in found:
        for level, name in _imported_names(path):
            place = (path.parents[level - 1 : level] or [script.parent])[0]
            for part in filter(None, name.split(".")):
                place = place / part
                files = (place.with_suffix(".py"), place / "__init__.py")
                found += [file for file in files if file not in found and file.is_file()]
    return found


def _imported_names(path: Path) -> Iterator[tuple[int, str]]:
    """Each dotted name that may be a module, after its number of leading dots."""
    with suppress(SyntaxError, ValueError):  # Loading the plug-in reports these.
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.level, f"{node.module or ''}.{a.name}") for a in node.names)


def _is_file(source: str) -> bool:
    return source.endswith(".py") or "/" in source


def _package(source: str) -> str:
    return source.replace(":", ".").partition(".")[0]


def _files(source: str) -> Iterator[Path]:
    if _is_file(source):
        yield from filter(Path.is_file, [Path(source)])
    elif (top := _package(source)).isidentifier() and (spec := find_spec(top)):
        if spec.submodule_search_locations:
            for folder in spec.submodule_search_locations:
                yield from Path(folder).rglob("*.py")
        elif spec.has_location and spec.origin:
            yield Path(spec.origin)
