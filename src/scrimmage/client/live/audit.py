"""The checks of a smoke test, made on the time steps of a live session."""

from collections.abc import Collection
from typing import Any

import numpy as np

from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.messages.live_steps import TimeStep
from scrimmage.shared.contracts.results.documents import Document

STUCK_STEPS = 200
"""A turn that lasts this many of the learner's steps counts as one that cannot end."""


class Audit:
    def __init__(self) -> None:
        self.steps = self.episodes = self.max_turn_seen = self.mask_violations = 0
        self.opp_turns = self.opp_moves = self.opp_events_total = 0
        self.terminal_reason: str | None = None
        self._reasons: dict[str, str] = {}
        self._turn = self._steps_this_turn = 0
        self._turns_advanced = False
        self._opp_turn: tuple[int, int] | None = None

    @property
    def is_stuck(self) -> bool:
        return self._steps_this_turn >= STUCK_STEPS

    def fail(self, check: str, finding: str) -> None:
        """Only a check's first finding is kept."""
        self._reasons.setdefault(check, finding)

    def began(self, time_step: TimeStep) -> None:
        self.episodes += 1
        self._turn = time_step.turn
        self._steps_this_turn = 0
        self._opp_turn = None
        self.max_turn_seen = max(self.max_turn_seen, self._turn)

    def stepped(self, time_step: TimeStep) -> None:
        self.steps += 1
        turn = time_step.turn
        if turn < self._turn:
            self.fail("turn_went_back", f"The turn counter fell from {self._turn} to {turn}.")
        self._turns_advanced |= turn > self._turn
        self._steps_this_turn = 0 if turn > self._turn else self._steps_this_turn + 1
        self._turn = turn
        self.max_turn_seen = max(self.max_turn_seen, turn)
        if self.is_stuck:
            self.fail("wedged", f"Turn {turn} had not ended after {STUCK_STEPS} learner's steps.")

    def opponents_played(self, spec: EnvSpec, time_step: TimeStep, named: Collection[str]) -> None:
        """Check the moves and count the events since the learner's last step."""
        for move in time_step.moves:
            self.opp_moves += 1
            self.opp_turns += self._opp_turn != (move["side"], move["turn"])
            self._opp_turn = (move["side"], move["turn"])
            if move["policy_id"] not in named:
                self.fail("stand_in", f"{move['policy_id']} moved, and not the named opponent.")
            space = spec.sides[move["side"]].action_space
            if not is_legal(space, move["action"], move["action_mask"]):
                self.violation(f"The opponent played {move['action']} in turn {move['turn']}.")
        if time_step.moves:
            sides = [event.get("side") for event in time_step.events]
            self.opp_events_total += len(sides) - sides.count(time_step.side)

    def violation(self, finding: str) -> None:
        self.mask_violations += 1
        self.fail("mask_violation", finding)

    def conclude(self, spec: EnvSpec) -> None:
        """Make the checks that apply to the test as a whole."""
        if not self._turns_advanced:
            finding = f"The turn counter never rose in {self.steps} steps."
            self.fail("turns_did_not_advance", finding)
        if not self.opp_turns:
            self.fail("opponent_never_moved", f"It made no move in {self.steps} learner's steps.")
        if spec.events and not self.opp_events_total:
            kinds = ", ".join(spec.events)
            self.fail("no_opponent_events", f"{spec.id} reports {kinds}, but none came from it.")

    def verdict(self) -> Document:
        details = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        reasons = [f"{check}: {finding}" for check, finding in self._reasons.items()]
        return Document({"passed": not reasons, "reasons": reasons, "details": details})


def is_legal(space: Space, action: Any, mask: Any) -> bool:
    """Whether an action's discrete columns are in range, and allowed by `mask` if there is one."""
    discrete = space.choices > 0
    choices = space.choices[discrete]
    picks = (space.pack(action) - space.bounds[0])[discrete].astype(np.int64)
    if ((picks < 0) | (picks >= choices)).any():
        return False
    return mask is None or bool(np.asarray(mask)[np.cumsum(choices) - choices + picks].all())
