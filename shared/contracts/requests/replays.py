"""What is asked of a replay: by a user of the gateway, and by the gateway of an env worker."""

from typing import Literal, Self

from pydantic import Field, model_validator

from scrimmage.shared.contracts.environments.specs import Record
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.policies.language_models import ModelReply
from scrimmage.shared.contracts.requests.runs import Request

Look = Literal["plain", "image"]


class ReplayOptions(Request):
    look: Look = "plain"
    """`plain` frames have an image only where they have no text."""
    frames: int = Field(1001, ge=2, le=10_000)
    """The most frames. With more steps than that, or over 8 MB, every nth step is shown."""
    start: int = Field(0, ge=0, lt=2**31)
    """The first step to show. Step 0 is the state before any action."""
    stop: int | None = Field(None, ge=0, lt=2**31)
    """The last step to show."""

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.stop is not None and self.stop < self.start:
            raise ValueError("stop must not come before start")
        return self


class ReplayOrder(Record):
    """One episode, and the ReplayOptions for rendering it."""

    plan: Plan
    episode: int
    seed: int
    key: int
    lineup: tuple[int, ...]
    """For each side, an index into `plan.policies`."""
    length: int
    """The length of the episode as it was stored."""
    look: Look
    frames: int
    start: int
    stop: int | None
    replies: tuple[ModelReply, ...] = ()
    """From the reply log. They stand in for the episode's language models."""
