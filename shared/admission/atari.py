"""Atari's ids differ in how many frames a step lasts, and a checkpoint must keep its own."""

import re
from typing import Any

from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.environments.wrappers import ATARI, parse_wrappers
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies.records import PolicyInfo

_FRAME_SKIPS = {r"ALE/\w+-v5": 4, r"\w+NoFrameskip-v[04]": 1}
"""The frames that the emulator itself plays in a step, by the pattern of the id."""
_WRAPPER_FRAME_SKIP = 4


def trained_frame_skip(info: PolicyInfo, env: str, wrap: str | None) -> dict[str, Any]:
    """The argument of `env` that makes a step in `wrap` last as many frames as in training."""
    trained = _frame_skip(info.trained_env or "")
    played = _frame_skip(env)
    if trained is None or played is None or trained == played:
        return {}
    if info.trained_wrap is None and "frame_skip" in (_wrapper_arguments(wrap) or {}):
        return {}  # The user has said how many frames to skip, and no file says otherwise.
    frames = trained * _wrapper_skip(info.trained_wrap or wrap)
    needed, rest = divmod(frames, _wrapper_skip(wrap))
    return {} if rest or needed == played else {"frameskip": needed}


def check_frame_skip(name: str, info: PolicyInfo, choice: EnvChoice, spec: EnvSpec) -> None:
    """Refuse where both the id and the wrapper skip frames, and nothing shows that is meant."""
    arguments = _wrapper_arguments(choice.wrap)
    if arguments is None or "frame_skip" in arguments or "frameskip" in choice.args:
        return
    played = _frame_skip(choice.id)
    if played == 1 or "ale-py" not in spec.version or choice.id == f"gym:{info.trained_env}":
        return
    if played is not None and played == _frame_skip(info.trained_env or ""):
        return
    message = (
        f"{choice.id} skips frames, and so does the atari wrapper, but policy {name!r} does not "
        "say that it was trained with both. If it was trained on a NoFrameskip id, play that id, "
        "or pass `wrap=atari(frame_skip=1)`. If it was trained on this id with the default "
        "AtariWrapper, pass `wrap=atari(frame_skip=4)`."
    )
    raise ScrimmageError("frame_skip_unknown", message, 422, "wrap")


def _frame_skip(env: str) -> int | None:
    """None for any other id, such as `Pong-v4`, which skips a random number of frames."""
    name = env.removeprefix("gym:")
    return next((n for pattern, n in _FRAME_SKIPS.items() if re.fullmatch(pattern, name)), None)


def _wrapper_arguments(wrap: str | None) -> dict[str, Any] | None:
    return next((call.args for call in parse_wrappers(wrap) if call.name == ATARI), None)


def _wrapper_skip(wrap: str | None) -> int:
    """A value that is no count is taken as 1, and left for the wrapper to refuse."""
    arguments = _wrapper_arguments(wrap)
    skip = 1 if arguments is None else arguments.get("frame_skip", _WRAPPER_FRAME_SKIP)
    return skip if isinstance(skip, int) and skip > 0 else 1
