"""What a client may ask of a live session."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from scrimmage.shared.contracts.requests.runs import Count, Entrant, Name, PlayRequest, Request

EnvSeed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
ALTERNATE = "alternate"


class SessionRequest(PlayRequest):
    """One or many live environments, in which the client plays one side."""

    seed: EnvSeed | None = None
    """For the first reset, if that has none. By default, a random one."""
    opponent: Name | Entrant | None = None
    """Plays every other side: a policy, a pool or `league:NAME`. By default, `random`."""
    opponents: Annotated[list[Name | Entrant], Field(max_length=127)] | None = None
    """Instead, one for each other side, in order."""
    draw: Literal["uniform", "latest", "prioritised", "even"] = "uniform"
    """How each episode's opponent is drawn from a league or a pool."""
    side: Annotated[int, Field(ge=0, strict=True)] | Name = 0
    """The client's side, by index or name, or `alternate`."""
    num_envs: Count | None = None
    """That many environments. Actions and time steps then have a first axis of environments."""
    autoreset: Literal["next_step", "same_step", "disabled"] | None = None
    """With `num_envs`, as in Gymnasium. By default, `next_step`."""
    details: bool | None = None
    """Whether steps have `moves`, `events` and `info`. By default, unless `num_envs` is set."""
    idle_seconds: float | None = Field(None, ge=1, le=7 * 86400)
    """How long it is kept without a request. By default, 30 minutes."""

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
