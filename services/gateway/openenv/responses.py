"""The replies of OpenEnv's routes and of the task routes."""

from typing import Any, Literal

from scrimmage.shared.contracts.results.documents import ABSENT, Document


class EnvMetadata(Document):
    name: str
    description: str
    version: str


class EnvSchemas(Document):
    action: dict[str, Any]
    observation: dict[str, Any]
    state: dict[str, Any]


class EpisodeState(Document):
    """Any other fields are the environment's latest info."""

    episode_id: str | None
    step_count: int
    cumulative_reward: float


class OpenEnvResult(Document):
    observation: dict[str, Any]
    reward: float | None
    done: bool
    metadata: dict[str, Any]


class ResetResult(OpenEnvResult):
    state: EpisodeState


class StepResult(OpenEnvResult):
    info: dict[str, Any]


class EpisodeScore(Document):
    episode_id: str
    score: float | None
    finished: bool
    __annotations__["return"] = float  # The name is a keyword.
    skill: float | None


class TaskList(Document):
    tasks: list[str]
    action_schema: dict[str, Any]


class JsonRpcResponse(Document):
    jsonrpc: Literal["2.0"]
    id: int | str | None
    result: dict[str, Any] = ABSENT
    error: dict[str, Any] = ABSENT


class McpSessionClosed(Document):
    session_id: str
    closed: bool
