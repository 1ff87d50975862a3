"""The races by which a comparison chooses the best checkpoint of each training run.

Each race is a ranking with `best`, on seeds of its own, so that a winner's luck stays out of what
the comparison reports. It plays at most as many episodes as scoring every checkpoint would.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from scrimmage.shared.admission.parents import ChildRun, ComparisonPlan
from scrimmage.shared.contracts.jobs.plans import Plan, Policy, Roster
from scrimmage.shared.contracts.requests.parents import ComparisonRequest
from scrimmage.shared.contracts.requests.ratings import Candidate, RankingRequest
from scrimmage.shared.contracts.results.runs import RunDocument
from scrimmage.shared.wording import listed

TrainingRun = tuple[str, str, str]
"""An algorithm, an environment and a training seed."""

_RACE_SEED_BIT = 1 << 62
_MOST_GAMES = 2**31 - 1
_OWN_FIELDS = ("policies", "episodes", "precision", "fixed_sides")
"""The fields of a checkpoint's run that its race does not take over."""


class Race(NamedTuple):
    training_run: TrainingRun
    places: list[int]
    """The place of each of its players among the training run's checkpoints."""
    label: str
    request: RankingRequest
    plan: Plan


def races(request: ComparisonRequest, plan: ComparisonPlan) -> list[Race]:
    """One for each training run, or more where its checkpoints need different environments."""
    groups: dict[tuple[TrainingRun, str], list[int]] = defaultdict(list)
    for key, children in plan.training_runs.items():
        if request.checkpoint == "best" and len(children) > 1:
            # A race's first player wins a tie, and of equal checkpoints the latest should.
            for place, child in reversed(list(enumerate(children))):
                groups[key, child.plan.env.model_dump_json()].append(place)
    return [
        _race(request, key, places, [plan.training_runs[key][place] for place in places])
        for (key, _), places in groups.items()
    ]


def winners(races: Sequence[Race], results: Sequence[RunDocument]) -> dict[TrainingRun, int]:
    """The place of the best checkpoint of each training run. Of equals, it is the latest."""
    found = defaultdict(list)
    for race, result in zip(races, results, strict=True):
        winner = result.players[0]
        merit = winner["mean_return"]
        if objective := race.plan.objective:
            merit = winner.metrics[objective.name]["mean"] * (-1) ** objective.lower_is_better
        found[race.training_run].append((merit, race.places[winner["index"]]))
    return {key: max(own)[1] for key, own in found.items()}


def warnings(races: Sequence[Race], results: Sequence[RunDocument]) -> list[str]:
    """A warning that names the races whose episodes ran out, if any did."""
    unsettled = [
        _name(race.training_run)
        for race, result in zip(races, results, strict=True)
        if not result["margin_reached"]
    ]
    if not unsettled:
        return []
    return [
        f"{listed(unsettled)}: The episodes ran out before one checkpoint was shown to be the "
        "best, so the leading one was scored. Raise `episodes=N` for a surer choice."
    ]


def _name(training_run: TrainingRun) -> str:
    algorithm, env, seed = training_run
    return f"{algorithm} in {env}, seed {seed}"


def _race(
    request: ComparisonRequest, key: TrainingRun, places: list[int], children: list[ChildRun]
) -> Race:
    run = children[0].request
    plan = children[0].plan
    seed = request.seed ^ _RACE_SEED_BIT
    fields = {n: v for n, v in run if n in RankingRequest.model_fields and n not in _OWN_FIELDS}
    fields |= {
        "policies": [Candidate(policy=c.plan.policy_id(0) or c.label) for c in children],
        "seed": seed,
        "best": True,
        "max_games": min(max(request.episodes, 2) * len(children), _MOST_GAMES),
        "by": request.by,
        "lower_is_better": request.lower_is_better,
    }
    # The checkpoints come first, and then the opponents that they all meet.
    seated = [(child.plan, child.plan.players[0]) for child in children]
    seated += [(plan, opponent) for opponent in plan.players[1:]]
    policies: dict[Policy, int] = {}
    players = []
    for own, player in seated:
        pool = (policies.setdefault(own.policies[i], len(policies)) for i in player.policies)
        players.append(player.model_copy(update={"policies": tuple(pool)}))
    changes = {
        "seed": seed,
        "players": tuple(players),
        "policies": tuple(policies),
        "pairings_vary": True,
        "objective": request.measures()[1],
        "roster": Roster(race=True),
    }
    label = f"Choosing a checkpoint of {_name(key)}"
    return Race(key, places, label, RankingRequest(**fields), plan.model_copy(update=changes))
