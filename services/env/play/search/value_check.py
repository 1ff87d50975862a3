"""Checks on nearly finished games that a network's value is that of the player to move.

A search with another player's value plays to lose, and nothing else would show it. The games are
the same in every job, so a network passes or fails whatever the seed and the worker.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.play.search.playouts import Playouts, Positions
from scrimmage.shared import rng
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Policy

GAMES = 96
LAST_MOVES = 2
MOST_VALUE = 1.5
"""A value head without a tanh may overshoot a little. The search clips it."""
PLAIN_GAP = 0.25
STANDARD_ERRORS = 4
"""A value is plainly reversed if winners' values are below losers' by both of these margins."""
_FEWEST_POSITIONS = 8


class Endings(NamedTuple):
    positions: Positions
    results: NDArray[np.float64]
    """`[positions]`: how each game ended for the side to move, from -1 to 1."""


def random_endings(batch: EpisodeBatch, slot: int) -> Endings:
    """The last positions of random games, which are played on copies of a live slot."""
    games = np.arange(GAMES)
    playouts = Playouts(batch, np.full(GAMES, slot), rng.derive(0, rng.ENV_SEEDS, games))
    playouts.restart()
    last = [np.stack([column] * LAST_MOVES) for column in playouts.positions(games)]
    running = games
    move = 0
    while len(running):
        for kept, column in zip(last, playouts.positions(running), strict=True):
            kept[move % LAST_MOVES, running] = column
        running = playouts.step_at_random(running)
        move += 1
    positions = Positions(*(np.concatenate(list(kept)) for kept in last))
    return Endings(positions, playouts.results(games)[np.tile(games, LAST_MOVES), positions.sides])


def check_values(
    batch: EpisodeBatch, policy: Policy, endings: Endings, values: NDArray[np.float32]
) -> None:
    """Each side is judged alone, since a value that is always the first side's is right for it."""
    if np.abs(values).max() > MOST_VALUE:
        cause = f"Its values run from {values.min():.3g} to {values.max():.3g}. Scale them."
        raise _refusal(policy, cause)
    for index, side in enumerate(batch.spec.sides):
        own = endings.positions.sides == index
        won = values[own & (endings.results > 0)]
        lost = values[own & (endings.results < 0)]
        if min(len(won), len(lost)) < _FEWEST_POSITIONS:
            continue
        error = np.sqrt(won.var(ddof=1) / len(won) + lost.var(ddof=1) / len(lost))
        plain_gap = max(PLAIN_GAP, STANDARD_ERRORS * error)
        if values.min() >= 0 and abs(won.mean() - lost.mean()) > plain_gap:
            cause = (
                "Its value is never negative, even just before a loss, so it looks like a chance "
                "of winning. Return 2 * chance - 1."
            )
            raise _refusal(policy, cause)
        if won.mean() < 0 and lost.mean() - won.mean() > plain_gap:
            cause = (
                f"Its value is another player's: with {side.name} to move, it is {won.mean():+.2f} "
                f"on average just before {side.name} wins, and {lost.mean():+.2f} just before "
                f"{side.name} loses. Change its sign where it is not the mover's."
            )
            raise _refusal(policy, cause)


def _refusal(policy: Policy, cause: str) -> ScrimmageError:
    need = "A search needs the value for the player to move, from -1 to 1."
    return ScrimmageError("wrong_value", f"Policy {policy.id}: {need} {cause}", 422)
