"""Keeps MuJoCo from leaving its log file in the folder that a command runs in."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FILE = "MUJOCO_LOG.TXT"


@contextmanager
def leaving_no_file() -> Iterator[None]:
    """Remove the log file that MuJoCo writes if a user's environment imports it and warns."""
    path = Path(_FILE)
    was_there = path.exists()
    keep_off_disk()
    try:
        yield
    finally:
        keep_off_disk()
        if not was_there:
            with suppress(OSError):
                path.unlink()


def keep_off_disk() -> None:
    """Have MuJoCo, if it is loaded, only print its warnings. A user's own choice of log stays."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None:
        return
    if hasattr(mujoco, "MjLogConfig"):
        config = mujoco.MjLogConfig.get()
        if config.logfile == _FILE:
            config.logto_file = False
            config.set()
    elif mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").warning)
