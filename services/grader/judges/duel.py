"""A duel: a sequential test of a new policy (player 0) against an old one (player 1).

The test is applied after every pair of episodes, so where it stops does not depend on shard sizes.
In a suite it is applied after every pass over the tasks, so that all tasks have the same weight.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judges import determinism, pairs, repeats
from scrimmage.services.grader.judges.common_seeds import CommonSeeds
from scrimmage.services.grader.judges.judge import NO_FLOOR, Judge
from scrimmage.services.grader.judges.task_leads import task_findings
from scrimmage.services.grader.judges.verdicts import Question
from scrimmage.services.grader.played_episodes import joined_rows
from scrimmage.services.grader.statistics import betting, elo, means, sequential
from scrimmage.services.grader.statistics.distinct import Distinct
from scrimmage.services.grader.statistics.moments import Moments
from scrimmage.services.grader.statistics.tally import Tally
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests import model_defaults
from scrimmage.shared.contracts.results.documents import ABSENT
from scrimmage.shared.contracts.results.ratings import DuelFindings, DuelSummary, Verdict
from scrimmage.shared.contracts.results.runs import player_names
from scrimmage.shared.limits import RATE

_FIRST_PAIRS, _MOST_PAIRS = 32, 8192
_LEAST_SEEDS = 32
"""With fewer seeds than this, the estimated variance of returns is unreliable."""
_LEAST_PASSES = 20
"""A suite's duel plays each task this often, so that a task which has got much worse shows."""


class _DuelJudge(Judge):
    def __init__(self, plan: Plan, max_games: int, bounds: tuple[float, float]) -> None:
        self._plan = plan
        self._tasks = plan.spec.task_count
        self._most_pairs = max(max_games // 2 // self._tasks, 1) * self._tasks
        self._least_pairs = min(_LEAST_PASSES * self._tasks, self._most_pairs) * (self._tasks > 1)
        self._bounds = bounds
        self._pairs = 0
        self._llr = 0.0
        self._verdict: Verdict | None = None
        self._distinct = Distinct()
        self._identical = plan.policy_id(0) is not None and plan.policy_id(0) == plan.policy_id(1)

    @property
    def decided(self) -> bool:
        return self._verdict is not None

    def cut_short(self, round_: Round) -> None:
        self._verdict = self._verdict or Verdict.INCONCLUSIVE

    def summary(self) -> DuelSummary:
        games, plan = 2 * self._pairs, self._plan
        distinct = min(self._distinct.count, games)
        warnings = ["The two policies are identical."] if self._identical else []
        if games and (distinct <= 2 or repeats.are_few(distinct, games)):
            warnings.append(repeats.warning(plan, distinct, games))
        findings = self._findings(varied=distinct > 2)
        if "return_floor" in findings and not plan.objective and plan.limits().are_unknown:
            warnings.append(NO_FLOOR)
        return DuelSummary(
            verdict=self._verdict,
            **self._conclusion(findings),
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

    @abstractmethod
    def _hypotheses(self) -> tuple[float, float, str]:
        """The lead that should be rejected, the one that should be accepted, and their unit."""

    @abstractmethod
    def _trend(self) -> sequential.Trend: ...

    def _conclusion(self, findings: DuelFindings) -> dict[str, Any]:
        if self._verdict is None:
            return {}
        new, old = (player.name for player in self._plan.players[:2])
        question = Question(new, old, *self._hypotheses())
        if self._identical:
            return {"conclusion": question.identical()}
        if findings.get("deterministic"):
            return {"conclusion": question.exact(findings.wins + findings.draws / 2)}
        if self._verdict is not Verdict.INCONCLUSIVE:
            interval = findings.get("elo_ci95") or findings.get("return_difference_ci95")
            return {"conclusion": question.tested(self._verdict, interval)}
        if self._pairs < 2 * self._tasks:
            return {"conclusion": question.unsettled(2 * self._pairs, None)}
        more = means.rough_count(2 * self._more_pairs())
        return {"conclusion": question.unsettled(2 * self._pairs, more), "more_games": more}

    def _more_pairs(self) -> float:
        more = sequential.samples_to_decide(self._llr, self._bounds, self._trend())
        return max(more, self._least_pairs - self._pairs)

    def _next_pairs(self) -> int:
        """Rounds grow slowly, so that few games are played after the test has stopped."""
        first = model_defaults.DUEL_FIRST_PAIRS if self._plan.uses_models else _FIRST_PAIRS
        wished = min(max(self._pairs // 2, first, self._least_pairs - self._pairs), _MOST_PAIRS)
        return min(self._plan.spec.whole_passes(wished), self._most_pairs - self._pairs)

    def _pairs_after(self, passes: int) -> NDArray[np.int64]:
        """`[passes]`: how many pairs will have been played after each of the next passes."""
        return self._pairs + self._tasks * np.arange(1, passes + 1)

    def _test(self, llr: NDArray[np.float64]) -> int:
        """Test the log-likelihood ratios `[passes]` in turn. Returns how many pairs were used.

        Where there is no suite, a pass is one pair.
        """
        lower, upper = self._bounds
        may_stop = self._pairs_after(len(llr)) >= self._least_pairs
        crossed = np.flatnonzero(((llr <= lower) | (llr >= upper)) & may_stop)
        passes = int(crossed[0]) + 1 if len(crossed) else len(llr)
        used = passes * self._tasks
        self._pairs += used
        self._llr = float(llr[passes - 1])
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
        super().__init__(plan, max_games, sequential.bounds(alpha, beta))
        self._elo0, self._elo1 = elo0, elo1
        self._counts = np.zeros(5, np.int64)
        self._tally = Tally()
        self._scores = [Moments()] * 3
        """In a suite: the scores of the new policy, those of the old, and their differences."""
        self._waiting: Episodes | None = None
        """The episodes of an unfinished pass over a suite's tasks."""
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
        if self._tasks > 1:
            whole = self._whole_passes(episodes)
            if whole is None:
                return
            episodes = whole
        points = pairs.outcomes(episodes).reshape(-1, 2).sum(axis=1)
        running = self._counts + np.cumsum(points[:, None] == np.arange(5), axis=0)
        llr = sequential.elo_llr(running, self._elo0, self._elo1)
        llr = np.where(self._may_be_repeats(running), 0, llr)
        used = self._test(llr[self._tasks - 1 :: self._tasks])
        if self._tasks > 1:
            scores = points[:used] / 4
            added = (Moments.of(each, self._tasks) for each in (scores, 1 - scores, 2 * scores - 1))
            self._scores = [old + new for old, new in zip(self._scores, added, strict=True)]
        self._counts = running[used - 1]
        self._tally += pairs.tally_of(episodes, 2 * used)
        self._distinct = self._distinct.including(repeats.fingerprints(episodes)[: 2 * used])
        if self._exact:
            self._decide_exactly(points[0] / 4)

    def _whole_passes(self, episodes: Episodes) -> Episodes | None:
        """The waiting episodes and these, as far as they fill passes. The rest must wait."""
        batches = [batch for batch in (self._waiting, episodes) if batch]
        rows = [(batch, row) for batch in batches for row in range(len(batch))]
        whole = len(rows) - len(rows) % (2 * self._tasks)
        self._waiting = joined_rows(rows[whole:]) if rows[whole:] else None
        return joined_rows(rows[:whole]) if whole else None

    def _may_be_repeats(self, running: NDArray[np.int64]) -> NDArray[np.bool_]:
        """`[pairs]`: where all pairs so far ended alike, but too few to show if they must.

        Repeats never end the test early: a rare blunder shows only in many games.
        """
        played = running.sum(axis=1)
        return (running.max(axis=1) == played) & (played <= determinism.REPEATS_AS_PROOF)

    def _hypotheses(self) -> tuple[float, float, str]:
        return self._elo0, self._elo1, "Elo"

    def _trend(self) -> sequential.Trend:
        return sequential.elo_trend(self._counts, self._elo0, self._elo1)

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
            **task_findings(self._plan.spec.suite, self._scores, RATE),
        )


class ReturnDuelJudge(_DuelJudge):
    """One side, or a kept one against the plan's other players: returns on common seeds.

    It is accepted as no worse where it is 0 rather than `-margin`. With no margin, it is accepted
    as better where it is a tenth of its standard deviation rather than 0.
    """

    def __init__(
        self, plan: Plan, margin: float | None, max_games: int, alpha: float, beta: float
    ) -> None:
        super().__init__(plan, max_games, betting.bounds(alpha, beta))
        self._side = plan.players[0].side or 0
        self._pending = CommonSeeds(self._side)
        self._lead = betting.LeadTest(plan.limits(), margin)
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
        super().cut_short(round_)

    def _end_round(self, round_: Round) -> None:
        _, returns, hashes = self._pending.take(round_)
        passes = returns.shape[1] // self._tasks
        if not passes:
            return
        returns = returns[:, : passes * self._tasks]
        seeds = self._pairs_after(passes)
        used = self._test(np.where(seeds < _LEAST_SEEDS, 0, self._lead.evidence(returns)))
        self._lead.add(returns[:, :used])
        self._distinct = self._distinct.including(hashes[:, :used].ravel())

    def _hypotheses(self) -> tuple[float, float, str]:
        low, high = self._lead.hypotheses()
        objective = self._plan.objective
        return low, float(f"{high:.2g}"), f"in {objective.name if objective else 'return'}"

    def _trend(self) -> sequential.Trend:
        return self._lead.trend()

    def _more_pairs(self) -> float:
        return max(super()._more_pairs(), _LEAST_SEEDS - self._pairs)

    def _findings(self, varied: bool) -> DuelFindings:
        lead = self._lead
        has_interval = self._pairs > self._tasks and (varied or not repeats.is_seedless(self._plan))
        side = self._plan.side_name(self._plan.players[0])
        kept: dict[str, Any] = {"side": side, "opponents": player_names(self._plan)[2:]}
        samples = [lead.new, lead.old, lead.differences]
        is_negated = bool(self._plan.objective and self._plan.objective.lower_is_better)
        return DuelFindings(
            **(kept if side else {}),
            **task_findings(self._plan.spec.suite, samples, lead.limits, is_negated),
            not_worse=lead.margin,
            mean_returns=[lead.new.mean, lead.old.mean] if self._pairs else None,
            return_difference=lead.differences.mean,
            return_difference_ci95=lead.interval() if has_interval else None,
            return_floor=lead.floor() if has_interval else ABSENT,
        )
