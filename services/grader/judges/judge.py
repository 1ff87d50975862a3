"""The interface of a judge, which chooses a job's rounds of episodes and summarizes their results.

A judge knows nothing of Redis. A grader that takes a job over builds a new one and gives it every
committed episode again, so its state must follow from the calls to `add` alone.
"""

from abc import ABC, abstractmethod

from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.results.runs import Summary

STOPPED_ERROR = 0.01
"""A race stops a player when it looks bad, which makes a 95% interval miss too often. An interval
that is computed for this error still holds 95% of the time."""
NO_FLOOR = (
    "Random play failed here, took too long or was not tried, so the floor of the interval is a "
    "guess from these episodes alone. Give the least and greatest return, with `bounds=LOW HIGH`."
)


class Judge(ABC):
    @abstractmethod
    def next_round(self) -> Round | None:
        """The next round, or None when the job is done. All earlier rounds have been added."""

    @abstractmethod
    def add(self, round_: Round, episodes: Episodes) -> None:
        """Count the next episodes of `round_`. They come in order, in whole rotations."""

    def cut_short(self, round_: Round) -> None:  # noqa: B027
        """The job ends with `round_` unfinished, so count what was added of it."""

    @abstractmethod
    def summary(self) -> Summary:
        """The results so far, which become fields of the job's document. No number may be NaN."""

    @property
    def decided(self) -> bool:
        """Whether the rest of the current round can be dropped."""
        return False
