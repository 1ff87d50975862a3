"""Putting the scores of different environments on one scale."""

from collections.abc import Collection, Mapping

from scrimmage.shared.comparisons.atari import random_and_human
from scrimmage.shared.contracts.errors import ScrimmageError

Bounds = tuple[float, float]
"""The scores that count as 0 and as 1."""


def fixed_bounds(
    normalize: str | Mapping[str, Bounds], envs: Collection[str], lower_is_better: bool
) -> dict[str, Bounds]:
    """The bounds that do not depend on the scores, and so can be checked before any is played."""
    if normalize == "minmax":
        return {}
    if normalize == "atari" and lower_is_better:
        message = 'Human play scores higher than random play. Try `normalize="minmax"`.'
        raise ScrimmageError("cannot_normalize", message, 422, "normalize")
    if isinstance(normalize, Mapping):
        given = {name.removeprefix("gym:"): bounds for name, bounds in normalize.items()}
        found = {env: given.get(env.removeprefix("gym:")) for env in envs}
    else:
        found = {env: random_and_human(env) if normalize == "atari" else (0.0, 1.0) for env in envs}
    bounds = {env: pair for env, pair in found.items() if pair and pair[0] != pair[1]}
    if lacking := sorted(found.keys() - bounds.keys()):
        what = "random and human scores" if normalize == "atari" else "two different bounds"
        message = f'There are no {what} for {", ".join(lacking[:10])}. Try `normalize="minmax"`.'
        raise ScrimmageError("cannot_normalize", message, 422, "normalize")
    if lower_is_better and normalize != "none":
        return {env: (max(pair), min(pair)) for env, pair in bounds.items()}
    return bounds


def observed_bounds(scores: Collection[float], lower_is_better: bool) -> Bounds:
    """The worst score and the best. If all are equal, the bounds are widened to put them at 0.5."""
    low = min(scores)
    high = max(scores)
    if low == high:
        margin = max(abs(low), 1)
        low -= margin
        high += margin
    return (high, low) if lower_is_better else (low, high)
