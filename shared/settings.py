"""Timings and limits. Each is set by an environment variable: `SCRIMMAGE_LEASE_SECONDS`, say."""

from functools import cache

from pydantic_settings import BaseSettings, SettingsConfigDict

MB = 2**20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SCRIMMAGE_", frozen=True)

    lease_seconds: float = 8.0
    """How long a silent worker keeps its work."""
    step_seconds: float = 60.0
    """How long one reset, step or bot move of foreign code may take."""
    session_idle_seconds: float = 1800.0
    """How long a session is kept without a request, unless it asks for another time."""
    network_cache_bytes: int = 512 * MB
    allowed_hosts: str = ""
    """DNS names by which the gateway is reached, joined by commas."""

    max_body_bytes: int = 32 * MB
    max_upload_bytes: int = 480 * MB
    max_unpacked_bytes: int = 2048 * MB
    max_network_bytes: int = 400 * MB
    max_record_bytes: int = 256 * MB
    max_nesting: int = 32
    max_episodes: int = 100_000_000
    max_simulations: int = 1_000_000
    max_queued_jobs: int = 1000
    max_sessions: int = 10_000
    max_session_envs: int = 4096
    max_subscribers: int = 1000


@cache
def settings() -> Settings:
    return Settings()
