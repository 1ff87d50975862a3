"""How often rankings' intervals hold the ratings of an endless round robin, and at what cost.

The real judges and scheduler play pools of real snapshots, from stored outcomes, and pools that
break the model. It takes some minutes. Name any of `rankings`, `leagues`, `sides`, `large`,
`equals` and `games` to run only those.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks import pools
from benchmarks.error_rates import games_needed
from benchmarks.pools import Floats, FreeForAll, Generator, table_simulator, true_elos
from benchmarks.simulated import Simulator, episodes_of, make_plan, play
from scrimmage.services.grader.judges.league import History, LeagueJudge
from scrimmage.services.grader.judges.ranking import RankingJudge
from scrimmage.shared.contracts.jobs.plans import LeagueEntry, Plan, Roster
from scrimmage.shared.contracts.requests.ratings import RankingRequest

Pool = Callable[[Generator], Floats]
Document = dict[str, Any]

BROKEN = {
    "cycles": pools.cycles,
    "clusters of styles": pools.clusters,
    "many draws": pools.many_draws,
    "pairs that one player always wins": pools.sweeps,
}
POOLS: dict[str, Pool] = {
    **{f"{n} shipped snapshots": pools.snapshots("ladder", n) for n in (3, 5, 8)},
    "48 self-play snapshots": pools.snapshots("self-play", 48),
    **{
        f"{n}, {name}": partial(pool, players=n)
        for name, pool in BROKEN.items()
        for n in (8, 40, 300)
    },
}
EQUALS = {
    "3 in a cycle": pools.equals_in_a_cycle(3, 3, 300),
    "41 in a cycle": pools.equals_in_a_cycle(41, 41, 300),
    "9 in three clusters": pools.equals_in_a_cycle(9, 3, 150),
    "2 with many draws": 0.2 * pools.table_of(np.zeros((2, 2))) + [0, 0.8, 0],
    "8 with many draws": 0.2 * pools.table_of(np.zeros((8, 8))) + [0, 0.8, 0],
    "5 in a cycle of certain wins": pools.equals_in_a_cycle(5, 5, 1e5),
    "21 in three clusters of certain wins": pools.equals_in_a_cycle(21, 3, 1e5),
}


class Trial(NamedTuple):
    held: list[bool]
    games: int
    precise: bool


def judged(ranking: Document, truth: Floats, sides: NDArray[Any] | None = None) -> Trial:
    """Intervals are of the distance from the mean of a side's players that have both ends."""
    players = sorted(ranking["players"], key=lambda player: player["index"])
    low, high = np.array([player["elo_ci95"] for player in players], float).T
    truth, errors = truth.copy(), truth - [player["elo"] for player in players]
    for side in [np.ones(len(truth), bool)] if sides is None else [sides == 0, sides == 1]:
        bounded = side & np.isfinite(low + high)
        truth[side] -= errors[bounded if bounded.sum() > 1 else side].mean()
    held = ~(truth < low) & ~(truth > high)
    return Trial(held.tolist(), ranking["games"], bool(ranking.get("precision_reached")))


def rank(plan: Plan, simulate: Simulator) -> Document:
    return play(RankingJudge(plan), plan, simulate)


def grow_league(plan: Plan, simulate: Simulator) -> Document:
    """The players join one by one, with the default entry games."""
    history = History()
    request = RankingRequest(env="simulated", policies=["random"])
    for member in range(len(plan.players)):
        entry = LeagueEntry(name="simulated", id="0", number=member, members=(member,))
        so_far = {"players": plan.players[: member + 1], "roster": Roster(league=entry)}
        judge = LeagueJudge("job", plan.model_copy(update=so_far), request, history, counted=False)
        while (round_ := judge.next_round()) is not None:
            judge.add(round_, episodes_of(plan, round_, simulate))
        history = judge.added_to(history)
    return history.leaderboard(plan, None)


def two_sides(pool: Pool, seed: int, rate: Callable[..., Document] = rank) -> Trial:
    table = pool(np.random.default_rng([seed, 3]))
    ranking = rate(make_plan(len(table), seed=seed), table_simulator(table, seed))
    return judged(ranking, true_elos(table))


def kept_sides(pool: Pool, seed: int, rate: Callable[..., Document] = rank) -> Trial:
    """Every third player keeps the first side, and the others the second."""
    table = pool(np.random.default_rng([seed, 3]))
    sides = np.minimum(np.arange(len(table)) % 3, 1)
    ranking = rate(make_plan(len(table), kept=sides, seed=seed), table_simulator(table, seed))
    return judged(ranking, true_elos(table, sides), sides)


def three_sides(players: int, seed: int, rate: Callable[..., Document] = rank) -> Trial:
    game, truth = _free_for_all(players, seed % 4)
    return judged(rate(make_plan(players, sides=3, seed=seed), game.simulator(seed)), truth)


@cache
def _free_for_all(players: int, seed: int) -> tuple[FreeForAll, Floats]:
    game = FreeForAll(np.random.default_rng([seed, 3]), players)
    return game, game.true_elos(80_000 * players)


def measure(trial: Callable[[int], Trial], intervals: int) -> list[Trial]:
    """Trials on seeds 0, 1 and so on, until they have this many intervals."""
    trials = [trial(0)]
    return trials + [trial(seed) for seed in range(1, -(-intervals // len(trials[0].held)))]


def covered(trials: list[Trial]) -> float:
    return float(np.mean([trial.held for trial in trials]))


def sole_winners(trial: Callable[[int], Document], trials: int) -> float:
    """The share of rankings in which one player alone is tied for best."""
    rankings = map(trial, range(trials))
    return float(np.mean([sum(p["tied_for_best"] for p in r["players"]) == 1 for r in rankings]))


def rank_table(table: Floats, seed: int) -> Document:
    return rank(make_plan(len(table), seed=seed), table_simulator(table, seed))


def rank_three_equals(seed: int) -> Document:
    game = FreeForAll(np.random.default_rng(0), 3)
    game.skill[:] = game.affinity[:] = 0
    return rank(make_plan(3, sides=3, seed=seed), game.simulator(seed))


def _table(title: str, cases: dict[str, Callable[[int], Trial]], intervals: int = 1500) -> None:
    print(f"\n| {title} | Trials | Covered | Games | Reached +/-25 |\n|---|--:|--:|--:|--:|")
    for name, trial in cases.items():
        trials = measure(trial, intervals)
        games, precise = np.mean([(t.games, t.precise) for t in trials], axis=0)
        figures = f"{len(trials)} | {covered(trials):.1%} | {games:,.0f} | {precise:.0%}"
        print(f"| {name} | {figures} |", flush=True)


def _rankings() -> None:
    _table("Ranking", {name: partial(two_sides, pool) for name, pool in POOLS.items()})


def _leagues() -> None:
    names = ["8 shipped snapshots", "48 self-play snapshots", *(f"40, {name}" for name in BROKEN)]
    cases = {name: partial(two_sides, POOLS[name], rate=grow_league) for name in names}
    cases["40 on kept sides, cycles"] = partial(kept_sides, POOLS["40, cycles"], rate=grow_league)
    _table("League", cases | {"20 on three sides": partial(three_sides, 20, rate=grow_league)})


def _sides() -> None:
    names = ("48 self-play snapshots", "8, cycles", "40, clusters of styles")
    cases = {f"{name}, on kept sides": partial(kept_sides, POOLS[name]) for name in names}
    _table("Ranking", cases | {f"{n} on three sides": partial(three_sides, n) for n in (4, 20)})


def _large() -> None:
    _table("Ranking", {"2,000, cycles": partial(two_sides, partial(pools.cycles, players=2000))})


def _equals(trials: int = 200) -> None:
    print(f"\n| Equals | A sole winner, of {trials} trials |\n|---|--:|")
    cases = {name: partial(rank_table, table) for name, table in EQUALS.items()}
    for name, trial in (cases | {"3 on three sides": partial(rank_three_equals)}).items():
        print(f"| {name} | {sole_winners(trial, trials):.1%} |", flush=True)


def _games() -> None:
    print("\n| Pool | Games to +/-25 | With uniform pairing |\n|---|--:|--:|")
    for name in ("8 shipped snapshots", "48 self-play snapshots"):
        table = POOLS[name](np.random.default_rng(0))
        counts = [games_needed(len(table), partial(table_simulator, table, s)) for s in range(5)]
        adaptive, uniform = np.mean(counts, axis=0)
        print(f"| {name} | {adaptive:,.0f} | {uniform:,.0f} |")


if __name__ == "__main__":
    parts = {"rankings": _rankings, "leagues": _leagues, "sides": _sides}
    parts |= {"large": _large, "equals": _equals, "games": _games}
    for part in sys.argv[1:] or parts:
        parts[part]()
