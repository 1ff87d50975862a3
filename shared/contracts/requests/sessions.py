"""What a client may ask of a live session."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.options import SessionOptions, VectorOptions
from scrimmage.shared.contracts.requests.runs import Entrant, Name, PlayRequest, Request

EnvSeed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
ALTERNATE = "alternate"

SessionFields: Any = fields_of(
    SessionOptions,
    seed=EnvSeed | None,
    opponent=Name | Entrant | None,
    opponents=Annotated[list[Name | Entrant], Field(max_length=127)] | None,
    side=Annotated[int, Field(ge=0, strict=True)] | Name,
)
VectorFields: Any = fields_of(VectorOptions)


class SessionRequest(VectorFields, SessionFields, PlayRequest):
    """One or many live environments, in which the client plays one side."""

    if TYPE_CHECKING:  # A type checker cannot see the fields of the derived base classes.
        autoreset: str | None
        details: bool | None
        idle_seconds: float | None

    @model_validator(mode="after")
    def _fill_in(self, info: ValidationInfo) -> Self:
        if self.opponent is not None and self.opponents is not None:
            raise ValueError("give opponent or opponents, not both")
        if self.num_envs is None and self.autoreset not in (None, "disabled"):
            raise ValueError("autoreset needs num_envs")
        self.autoreset = self.autoreset or ("next_step" if self.num_envs else "disabled")
        self.details = self.num_envs is None if self.details is None else self.details
        if info.context and not self.idle_seconds:
            self.idle_seconds = info.context.session_idle_seconds
        return self


class StateRequest(Request):
    render: list[Literal["text", "state", "image"]] = Field(default_factory=list)
    """What the time step's `view` should hold."""


class ChangeRequest(StateRequest):
    seq: Annotated[int, Field(ge=1, lt=2**53, strict=True)] | None = None
    """The last time step's `seq`, plus one. With it, a request that is sent twice counts once."""


class ResetRequest(ChangeRequest):
    """Begin new episodes. Those in progress are abandoned."""

    seed: EnvSeed | list[EnvSeed | None] | None = None
    """Reaches the environment as it is. Environment `i` gets `seed + i`, or `seed[i]`."""
    mask: list[bool] | None = None
    """Which environments to reset. By default, all."""


class StepRequest(ChangeRequest):
    """Act, and let the other sides play until it is the client's turn again."""

    action: Any
    """A value of the session's action space, or with `num_envs` one for each environment."""
