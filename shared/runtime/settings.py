"""Timings and limits. Each is set by an environment variable: `SCRIMMAGE_LEASE_SECONDS`, say."""

from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.roles import StartedBy

MB = 2**20
Seconds = Annotated[float, Field(gt=0, le=1e9)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SCRIMMAGE_", env_ignore_empty=True, frozen=True)

    lease_seconds: Seconds = 8.0
    """How long a worker that stops responding keeps its work."""
    step_seconds: Seconds = 60.0
    """How long one reset, step or bot move of foreign code may take."""
    call_seconds: Seconds = 600.0
    """How long a worker may take over one call, such as an upload, a replay or a forward pass."""
    worker_start_seconds: Annotated[float, Field(ge=0, le=1e9)] = 0.0
    """How long a request waits for an autoscaler to start a role that has no worker."""
    session_idle_seconds: Seconds = 1800.0
    """How long a session is kept without a request, unless it asks for another time."""
    session_rows: PositiveInt = 250_000
    """A session keeps the rows of at least this many of its last episodes, and at most twice it."""
    network_cache_bytes: NonNegativeInt = 512 * MB
    model_requests: Annotated[int, Field(ge=1, le=1024)] = 32
    """How many requests each language model is sent at once."""
    model_seconds: Seconds = 300.0
    """How long a language model may take over one request."""
    model_retries: NonNegativeInt = 20
    """How often a request is repeated after a rate limit, a time-out or a server's error."""
    served_episodes: Annotated[int, Field(ge=1, le=100)] = 32
    """How many episodes an env worker plays at once, where a server is the agent or the env."""
    recent_bytes: NonNegativeInt = 8 * MB
    """How much of what was archived last stays in Redis too."""
    idle_children_bytes: NonNegativeInt = 512 * MB
    """The memory of the child processes that an env worker keeps warm between jobs."""
    allowed_hosts: str = ""
    """DNS names by which the gateway is reached, joined by commas."""
    workspace: str = ""
    """The launcher sets this for the env workers that run one command's plug-ins."""
    started_by: StartedBy = StartedBy.SERVE
    """The launcher and `compose.yaml` set this for the gateway."""
    store_folder: Path | None = None
    """The store's `dir`. A gateway flushes the files there before it acknowledges a change."""

    max_body_bytes: PositiveInt = 32 * MB
    max_upload_bytes: PositiveInt = 480 * MB
    max_unpacked_bytes: PositiveInt = 2048 * MB
    max_network_bytes: PositiveInt = 400 * MB
    max_record_bytes: PositiveInt = 256 * MB
    max_nesting: PositiveInt = 32
    max_episodes: PositiveInt = 100_000_000
    max_simulations: PositiveInt = 1_000_000
    max_queued_jobs: PositiveInt = 1000
    max_sessions: PositiveInt = 10_000
    max_session_envs: PositiveInt = 4096
    max_subscribers: PositiveInt = 1000


@cache
def settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        fault = error.errors()[0]
        message = f"SCRIMMAGE_{str(fault['loc'][0]).upper()} is {fault['input']!r}. {fault['msg']}."
        raise ScrimmageError("bad_setting", message) from None
