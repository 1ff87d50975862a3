"""The episodes of a round in which several players play the same seeds."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round


class CommonSeeds:
    def __init__(self, position: int = 0) -> None:
        """`position` is that of the players who are compared, within a pairing."""
        self._position = position
        self._parts: list[tuple[NDArray[Any], ...]] = []
        self.episodes = 0

    def add(self, episodes: Episodes, *columns: NDArray[Any]) -> None:
        self._parts.append((episodes.players[:, self._position], *columns))
        self.episodes += len(episodes)

    def take(self, round_: Round) -> list[NDArray[Any]]:
        """The round's players, and each column as `[players, seeds]`: the seeds that all played."""
        players = np.array([*dict.fromkeys(round_.pairings[:, self._position].tolist())], np.int32)
        played, *columns = map(np.concatenate, zip(*self._parts, strict=True))
        self._parts = []
        self.episodes = 0
        counts = np.bincount(played, minlength=players.max() + 1)
        places = (np.cumsum(counts) - counts)[players, None] + np.arange(counts[players].min())
        rows = np.argsort(played, kind="stable")[places]
        return [players, *(column[rows] for column in columns)]
