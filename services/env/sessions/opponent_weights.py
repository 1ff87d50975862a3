"""How likely each member of a league is to be drawn as a learner's opponent.

The prioritised draws are those of prioritised fictitious self-play (Vinyals et al., 2019).
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Draw = Literal["uniform", "latest", "hard", "even"]


def win_chances(scores: ArrayLike, games: ArrayLike) -> NDArray[np.float64]:
    """`[members]`, from the learner's total score and games against each. The prior is one draw."""
    return (np.asarray(scores, np.float64) + 0.5) / (np.asarray(games) + 1)


def draw_weights(draw: Draw, chances: ArrayLike) -> NDArray[np.float64]:
    """`[members]`, summing to 1, from the learner's chances against each, in order of joining."""
    chances = np.asarray(chances, np.float64)
    weights = {
        "uniform": np.ones(len(chances)),
        "latest": 1.0 * (np.arange(len(chances)) == len(chances) - 1),
        "hard": (1 - chances) ** 2,
        "even": chances * (1 - chances),
    }[draw]
    return weights / weights.sum() if weights.any() else np.full(len(chances), 1 / len(chances))
