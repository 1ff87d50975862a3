"""What each process reports about itself once a second. `/v1/status` shows it."""

from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from scrimmage.shared.contracts.environments.specs import Record
from scrimmage.shared.contracts.roles import Role


class CacheSize(TypedDict):
    loaded: int
    bytes: int


class WorkerDetails(TypedDict, total=False):
    """A worker has the fields of its own roles only."""

    calls: dict[str, int]
    """Every role: how many of its calls wait for a worker of each role."""
    catalog: str
    """Env: a fingerprint of its environments and bots."""
    plugins: list[str]
    """Env: the digest of each of its plug-ins."""
    workspace: str
    """Env: the id of the folder and variables of the command that it serves, if it serves one."""
    refused: dict[str, str]
    """Env: the jobs that it cannot play, each with the reason."""
    sessions: int
    """Env: the sessions that it holds in memory."""
    questions: int
    """Env: its inference requests that have no reply yet."""
    question_lag: float
    """Env: the age of the oldest of those, in seconds."""
    bus_served: bool
    """Env: whether a policy worker listens on its bus."""
    bus_device: str
    """Env: the device of the policy workers that last listened on its bus."""
    machine: str
    """Env and policy: a digest of its kind of CPU and its libraries' versions."""
    device: str
    """Policy: where its networks run."""
    networks: CacheSize
    """Policy: the networks in its cache."""
    loaders: list[str]
    """Policy: the names of its loaders."""
    models: list[str]
    """Policy: the names of the language models that it serves."""
    jobs: int
    """Grader: the jobs that it coordinates."""
    has_room: bool
    """Grader: whether it can take another job."""
    archive: str
    """Grader: where its archive is, if it has one."""
    archive_error: str | None
    """Grader: why it cannot archive now."""


class Worker(Record):
    """A live process, as its last heartbeat describes it."""

    id: str
    roles: tuple[Role, ...]
    host: str
    pid: int
    bus: str
    totals: dict[str, float]
    """Each counter and timer, since the process began."""
    rates: dict[str, float]
    """The growth of each total a second, since the heartbeat before."""
    details: WorkerDetails
