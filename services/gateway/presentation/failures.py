"""Which episodes a player failed in."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.environments.metrics import SUCCESS
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes

NO_FAILURES = (
    "These episodes have one side and report no success, so none counts as a failure. Replay the "
    "worst episode, or have the environment put is_success in its info."
)


def can_tell(episodes: Episodes) -> bool:
    return SUCCESS in episodes.metrics or episodes.players.shape[1] > 1


def failed(episodes: Episodes, players: Sequence[int] | None) -> NDArray[np.bool_]:
    """`[episodes]`: whether one of `players` had no success or, where none is reported, lost.

    With one side, `players` defaults to all. With more, it defaults to the first, because some
    player loses nearly every game.
    """
    positions = np.arange(episodes.players.shape[1])
    winners = episodes.winner[:, None]
    failures = (winners != NO_WINNER) & (winners != positions)
    if SUCCESS in episodes.metrics:
        success = episodes.metrics[SUCCESS]
        failures = np.where(np.isnan(success), failures, success == 0)
    if players is not None or len(positions) > 1:
        failures &= np.isin(episodes.players, [0] if players is None else players)
    return failures.any(axis=1)
