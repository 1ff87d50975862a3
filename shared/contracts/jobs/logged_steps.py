"""What the reply log keeps of agents and environments that do not repeat themselves."""

from dataclasses import dataclass

ENVIRONMENT = -1
"""In a `LoggedStep`, the seat of what the environment's server said."""
_RESTART_SHIFT = 40


def log_number(episode: int, restarts: int) -> int:
    """The number under which one start of an episode is logged.

    Each start has its own, so a replay never mixes in what an interrupted start logged.
    """
    return episode + (restarts << _RESTART_SHIFT)


@dataclass
class LoggedStep:
    """An agent's action in a step, or what the environment's server said before that step."""

    number: int
    """A `log_number`."""
    step: int
    seat: int
    data: bytes
