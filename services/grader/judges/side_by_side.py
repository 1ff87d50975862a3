"""A run of several policies in an environment with one side. Each plays the same seeds alone."""

import numpy as np

from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.judges.run import RunJudge
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.runs import RunSummary
from scrimmage.shared.wording import listed


class SideBySideJudge(Judge):
    """Grades several players of a one-sided game, each with a `RunJudge` of its own."""

    def __init__(self, plan: Plan, episodes: int, precision: float | None = None) -> None:
        """`episodes` is the number, or the limit, for each player."""
        self._names = [player.name for player in plan.players]
        alone = (plan.model_copy(update={"players": (player,)}) for player in plan.players)
        self._judges = [RunJudge(own, episodes, precision) for own in alone]

    def next_round(self) -> Round | None:
        wished = (judge.next_round() for judge in self._judges)
        rounds = {player: round_ for player, round_ in enumerate(wished) if round_}
        if not rounds:
            return None
        return Round(
            np.array(list(rounds), np.int32)[:, None],
            np.concatenate([round_.games for round_ in rounds.values()]),
            np.concatenate([round_.first_counter for round_ in rounds.values()]),
        )

    def add(self, round_: Round, episodes: Episodes) -> None:
        players = episodes.players[:, 0]
        starts = np.flatnonzero(np.diff(players, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(players)], strict=True):
            self._judges[players[start]].add(round_, episodes.part(start, stop))

    def summary(self) -> RunSummary:
        runs = [judge.summary() for judge in self._judges]
        warned: dict[str, list[str]] = {}
        for name, run in zip(self._names, runs, strict=True):
            for warning in run.warnings:
                warned.setdefault(warning, []).append(name)
        summary = RunSummary.of(
            runs[0],
            distinct_episodes=sum(run.distinct_episodes for run in runs),
            truncated_episodes=sum(run.truncated_episodes for run in runs),
            approximate=sorted({field for run in runs for field in run.approximate}),
            warnings=[f"{listed(names)}: {warning}" for warning, names in warned.items()],
            players=[run.players[0] for run in runs],
        )
        if "precision" in summary:
            summary["precision_reached"] = all(run.precision_reached for run in runs)
        return summary
