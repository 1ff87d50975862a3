"""A return on the scales that compare across environments."""

Bounds = tuple[float, float] | None

MAX_RETURN = 1e60
"""Beyond this a simulation has diverged, and the statistics of its returns would overflow."""


def normalized(value: float | None, bounds: Bounds) -> float | None:
    """Strictly between 0 and 1, from the least return to the greatest."""
    if value is None or bounds is None:
        return None
    low, high = bounds
    return 0.001 + 0.998 * min(max((value - low) / (high - low), 0.0), 1.0)


def skill(value: float | None, bounds: Bounds) -> float | None:
    """0 for random play and 1 for the best known policy."""
    if value is None or bounds is None:
        return None
    random, best = bounds
    return (value - random) / (best - random)
