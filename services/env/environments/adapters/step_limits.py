"""Where to cut the episodes of an environment that declares no time limit."""

from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from typing import Any

from scrimmage.shared.contracts.environments.specs import DEFAULT_MAX_STEPS

_LIMIT_NAMES = (
    "max_steps", "max_episode_steps", "max_episode_length", "max_path_length", "max_cycles",
    "max_turns", "max_timesteps", "episode_length", "episode_limit", "horizon", "time_limit",
)  # fmt: skip
"""The attributes in which environments keep a limit that they apply themselves."""
_INNER_NAMES = ("env", "_env", "aec_env")
_MAX_DEPTH = 50


def fallback_limit(env: Any, steps_per_round: int = 1) -> dict[str, Any]:
    """The fields of an EnvSpec that stop an endless episode, later than any limit of its own.

    An attribute's name is only a hint, so it can lengthen the default and never shorten it.
    `steps_per_round` is the number of agents, if they move in turn and a limit may count rounds.
    """
    # One more round is allowed, since some environments end only once their count exceeds it.
    own = [(limit + 1) * steps_per_round for limit in _own_limits(env)]
    return {"max_steps": max([DEFAULT_MAX_STEPS, *own]), "declares_limit": False}


def _own_limits(env: Any) -> Iterator[int]:
    """The limits in an environment's attributes, and in those of the ones that it wraps."""
    for _ in range(_MAX_DEPTH):
        attributes = getattr(env, "__dict__", {})
        for name in _LIMIT_NAMES:
            for spelling in (name, f"_{name}", name.upper()):
                value = attributes.get(spelling, getattr(type(env), spelling, None))
                if isinstance(value, Real) and 0 < float(value) < float("inf"):
                    yield int(float(value))
        if isinstance(config := attributes.get("config"), dict):  # highway-env counts seconds.
            with suppress(KeyError, TypeError, ValueError, OverflowError):
                yield int(config["duration"] * config["policy_frequency"])
        inner = [attributes[name] for name in _INNER_NAMES if name in attributes]
        if not inner:
            return
        env = inner[0]
