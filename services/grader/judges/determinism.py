"""Finding the players whose games against each other leave nothing to chance.

Such games count once. Only a greedy network is known in advance to use no chance. Every other
player, and an environment that does not declare it, is judged by whether new seeds change a game.
A pairing that has varied at all keeps every game, since dropping its repeats would bias its score.
"""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges.repeats import is_seedless
from scrimmage.services.grader.statistics.plackett_luce import Lineups
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts.jobs.plans import Plan

Mask = NDArray[np.bool_]

REPEATS_AS_PROOF = 24
"""A player is taken to use no chance once this many new seeds have only repeated its games."""


def declared(plan: Plan) -> Mask:
    """`[players]`: those whose games against each other are known not to vary before any play."""
    return _greedy(plan) & is_seedless(plan)


def unvarying(plan: Plan, played: Tally | Lineups) -> Mask:
    """`[players]`: those whose games against each other never vary.

    With three or more sides this holds for all players or for none.
    """
    count = len(plan.players)
    if plan.settings.openings:
        return np.zeros(count, np.bool_)
    if isinstance(played, Lineups):
        return np.full(count, declared(plan).all() or _lineups_repeat(played, count))
    repeats = (played.pairs - 1) * played.repeated
    # Greedy networks can vary only through the environment, so their repeats are pooled.
    greedy = _greedy(plan)
    among_greedy = played.between(greedy)
    proven = declared(plan).any() or repeats[among_greedy].sum() >= REPEATS_AS_PROOF
    certain = greedy & (proven and played.repeated[among_greedy].all())
    likely = certain | (played.per_player(repeats, count) >= REPEATS_AS_PROOF)
    return likely & ~_blamed(played.select(played.between(likely) & ~played.repeated), certain)


def _greedy(plan: Plan) -> Mask:
    """`[players]`: true where the same observations are known to give the same actions."""
    fixed = [not policy.uses_chance for policy in plan.policies]
    return np.array([len(p.policies) == 1 and fixed[p.policies[0]] for p in plan.players])


def _blamed(varied: Tally, certain: Mask) -> Mask:
    """`[players]`: of each `varied` pairing, the player who is in more of them, or else both.

    A bot that seldom uses chance thus does not hide that its opponents never do.
    """
    suspicion = varied.per_player(np.ones(len(varied)), len(certain)) * ~certain
    both = suspicion[varied.players]
    return np.isin(np.arange(len(certain)), varied.players[both == both.max(axis=1)[:, None]])


def _lineups_repeat(played: Lineups, count: int) -> bool:
    """Whether no line-up has varied, although all who played have often had theirs repeated."""
    if not len(played):
        return False
    first = played.first_alike()
    repeated = played.players[first != np.arange(len(played))]
    repeats = np.bincount(repeated.ravel(), minlength=count)[played.players]
    return bool((played.hashes == played.hashes[first]).all() and repeats.min() >= REPEATS_AS_PROOF)
