"""What a comparison has shown, and how many training seeds would settle what it has not."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.comparisons.scores import Floats
from scrimmage.shared.contracts.results.parents import Improvement

_MOST_OPEN_PAIRS = 3


def winner(low: Floats) -> NDArray[np.bool_]:
    """`[..., algorithms]`: true for the one that is shown to beat every other, if any is.

    `low` `[..., algorithms, algorithms]` has the lower ends of the probabilities of improvement.
    Each further rival is a further test to pass, so more algorithms need no correction.
    """
    beats = (low > 0.5) | np.eye(low.shape[-1], dtype=np.bool_)
    return np.asarray(beats.all(axis=-1))


def conclusions(names: Sequence[str], best: str | None, pairs: Sequence[Improvement]) -> list[str]:
    """Who won, and then the first few pairs that cannot be told apart. `names` are best first."""
    found = {(pair.algorithm, pair.over): pair for pair in pairs}
    closest = [
        min((found[name, other] for other in names if other != name), key=_closeness)
        for name in ([best] if best else names)
    ]
    lead = max(closest, key=lambda pair: pair.probability)
    if best:
        rival = lead.over if len(names) == 2 else f"its closest rival, {lead.over},"
        chance = f"with probability {lead.probability:.2f}"
        first = f"Best: {best}. One of its runs beats one of {rival} {chance}."
    else:
        first = "These training seeds do not show which algorithm is best."
    candidates = [lead, *(found[neighbours] for neighbours in pairwise(names))]
    open_pairs = {frozenset((p.algorithm, p.over)): p for p in candidates if not is_settled(p)}
    return [first, *map(_what_it_would_take, list(open_pairs.values())[:_MOST_OPEN_PAIRS])]


def is_settled(pair: Improvement) -> bool:
    return pair.ci95 is not None and not pair.ci95[0] <= 0.5 <= pair.ci95[1]


def _closeness(pair: Improvement) -> tuple[bool, float]:
    return is_settled(pair), pair.probability


def _what_it_would_take(pair: Improvement) -> str:
    names = f"{pair.algorithm} and {pair.over} cannot be told apart"
    if pair.more_seeds is None:
        return f"{names}: neither wins more often, so there is no gap for more seeds to settle."
    seeds = f"{pair.more_seeds:,} more training seed{'s' * (pair.more_seeds > 1)}"
    return f"{names}: about {seeds} of each, in every environment, would settle the gap seen."
