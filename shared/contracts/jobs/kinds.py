"""The kinds and states of a job, and the rounds that it is played in."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

WINNER_STAGE = "winner"
"""The stage in which a race's winner plays fresh seeds, which alone give its figures."""


class JobKind(StrEnum):
    RUN = "run"
    RANKING = "ranking"
    DUEL = "duel"
    POPULATION = "population"
    COMPARISON = "comparison"
    SWEEP = "sweep"


class JobStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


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
    """A label by which the judge recognizes the round."""

    def __len__(self) -> int:
        return int(self.games.sum())
