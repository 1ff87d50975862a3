"""The returns of players who all follow one sequence of seeds, though not all equally far."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.statistics import means
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.shared.limits import Limits

Mask = NDArray[np.bool_]


class SeedTable:
    def __init__(self, limits: Limits, exact: Mask) -> None:
        """`exact` `[players]` is true for those who are known to have only one episode."""
        self.exact = exact
        self.returns = [np.empty(0)] * len(exact)
        """Each player's returns, in the order of the seeds."""
        self.counts = np.zeros(len(exact), np.int64)
        self.means = np.zeros(len(exact))
        self._limits = limits

    def extend(self, player: int, returns: NDArray[np.float64]) -> None:
        """Add the player's returns on its next seeds."""
        self.returns[player] = np.concatenate([self.returns[player], returns])
        self.counts[player] = len(self.returns[player])
        self.means[player] = Moments.of(self.returns[player], self._limits.task_count).mean

    def leader(self, among: Mask) -> int:
        """The highest mean `among` the players. Ties go to the most played, then to the first."""
        eligible = among & (self.counts > 0)
        return int(np.lexsort((-self.counts, -self.means, ~eligible))[0])

    def against(self, leader: int) -> "Leads":
        return Leads(self, leader, self._limits)


class Leads:
    """Every player's lead over one leader, which is negative for those behind."""

    def __init__(self, table: SeedTable, leader: int, limits: Limits) -> None:
        self._leader = leader
        self._limits = limits
        self._estimates = table.means - table.means[leader]
        self._known = table.exact & table.exact[leader]
        self._known[leader] = True
        self._shared = np.minimum(table.counts, table.counts[leader])
        tasks = limits.task_count
        by_task = [_samples([own[k::tasks] for own in table.returns], leader) for k in range(tasks)]
        self._whole, *self._paired = map(Moments.of_suite, zip(*by_task, strict=True))

    def greatest(self, error: float) -> NDArray[np.float64]:
        """`[players]`: the most that each lead may truly be, except with a chance of `error`.

        It is the lesser of two bounds, which share the error. One compares returns seed by seed,
        which removes the luck that a seed gives to both. The other joins the ends of the two
        players' own intervals (Zou and Donner's MOVER), and so gains from all the leader's seeds.
        """
        own, leading, differences = self._paired
        _, paired = means.difference_interval(own, leading, differences, self._limits, error)
        low, high = means.interval(self._whole, self._limits, error)
        below = (self._whole.mean - low)[self._leader]
        above = high - self._whole.mean
        variance = above**2 + below**2 + 2 * self._opposition() * above * below
        unpaired = self._estimates + np.sqrt(variance)
        bounds = np.where(differences.fewest > 1, np.minimum(paired, unpaired), np.inf)
        return np.where(self._known, self._estimates, bounds)

    def _opposition(self) -> NDArray[np.float64]:
        """`[players]`: the negative correlation of each mean with the leader's, from 0 to 1.

        Where the seeds that suit one player harm the other, their difference varies more than
        their own intervals suggest.
        """
        own, leading, differences = self._paired
        products = (differences.squares - own.squares - leading.squares) / 2
        spreads = np.sqrt(own.squares * leading.squares)
        correlation = products / np.where(spreads > 0, spreads, np.inf)
        counts = self._whole.count
        overlap = self._shared / np.sqrt(counts * counts[self._leader])
        return np.asarray(np.clip(correlation, 0, 1) * overlap)

    def seeds_to_settle(self, rival: int, error: float) -> tuple[float, int | None]:
        """The rival's gap, and about how many more seeds would show it, if more can."""
        gap = float(-self._estimates[rival])
        if gap <= 0 or self._known[rival]:
            return gap, None
        own, leading, differences = (sample[rival] for sample in self._paired)
        needed = means.count_for_gap(own, leading, differences, self._limits, gap, error)
        return gap, means.rough_count(needed - differences.count)


def _samples(returns: list[NDArray[np.float64]], leader: int) -> list[Moments]:
    """Four samples, each `[players]`, from each player's `returns`.

    The first is all of a player's returns. The other three cover only the seeds that it shares
    with the leader: its returns, the leader's, and the differences.
    """
    counts = np.array([len(own) for own in returns])
    moments = np.zeros((len(Moments().numbers), 4, len(counts)))
    for count in np.unique(counts[counts > 0]):
        players = np.flatnonzero(counts == count)
        whole = np.array([returns[player] for player in players])
        leading = returns[leader][None, :count]
        own = whole[:, : leading.shape[1]]
        for kind, sample in enumerate((whole, own, leading, own - leading)):
            for field, values in enumerate(Moments.of(sample).numbers):
                moments[field, kind, players] = values
    # A player who has not played gets no bound, so any count will do for it.
    moments[0] = np.maximum(moments[0], 1)
    return [Moments(*moments[:, kind]) for kind in range(4)]
