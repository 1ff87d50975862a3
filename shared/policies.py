"""What every service may know about a stored policy, without opening it."""

from typing import Literal

from pydantic import ConfigDict, Field

from scrimmage.shared.environments import Record


class ReadOptions(Record):
    """What a user says about a checkpoint that the file cannot say itself."""

    model_config = ConfigDict(extra="forbid")

    frame_stack: int | None = Field(None, ge=1, le=64)
    wrap: Literal["atari"] | None = None


class PolicyInfo(Record):
    id: str
    """The hash of all that decides its actions."""
    algorithm: str
    step: int | None = None
    state_bytes: int = 0
    """The size of the memory that it carries through an episode, for each seat."""
    can_sample: bool = True
    """False where it has no action distribution, so that it always acts greedily."""
    wrap: Literal["atari"] | None = None
