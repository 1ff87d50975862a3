"""Deleting policies, and taking them out of leagues."""

from dataclasses import dataclass

from scrimmage.shared.contracts.calls import Call
from scrimmage.shared.contracts.documents import Document
from scrimmage.shared.contracts.requests import Request
from scrimmage.shared.contracts.results import JobListing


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
