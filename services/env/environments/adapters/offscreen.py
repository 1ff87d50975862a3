"""Drawing MuJoCo without a display.

MuJoCo draws through OpenGL, and by default asks for a window. Without one it raises an error or
aborts the process, so each backend is first tried in a process of its own.
"""

import os
import subprocess
import sys
from functools import cache
from typing import Any

NO_BACKEND = (
    "There is no picture, as MuJoCo cannot draw where the env workers run. Install OSMesa there "
    "(apt-get install libosmesa6), leave MUJOCO_GL unset, and restart them."
)
_BACKENDS = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("glfw",)
_PROBE = "import mujoco; mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8).close()"
_PROBE_SECONDS = 15


def prepare_to_draw(env: Any) -> bool:
    """Get a Gymnasium environment ready for `render`. Returns whether it can be called."""
    renderer = getattr(env.unwrapped, "mujoco_renderer", None)
    if renderer is None:
        return True
    if renderer.viewer is not None:
        # Gymnasium draws into the newest context, which may be that of another environment.
        renderer.viewer.make_context_current()
        return True
    if backend := _working_backend():
        os.environ["MUJOCO_GL"] = backend
    return backend is not None


@cache
def _working_backend() -> str | None:
    """The first backend that draws. A backend that the user chose is the only one tried."""
    chosen = os.environ.get("MUJOCO_GL")
    return next(filter(_draws, [chosen] if chosen else _BACKENDS), None)


def _draws(backend: str) -> bool:
    try:
        subprocess.run(
            [sys.executable, "-c", _PROBE],
            env=os.environ | {"MUJOCO_GL": backend},
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        return False
    return True
