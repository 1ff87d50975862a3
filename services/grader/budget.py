"""A job's budget of tokens.

Stopping episodes when the tokens run out would count only the short ones. So every episode that
begins is finished, and episodes begin in waves that the rest of the budget should pay for. A wave's
size follows from the committed episodes alone, so crashes and timing do not change it.
"""

import math
from collections.abc import Iterable

import numpy as np

from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.batches import Shard
from scrimmage.shared.contracts.results.runs import Summary

GROWTH = 4
"""A wave is at most this many times the episodes from which their cost is known."""


class TokenBudget:
    def __init__(self, plan: Plan, tokens: int) -> None:
        self._tokens = tokens
        self._rotation = plan.rotation
        self._is_model = np.array([policy.traits.logged for policy in plan.policies])
        self._spent = self._paid_episodes = 0

    def add(self, episodes: Episodes) -> None:
        self._paid_episodes += int(self._is_model[episodes.policies].any(axis=1).sum())
        for count in (Count.PROMPT_TOKENS, Count.COMPLETION_TOKENS):
            self._spent += int(np.sum(episodes.counts.get(count.key, 0)))

    def interleaved(self, round_: Round) -> Round:
        """The same episodes, in an order of which any beginning gives each pairing its share."""
        if len(round_.pairings) == 1:
            return round_
        counts = round_.games // self._rotation
        pairing = np.repeat(np.arange(len(counts)), counts)
        turn = np.arange(len(pairing)) - (np.cumsum(counts) - counts)[pairing]
        order = np.argsort(turn / counts[pairing], kind="stable")
        counters = round_.first_counter[pairing] + turn * self._rotation
        games = np.full(len(order), self._rotation)
        return Round(round_.pairings[pairing[order]], games, counters[order], round_.stage)

    def wave(self, shards: Iterable[Shard]) -> list[Shard]:
        """The first of `shards`, as many as should be played next. All earlier ones have ended."""
        allowed = self._allowed()
        wave = []
        for shard in shards:
            if (allowed := allowed - self._is_model[shard.lineups].any(axis=1).sum()) < 0:
                break
            wave.append(shard)
        return wave

    def ended(self, summary: Summary) -> Summary:
        """The summary of a job that can afford no more episodes."""
        warning = (
            f"It ended at its budget of {self._tokens:,} tokens, with {self._spent:,} spent. Every "
            "episode that began was finished."
        )
        return summary.of(summary, warnings=[*summary.warnings, warning])

    def _allowed(self) -> int:
        most = max(GROWTH * self._paid_episodes, self._rotation)
        if not self._spent:
            return most
        affordable = max(self._tokens - self._spent, 0) * self._paid_episodes // self._spent
        # Spending half of the rest at a time leaves room for episodes that cost more than usual.
        return min(affordable, max(math.ceil(affordable / 2), self._rotation), most)
