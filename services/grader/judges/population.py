"""A population: every candidate plays the same episodes, and gets its mean return."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges.judge import Judge
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.populations import PopulationRequest
from scrimmage.shared.contracts.results.runs import PopulationSummary, player_names


class PopulationJudge(Judge):
    def __init__(self, plan: Plan, request: PopulationRequest) -> None:
        self._plan = plan
        self._side = request.side
        self._candidates = request.shape[0]
        self._each = request.each(plan.rotation)
        self._means, self._errors = np.empty((2, self._candidates))
        self._graded = 0
        self._ungraded: list[NDArray[np.float64]] = []

    def next_round(self) -> Round | None:
        if self._graded:
            return None
        players = np.arange(len(self._plan.players), dtype=np.int32)
        count = self._candidates
        return Round(
            np.tile(players, (count, 1)), np.full(count, self._each), np.zeros(count, np.int64)
        )

    def add(self, round_: Round, episodes: Episodes) -> None:
        self._ungraded.append(episodes.returns[:, self._side])
        whole = episodes.stop // self._each - self._graded
        if not whole:
            return
        returns, rest = np.split(np.concatenate(self._ungraded), [whole * self._each])
        rotations = returns.reshape(whole, -1, self._plan.rotation).mean(axis=2)
        graded = slice(self._graded, self._graded + whole)
        self._means[graded] = rotations.mean(axis=1)
        self._errors[graded] = rotations.std(axis=1) / np.sqrt(max(rotations.shape[1] - 1, 1))
        self._graded = graded.stop
        self._ungraded = [rest]

    def summary(self) -> PopulationSummary:
        means = self._means[: self._graded]
        has_spread = self._each > self._plan.rotation
        return PopulationSummary(
            players=player_names(self._plan),
            candidates=self._candidates,
            episodes_each=self._each,
            mean_returns=means.tolist(),
            standard_errors=self._errors[: self._graded].tolist() if has_spread else None,
            best=int(means.argmax()) if self._graded else None,
        )
