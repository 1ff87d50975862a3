"""A session as a whole: its plan, its document, and the calls that place and grade it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages.calls import Call
from scrimmage.shared.contracts.results.runs import Conditions, RunSummary

NOT_OWNER = "not_owner"
"""The error code with which a worker tells a gateway to look up a session's owner again."""


class SessionPlan(Plan):
    """A session's request after admission. Player 0 is the client, and the others its opponents."""

    side: int | None
    """The client's side, or None if it alternates."""
    names: tuple[str, ...]
    """What users call each of `policies`."""
    leagues: dict[str, str]
    """For each player that is drawn from a league, that league's name."""

    @property
    def workspaces(self) -> set[str]:
        """Whose workers may play it. Without plug-ins anyone's may, so it outlives its command."""
        return super().workspaces if self.code else set()

    @cached_property
    def player_sides(self) -> list[list[int]]:
        """For each side that the client may have, every player's side."""
        sides = range(len(self.spec.sides))
        return [[own, *(side for side in sides if side != own)] for own in sides]

    def policy_id(self, player: int) -> str | None:
        return None if self.players[player].name in self.leagues else super().policy_id(player)


class SessionSummary(RunSummary):
    steps: int


class SessionDocument(Conditions, SessionSummary):
    """A session. It has a run's summary once an episode is graded, with the client as player 0."""

    id: str
    seed: int
    side: int | str
    sides: list[str]
    seats: int
    draw: str
    num_envs: int | None
    autoreset: str
    details: bool
    masked: bool
    replayable: bool
    idle_seconds: float
    observation_space: dict[str, Any]
    action_space: dict[str, Any]
    seq: int
    episodes: int
    episodes_done: int
    episodes_in_progress: int
    abandoned_episodes: int

    @classmethod
    def required(cls) -> Collection[str]:
        return {*Conditions.required(), *SessionDocument.__annotations__, "players", "warnings"}


@dataclass
class AdoptSession(Call[str]):
    """Asks an env worker to own a session that has no live owner. The reply is the owner's id."""

    session_id: str
    render: bool


@dataclass
class DropSession(Call[None]):
    session_id: str


@dataclass
class GradeSession(Call[None]):
    """Asks a grader to grade every episode that a session has finished."""

    session_id: str
