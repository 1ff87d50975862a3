"""What a forfeit costs. Ending an episode early must never be the better way to play it."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import DRAW

NO_BOUNDS = (
    "A player that forfeited kept its return so far, since the environment states no least return. "
    "That may flatter it: set one with `bounds=(-100, 100)`, or use `on_illegal='random'`."
)


def after_forfeit(
    returns: NDArray[np.float64], forfeited: NDArray[np.bool_], bounds: tuple[float, float] | None
) -> tuple[NDArray[np.float64], int]:
    """The sides' final returns and the winner, from their returns so far. Both are `[sides]`.

    A side that forfeits gets the least return. The best of the others wins, and where two sides
    play for the same stake it gets that stake.
    """
    final = returns.copy()
    if bounds:
        low, high = bounds
        final[forfeited] = np.minimum(returns[forfeited], low)
        if len(returns) == 2 and low == -high:
            final[~forfeited] = high
    if forfeited.all():
        return final, DRAW
    best = np.flatnonzero(~forfeited & (final == final[~forfeited].max()))
    return final, int(best[0]) if len(best) == 1 else DRAW
