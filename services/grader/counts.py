"""Adds up each player's illegal actions, mask overrides, tokens and replies, for any job."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.results.runs import PlayerCounts, ReplyCounts, Summary, Tokens
from scrimmage.shared.wording import listed

AnySummary = TypeVar("AnySummary", bound=Summary)
MAX_NAMED = 5
"""The most players whose counts each get a warning."""
_RESTARTED = (
    "{:,} episode{} started again from the reset, after a crash or a server's fault. Only the last "
    "start counts. Long episodes are interrupted more often, so many restarts favour short ones."
)
_OVERRIDDEN = (
    "{}: In this many steps the mask ruled out its first choice, and it played a legal action "
    'instead. That may flatter a policy that was trained without masks. With `masks="on"`, this '
    "is not reported."
)


def by_position(
    counts: NDArray[np.integer[Any]] | None, sides: NDArray[np.int8]
) -> dict[str, NDArray[np.int64]]:
    """`Outcomes.counts` as `Episodes.counts`. `sides` is `[episodes, positions]`."""
    if counts is None:
        return {}
    # A shard that an earlier version played lacks the counts that were added since.
    columns = {count.key: counts[..., count] for count in Count if count < counts.shape[-1]}
    used = {key: column.astype(np.int64) for key, column in columns.items() if column.any()}
    return {key: np.take_along_axis(column, sides, axis=1) for key, column in used.items()}


class PlayerTotals:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._totals = np.zeros((len(plan.players), len(Count)), np.int64)
        self._restarted = 0

    def add(self, episodes: Episodes) -> None:
        if Count.RESTARTS.key in episodes.counts and not episodes.reused:
            self._restarted += int(np.count_nonzero(episodes.counts[Count.RESTARTS.key][:, 0]))
        for count in Count:
            if count.key in episodes.counts:
                np.add.at(self._totals[:, count], episodes.players, episodes.counts[count.key])

    def added_to(self, summary: AnySummary) -> AnySummary:
        """The summary, with its players' counts, and warnings where those affect its figures."""
        players = [
            player | self._counts(player.get("index", place))
            for place, player in enumerate(summary.get("players", ()))
        ]
        if self._plan.restartable:
            summary = summary.of(summary, restarted_episodes=self._restarted)
        return summary.of(summary, players=players, warnings=summary.warnings + self._warnings())

    def _counts(self, player: int) -> PlayerCounts:
        totals = self._totals[player].tolist()
        counts = PlayerCounts(
            illegal_actions=totals[Count.ILLEGAL_ACTIONS],
            mask_overrides=totals[Count.MASK_OVERRIDES],
            tokens=Tokens(
                prompt=totals[Count.PROMPT_TOKENS], completion=totals[Count.COMPLETION_TOKENS]
            ),
        )
        policies = (self._plan.policies[index] for index in self._plan.players[player].policies)
        if totals[Count.REPLIES] or any(policy.traits.logged for policy in policies):
            counts["replies"] = ReplyCounts(
                total=totals[Count.REPLIES],
                illegal=totals[Count.ILLEGAL_REPLIES],
                cut_off=totals[Count.CUT_OFF_REPLIES],
            )
        return counts

    def _warnings(self) -> list[str]:
        warnings = []
        replaced = self._plan.settings.on_illegal == "random"
        cost = "replaced by a random one" if replaced else "a forfeit"
        for name, totals in self._most(Count.ILLEGAL_ACTIONS):
            made = totals[Count.ILLEGAL_ACTIONS]
            warnings.append(f"{name}: {made:,} illegal action{'s' * (made > 1)}, each {cost}.")
        for name, totals in self._most(Count.CUT_OFF_REPLIES):
            warnings.append(
                f"{name}: {totals[Count.CUT_OFF_REPLIES]:,} of {totals[Count.REPLIES]:,} replies "
                "were cut off at the token limit, and a move that is left without an action is "
                f"{cost}. It may play better with a higher max_tokens in its name."
            )
        if self._restarted:
            warnings.append(_RESTARTED.format(self._restarted, "s" * (self._restarted > 1)))
        return warnings + self._override_warnings()

    def _override_warnings(self) -> list[str]:
        plan = self._plan
        overrides = self._totals[:, Count.MASK_OVERRIDES]
        helped = [
            f"{plan.players[index].name} ({overrides[index]:,})"
            for index in np.argsort(-overrides, kind="stable")
            if overrides[index]
            and any(plan.policies[own].warns_of_overrides for own in plan.players[index].policies)
        ]
        return [_OVERRIDDEN.format(listed(helped))] if helped else []

    def _most(self, count: Count) -> list[tuple[str, list[int]]]:
        order = np.argsort(-self._totals[:, count], kind="stable")[:MAX_NAMED]
        found = order[self._totals[order, count] > 0]
        return [(self._plan.players[index].name, self._totals[index].tolist()) for index in found]
