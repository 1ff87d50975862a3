"""Detecting that a job's episodes are mostly repeats of a few."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared import rng
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.plans import Plan


def fingerprints(episodes: Episodes) -> NDArray[np.uint64]:
    """`[episodes]`: equal where the same policies, on the same sides, played the same game."""
    hashes = episodes.digest
    for policies, sides in zip(episodes.policies.T, episodes.sides.T, strict=True):
        hashes = rng.fold(rng.fold(hashes, policies), sides)
    return hashes


def is_seedless(plan: Plan) -> bool:
    """Whether it is known that the players' actions alone decide an episode.

    Elsewhere, repeats do not show that nothing else can happen: a rare failure may be to come.
    """
    return not plan.settings.openings and not plan.spec.uses_seed and plan.spec.deterministic


def are_few(distinct: int, episodes: int, pairings: int = 1) -> bool:
    return distinct <= min(episodes / 4, 20 * pairings)


def warning(plan: Plan, distinct: int, episodes: int, consequence: str = "") -> str:
    cures = []
    if plan.greedy and plan.uses_networks:
        cures.append('sampled actions (`actions="sample"`)')
    if len(plan.spec.sides) > 1:
        cures.insert(0, f"seeded random openings (`openings={plan.settings.openings + 4}`)")
    cure = f" For more variety, use {' or '.join(cures)}." if cures else ""
    few = "1 distinct one" if distinct == 1 else f"{distinct:,} distinct ones"
    if distinct == episodes:
        return f"There are only {distinct:,} distinct episodes{consequence}.{cure}"
    return f"These {episodes:,} episodes were only {few}{consequence}.{cure}"
