"""Keeps MuJoCo from leaving its log file in the folder that a command runs in."""

import logging
import sys


def keep_off_disk() -> None:
    """Have MuJoCo, if it is loaded, only print its warnings. A user's own choice of log stays."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None:
        return
    if hasattr(mujoco, "MjLogConfig"):
        config = mujoco.MjLogConfig.get()
        if config.logfile == "MUJOCO_LOG.TXT":
            config.logto_file = False
            config.set()
    elif mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(logging.getLogger("mujoco").warning)
