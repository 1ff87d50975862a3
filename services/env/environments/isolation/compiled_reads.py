"""Finds files that compiled code opens, for which Python raises no audit event.

MuJoCo is asked which files a model is made of. For other libraries, every file counts whose name
stands in the source of the user's own modules, as in `loadURDF("robot.urdf")`.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

_FILE_NAME = re.compile(r"[^\n\0]{1,200}\.\w{1,12}")
_FILE_ATTRIBUTE = re.compile(r"""\bfile\s*=\s*["']([^"']+)""")


def files_named_in(code: CodeType) -> Iterator[Path]:
    """The files that a module's strings name, from the working folder or the module's own."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from files_named_in(constant)
        elif isinstance(constant, str) and _FILE_NAME.fullmatch(constant):
            paths = (Path(constant), Path(code.co_filename).parent / constant)
            yield from filter(os.path.isfile, paths)


class MujocoModels:
    """Passes each file of every model that MuJoCo loads to `on_read`, includes and meshes too."""

    def __init__(self, on_read: Callable[[str], None]) -> None:
        self._on_read = on_read
        self._unwatched = [
            ("mujoco._structs", "MjModel", "from_xml_path", self._report_file),
            ("mujoco._structs", "MjModel", "from_xml_string", self._report_text),
            ("mujoco._specs", "MjSpec", "from_file", self._report_file),
            ("mujoco._specs", "MjSpec", "from_string", self._report_text),
        ]

    def watch_loaders(self) -> None:
        """Call this at every import, so that MuJoCo's loaders are wrapped before any is used."""
        for loader in self._unwatched.copy():
            module, class_name, method, report = loader
            owner = getattr(sys.modules.get(module), class_name, None)
            if hasattr(owner, method):
                setattr(owner, method, staticmethod(_reporting(getattr(owner, method), report)))
                self._unwatched.remove(loader)

    def _report_file(self, path: str) -> None:
        self._on_read(path)
        if os.fspath(path).endswith(".xml"):
            for part in sys.modules["mujoco"].mju_getXMLDependencies(os.fspath(path)):
                self._on_read(part)

    def _report_text(self, xml: str) -> None:
        for path in filter(os.path.isfile, _FILE_ATTRIBUTE.findall(xml)):
            self._report_file(path)


def _reporting(load: Callable[..., Any], report: Callable[[str], None]) -> Callable[..., Any]:
    def report_and_load(*arguments: Any, **options: Any) -> Any:
        # A faulty model is left for the loader to explain. An old MuJoCo cannot list its parts.
        with suppress(Exception):
            report(arguments[0] if arguments else options.get("filename") or options["xml"])
        return load(*arguments, **options)

    return report_and_load
