"""A duel: a sequential test of a new policy (player 0) against an old one (player 1).

The test is applied after every pair of episodes, so where it stops does not depend on shard sizes.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import determinism, pairs, repeats
from scrimmage.services.grader.judges.common_seeds import CommonSeeds
from scrimmage.services.grader.judges.judge import Judge
from scrimmage.services.grader.statistics import elo, sequential
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts import model_defaults
from scrimmage.shared.contracts.episodes import Episodes
from scrimmage.shared.contracts.jobs import Round
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.contracts.rating_results import DuelFindings, DuelSummary, Verdict
from scrimmage.shared.contracts.results import player_names

_FIRST_PAIRS, _MOST_PAIRS = 32, 8192
_LEAST_SEEDS = 32
"""With fewer seeds than this, the estimated variance of returns is unreliable."""
_DEFAULT_EFFECT = 0.1
"""The gain in return to be detected, in standard deviations of the difference."""


class _DuelJudge(Judge):
    def __init__(self, plan: Plan, max_games: int, alpha: float, beta: float) -> None:
        self._plan = plan
        self._most_pairs = max_games // 2
        self._bounds = sequential.bounds(alpha, beta)
        self._pairs = 0
        self._llr = 0.0
        self._verdict: Verdict | None = None
        self._distinct = Distinct()
        self._identical = plan.policy_id(0) is not None and plan.policy_id(0) == plan.policy_id(1)

    @property
    def decided(self) -> bool:
        return self._verdict is not None

    def summary(self) -> DuelSummary:
        games, plan = 2 * self._pairs, self._plan
        distinct = min(self._distinct.count, games)
        warnings = ["The two policies are identical."] if self._identical else []
        if games and (distinct <= 2 or repeats.are_few(distinct, games)):
            warnings.append(repeats.warning(plan, distinct, games))
        findings = self._findings(varied=distinct > 2)
        return DuelSummary(
            verdict=self._verdict,
            players=player_names(plan)[:2],
            games=2 if findings.get("deterministic") else games,
            distinct_episodes=distinct,
            llr=self._llr,
            llr_bounds=list(self._bounds),
            **findings,
            warnings=warnings,
        )

    @abstractmethod
    def _findings(self, varied: bool) -> DuelFindings: ...

    def _next_pairs(self) -> int:
        """Rounds grow slowly, so that few games are played after the test has stopped."""
        first = model_defaults.DUEL_FIRST_PAIRS if self._plan.uses_models else _FIRST_PAIRS
        wished = min(max(self._pairs // 2, first), _MOST_PAIRS)
        return min(wished, self._most_pairs - self._pairs)

    def _test(self, llr: NDArray[np.float64]) -> int:
        """Test the log-likelihood ratios `[pairs]` in turn. Returns how many pairs were used."""
        lower, upper = self._bounds
        crossed = np.flatnonzero((llr <= lower) | (llr >= upper))
        used = int(crossed[0]) + 1 if len(crossed) else len(llr)
        self._pairs += used
        self._llr = float(llr[used - 1])
        if len(crossed):
            self._decide(self._llr >= upper)
        elif self._pairs >= self._most_pairs:
            self._verdict = Verdict.INCONCLUSIVE
        return used

    def _decide(self, passed: bool) -> None:
        self._verdict = Verdict.ACCEPTED if passed else Verdict.REJECTED


class EloDuelJudge(_DuelJudge):
    """Two sides: accepted where the new policy is `elo1` ahead rather than `elo0`."""

    def __init__(
        self, plan: Plan, elo0: float, elo1: float, max_games: int, alpha: float, beta: float
    ) -> None:
        super().__init__(plan, max_games, alpha, beta)
        self._elo0, self._elo1 = elo0, elo1
        self._counts = np.zeros(5, np.int64)
        self._tally = Tally()
        self._exact = bool(determinism.declared(plan).all())
        if self._identical:
            self._decide_exactly(0.5)

    def next_round(self) -> Round | None:
        if self.decided:
            return None
        games = np.array([2 if self._exact else 2 * self._next_pairs()])
        return Round(np.array([[0, 1]], np.int32), games, np.array([2 * self._pairs]))

    def add(self, round_: Round, episodes: Episodes) -> None:
        if self.decided:
            return
        points = pairs.outcomes(episodes).reshape(-1, 2).sum(axis=1)
        running = self._counts + np.cumsum(points[:, None] == np.arange(5), axis=0)
        llr = sequential.elo_llr(running, self._elo0, self._elo1)
        used = self._test(np.where(self._may_be_repeats(running), 0, llr))
        self._counts = running[used - 1]
        self._tally += pairs.tally_of(episodes, 2 * used)
        self._distinct = self._distinct.including(repeats.fingerprints(episodes)[: 2 * used])
        if self._exact:
            self._decide_exactly(points[0] / 4)

    def _may_be_repeats(self, running: NDArray[np.int64]) -> NDArray[np.bool_]:
        """`[pairs]`: where all pairs so far ended alike, but too few to show if they must.

        Repeats never end the test early: a rare blunder shows only in many games.
        """
        played = running.sum(axis=1)
        return (running.max(axis=1) == played) & (played <= determinism.REPEATS_AS_PROOF)

    def _decide_exactly(self, score: float) -> None:
        self._decide(score > elo.expected_score((self._elo0 + self._elo1) / 2))

    def _findings(self, varied: bool) -> DuelFindings:
        deterministic = bool(self._pairs and determinism.unvarying(self._plan, self._tally).all())
        tally = self._tally.counted_once(np.full(len(self._tally), deterministic))
        losses, draws, wins = tally.record.sum(axis=0).tolist()
        counts = np.minimum(self._counts, 1) if deterministic else self._counts
        difference, *interval = elo.estimate(counts) if self._pairs else (0.0, None, None)
        return DuelFindings(
            elo0=self._elo0,
            elo1=self._elo1,
            elo=difference,
            elo_ci95=interval if varied else None,
            wins=wins,
            draws=draws,
            losses=losses,
            pair_counts=counts.tolist(),
            deterministic=deterministic,
        )


class ReturnDuelJudge(_DuelJudge):
    """One side, or a kept one against the plan's other players: returns on common seeds.

    It is accepted as no worse where it is 0 rather than `-margin`. With no margin, it is accepted
    as better where it is a tenth of its standard deviation rather than 0.
    """

    def __init__(
        self, plan: Plan, margin: float | None, max_games: int, alpha: float, beta: float
    ) -> None:
        super().__init__(plan, max_games, alpha, beta)
        self._margin = margin
        self._side = plan.players[0].side or 0
        self._range = plan.spec.return_bounds or (np.inf, -np.inf)
        self._pending = CommonSeeds(self._side)
        self._differences = self._new = Moments()
        if self._identical:
            self._decide(margin is not None)

    def next_round(self) -> Round | None:
        if self.decided:
            return None
        games, counters = np.full(2, self._next_pairs()), np.full(2, self._pairs)
        opponents = np.arange(2, len(self._plan.players), dtype=np.int32)
        lineups = np.array([np.insert(opponents, self._side, own) for own in (0, 1)])
        return Round(lineups, games, counters)

    def add(self, round_: Round, episodes: Episodes) -> None:
        self._pending.add(episodes, episodes.returns[:, self._side], repeats.fingerprints(episodes))
        if not self.decided and self._pending.episodes >= len(round_):
            self._end_round(round_)

    def cut_short(self, round_: Round) -> None:
        if self._pending.episodes:
            self._end_round(round_)

    def _end_round(self, round_: Round) -> None:
        _, returns, hashes = self._pending.take(round_)
        if not returns.size:
            return
        self._range = min(self._range[0], returns.min()), max(self._range[1], returns.max())
        differences = returns[0] - returns[1]
        used = self._test(self._running_llr(differences))
        self._differences += Moments.of(differences[:used])
        self._new += Moments.of(returns[0, :used])
        self._distinct = self._distinct.including(hashes[:, :used].ravel())

    def _running_llr(self, differences: NDArray[np.float64]) -> NDArray[np.float64]:
        before = self._differences
        count = before.count + np.arange(1, len(differences) + 1)
        offsets = differences - before.mean
        shift = np.cumsum(offsets) / count
        squares = before.squares + np.cumsum(offsets**2) - count * shift**2
        # Two extreme differences are added, so that equal returns cannot hide a rare failure.
        variance = (squares + 2 * (self._range[1] - self._range[0]) ** 2 + 1e-12) / count
        if self._margin is None:
            llr = sequential.mean_llr(
                count, before.mean + shift, variance, 0, _DEFAULT_EFFECT * variance**0.5
            )
        else:
            llr = sequential.mean_llr(count, before.mean + shift, variance, -self._margin, 0)
        return np.where(count < _LEAST_SEEDS, 0, llr)

    def _findings(self, varied: bool) -> DuelFindings:
        interval = self._differences.interval() if varied else None
        new, difference = self._new.mean, self._differences.mean
        side = self._plan.side_name(self._plan.players[0])
        kept: dict[str, Any] = {"side": side, "opponents": player_names(self._plan)[2:]}
        return DuelFindings(
            **(kept if side else {}),
            not_worse=self._margin,
            mean_returns=[new, new - difference] if self._pairs else None,
            return_difference=difference,
            return_difference_ci95=list(interval) if interval else None,
        )
