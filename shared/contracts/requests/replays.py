"""What is asked of a replay: by a user of the gateway, and by the gateway of an env worker."""

from typing import Any, Self

from pydantic import model_validator

from scrimmage.shared.contracts.environments.specs import Record
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.options import FrameOptions, Look
from scrimmage.shared.contracts.policies.language_models import ModelReply
from scrimmage.shared.contracts.requests.runs import Request

FrameFields: Any = fields_of(FrameOptions)


class ReplayOptions(FrameFields, Request):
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
