"""What a play loop asks of its worker, for episodes in which a server takes part."""

from dataclasses import dataclass

from scrimmage.shared.contracts.jobs.logged_steps import LoggedStep
from scrimmage.shared.contracts.messages.calls import Call


@dataclass
class CountStarts(Call[list[int]]):
    """These episodes begin now. The reply says how often each has begun before, on any worker."""

    episodes: list[int]


@dataclass
class LogSteps(Call[None]):
    entries: list[LoggedStep]
