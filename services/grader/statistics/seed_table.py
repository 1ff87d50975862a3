"""The returns of players who all follow one sequence of seeds, though not all equally far."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.contracts.limits import Limits

Mask = NDArray[np.bool_]

_REPEATS_AS_PROOF = 32
"""A player whose episode was the same on this many seeds is taken to have no other."""


class SeedTable:
    def __init__(self, players: int, limits: Limits) -> None:
        self.returns = [np.empty(0)] * players
        """Each player's returns, in the order of the seeds."""
        self.counts = np.zeros(players, np.int64)
        self.means = np.zeros(players)
        self._limits = limits
        self._least_digest = np.full(players, 2**64 - 1, np.uint64)
        self._greatest_digest = np.zeros(players, np.uint64)

    def extend(self, player: int, returns: NDArray[np.float64]) -> None:
        """Add the player's returns on its next seeds."""
        self.returns[player] = np.concatenate([self.returns[player], returns])
        self.counts[player] = len(self.returns[player])
        # Measured from the first return, equal returns have the same mean whatever their count.
        first = self.returns[player][0]
        self.means[player] = first + (self.returns[player] - first).mean()

    def add_digests(self, players: NDArray[np.int32], digests: NDArray[np.uint64]) -> None:
        np.minimum.at(self._least_digest, players, digests)
        np.maximum.at(self._greatest_digest, players, digests)

    @property
    def repeated(self) -> Mask:
        """`[players]`: who played one and the same episode on every seed."""
        return self._least_digest == self._greatest_digest

    @property
    def exact(self) -> Mask:
        """`[players]`: who has repeated its episode so often that its mean is taken as known."""
        return self.repeated & (self.counts >= _REPEATS_AS_PROOF)

    def leader(self, among: Mask) -> int:
        """The best of those `among` who have played the most seeds. Of equals, it is the last."""
        return int(np.lexsort((self.means, self.counts, among))[-1])

    def greatest_leads(self, leader: int, error: ArrayLike) -> NDArray[np.float64]:
        """`[..., players]`: the most by which each player's true mean may be above the leader's.

        Each is compared with the leader on the seeds that both played. A bound is wrong with a
        chance of `error` `[...]`.
        """
        errors = 2 * np.asarray(error, np.float64)[..., None]
        shared = np.minimum(self.counts, self.counts[leader])
        leads = np.full((*errors.shape[:-1], len(shared)), np.inf)
        for seeds in np.unique(shared[shared > 1]):
            players = np.flatnonzero(shared == seeds)
            own = np.array([self.returns[player][:seeds] for player in players])
            leading = self.returns[leader][None, :seeds]
            leads[..., players] = means.paired_interval(own, leading, self._limits, errors)[1]
        known = self.exact & self.exact[leader]
        known[leader] = True
        return np.where(known, self.means - self.means[leader], leads)

    def seeds_to_separate(self, leader: int, rival: int, error: float) -> int | None:
        """About how many more seeds would show the gap between two players, if more can."""
        seeds = int(self.counts[[leader, rival]].min())
        differences = self.returns[rival][:seeds] - self.returns[leader][:seeds]
        gap = abs(Moments.of(differences).mean)
        if seeds < 2 or not gap:
            return None
        half_width = self.greatest_leads(leader, error)[rival] - differences.mean()
        return means.more_needed(seeds, half_width, gap)
