"""What decides a job: a judge asks for rounds of episodes and says what they show.

A judge knows nothing of Redis. A grader that takes a job over builds a new one and gives it every
committed episode again, so its state must follow from the calls to `add` alone.
"""

from abc import ABC, abstractmethod
from typing import Any

from scrimmage.shared.contracts.episodes import Episodes
from scrimmage.shared.contracts.jobs import Round


class Judge(ABC):
    @abstractmethod
    def next_round(self) -> Round | None:
        """What to play once every earlier round is in, or None when the job is done."""

    @abstractmethod
    def add(self, round_: Round, episodes: Episodes) -> None:
        """Count the next episodes of `round_`. They come in order, in whole rotations."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """What the episodes so far show, as strict JSON. It joins the job's public document."""

    @property
    def decided(self) -> bool:
        """Whether the rest of the current round can be dropped."""
        return False
