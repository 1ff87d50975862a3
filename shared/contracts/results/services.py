"""The documents that say what the services have: environments, policies and workers."""

from typing import Literal

from scrimmage.shared.contracts.environments.specs import EnvEntry, EnvSpec
from scrimmage.shared.contracts.messages.heartbeats import Worker
from scrimmage.shared.contracts.policies.records import PolicyInfo
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.contracts.roles import StartedBy


class EnvListing(Document, extends=EnvEntry):
    pass


class EnvDocument(Document, extends=EnvSpec):
    pass


class PolicyDocument(Document, extends=PolicyInfo):
    names: list[str]
    source: str | None
    sha256: str | None
    read_with: str | None
    size: int
    created: str


class Health(Document):
    status: Literal["healthy"]


class RoleLoad(Document):
    workers: int
    busy: float
    add_command: str | None
    """The command that starts one more worker. It is null where more would not help."""


class WorkerDocument(Document, extends=Worker):
    pass


class StatusDocument(Document):
    version: str
    store: str
    started_by: StartedBy
    steps_per_second: float
    bottleneck: str | None
    advice: list[str]
    """What to do about each role that is down, or else about the bottleneck."""
    roles: dict[str, RoleLoad]
    queues: dict[str, int]
    workers: list[WorkerDocument]
