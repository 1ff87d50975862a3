"""Fails a job in which a forfeit could score better than playing on."""

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.jobs.plans import Plan

_PLAY_ON = 'Pass `on_illegal="random"` to play such episodes to their end'


def check_forfeits(plan: Plan, kind: JobKind, episodes: Episodes) -> None:
    """Fail the job if a forfeit could have improved a player's score.

    A forfeit is fair where it earns the least return, or where only the winner counts.
    """
    forfeited = episodes.forfeited
    if not forfeited.any():
        return
    what = f"A player forfeited the episode with seed {episodes.seed[forfeited.argmax()]}"
    if plan.objective:
        message = f"{what}, which could improve its {plan.objective.name}. {_PLAY_ON}."
        raise ScrimmageError("forfeit_may_pay", message, 422, "on_illegal")
    if plan.bounds is None and plan.spec.least_return is None and not _only_wins_count(plan, kind):
        message = (
            f"{what}, and {plan.spec.id} states no least return to give it. {_PLAY_ON}, or give "
            "the least and greatest returns, as in `bounds=(-100, 100)`."
        )
        raise ScrimmageError("forfeit_may_pay", message, 422, "bounds")


def _only_wins_count(plan: Plan, kind: JobKind) -> bool:
    """Whether the job is judged by wins alone: a ranking or a head-to-head duel of two sides."""
    is_rated = kind is JobKind.RANKING or (kind is JobKind.DUEL and not plan.keeps_sides)
    return is_rated and len(plan.spec.sides) == 2
