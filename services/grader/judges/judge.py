"""What decides a job: a judge asks for rounds of episodes and says what they show.

A judge knows nothing of Redis. A grader that takes a job over builds a new one and gives it every
committed episode again, so its state must follow from the calls to `add` alone.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.episodes import Episodes


@dataclass
class Round:
    """Pairings to be played, one after the other."""

    pairings: NDArray[np.int32]
    """`[pairings, sides]`: indices into `Plan.players`."""
    games: NDArray[np.int64]
    """`[pairings]`: episodes for each, in whole rotations."""
    first_counter: NDArray[np.int64]
    """`[pairings]`: where each one's counters start, at a whole rotation.

    Pairings with the same counters play on common seeds; unused counters are fresh seeds.
    """
    stage: str = ""
    """The judge's own label."""

    def __len__(self) -> int:
        return int(self.games.sum())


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
