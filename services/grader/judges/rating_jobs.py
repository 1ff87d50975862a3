"""The judges of rankings and duels."""

from scrimmage.services.grader.judges.duel import EloDuelJudge, ReturnDuelJudge
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.services.grader.judges.rating_race import RatingRaceJudge
from scrimmage.services.grader.judges.return_race import ReturnRaceJudge
from scrimmage.services.grader.judges.return_ranking import ReturnRankingJudge
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.ratings import DuelRequest, RankingRequest, RatingRequest

DUEL_GAMES = 100_000


def rating_judge(request: RatingRequest, plan: Plan) -> Judge:
    one_side = len(plan.spec.sides) == 1
    if isinstance(request, DuelRequest):
        request = request.suited_to(plan)
        limits = request.max_games or DUEL_GAMES, request.alpha, request.beta
        if one_side or plan.keeps_sides:
            return ReturnDuelJudge(plan, request.not_worse, *limits)
        elo0, elo1 = request.hypotheses
        return EloDuelJudge(plan, elo0, elo1, *limits)
    assert isinstance(request, RankingRequest)
    request = request.suited_to(plan)
    if plan.roster.race and (one_side or plan.parent):
        return ReturnRaceJudge(plan, request.max_games)
    if plan.roster.race:
        return RatingRaceJudge(plan, request.precision, request.max_games)
    kind = ReturnRankingJudge if one_side else RankingJudge
    return kind(plan, request.precision, request.max_games, request.episodes)
