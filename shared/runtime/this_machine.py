"""Describes the kind of machine that this process runs on."""

import os
import platform
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from scrimmage import __version__
from scrimmage.shared.contracts.jobs.machines import Machine

LIBRARIES = (
    *("numpy", "numba", "onnxruntime", "torch", "jax"),
    *("gymnasium", "pettingzoo", "mujoco", "box2d", "ale_py", "open_spiel"),
)


@cache
def this_machine(device: str | None = None) -> Machine:
    return Machine(_cpu(), device, _versions())


def cpu_device(device_type: str = "cpu", library: str = "onnxruntime") -> str:
    """This machine's CPU as a device, on which `library` runs networks."""
    return f"{device_type}: {_cpu()}, {library} {_versions().get(library)}"


@cache
def _cpu() -> str:
    """Virtual machines of one model may offer different instructions, so those count too."""
    model = platform.machine()
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        models = (line for line in lines if line.startswith("model name"))
        model = next(models, "").partition(":")[2].strip() or model
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    usable = [*extensions.get("baseline", ()), *extensions.get("found", ())]
    return f"{model} ({' '.join(usable)})"


@cache
def _versions() -> dict[str, str]:
    """They are read from the names of metadata folders. `importlib.metadata` would take 0.1 s."""
    installed: dict[str, str] = {}
    for folder in sys.path:
        with suppress(OSError):
            for entry in os.listdir(folder):  # noqa: PTH208
                found = re.fullmatch(r"(\w+)-(.+)\.dist-info", entry)
                if found:
                    installed.setdefault(found[1].lower(), found[2])
    libraries = {name: installed[name] for name in LIBRARIES if name in installed}
    return {"scrimmage": __version__, "python": platform.python_version(), **libraries}
