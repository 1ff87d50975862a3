"""Deleting policies, and taking them out of leagues."""

from dataclasses import dataclass

from pydantic import Field

from scrimmage.shared.contracts.messages.calls import Call
from scrimmage.shared.contracts.requests.runs import Request
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.contracts.results.runs import JobListing

LONGEST_HOLD_SECONDS = 86_400


class HoldRequest(Request):
    holder: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    """A name that the client makes up. Its next request for a policy replaces this one."""
    policies: list[str]
    """Stored policies' ids. Anything else is ignored."""
    seconds: int = Field(ge=0, le=LONGEST_HOLD_SECONDS)
    """How long from now they are kept. 0 ends the hold."""


class DeletionOptions(Request):
    dry_run: bool = False
    """Only say what would be deleted, and which replays would be lost."""


class DeletedPolicy(Document):
    id: str
    names: list[str]
    source: str | None
    size: int


class KeptPolicy(Document):
    id: str
    reason: str


class PolicyDeletion(Document):
    """The jobs of `lost_replays` keep their results, but these policies' games cannot be replayed.

    `kept` lists the policies without a name that pruning left, since something needs them.
    """

    dry_run: bool
    deleted: list[DeletedPolicy]
    kept: list[KeptPolicy]
    lost_replays: list[JobListing]


@dataclass
class LeaveLeague(Call[None]):
    league: str
    policy_id: str
    plugins: list[str]
