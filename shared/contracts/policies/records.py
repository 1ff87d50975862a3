"""What every service may know about a stored policy, without opening it."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, JsonValue

from scrimmage.shared.contracts.environments.specs import Record, SpaceField
from scrimmage.shared.contracts.environments.wrappers import Wrap
from scrimmage.shared.contracts.option_fields import fields_of
from scrimmage.shared.contracts.options import CheckpointOptions, OriginOptions
from scrimmage.shared.contracts.policies.networks import Description

CheckpointFields: Any = fields_of(
    CheckpointOptions, loader=Annotated[str, Field(min_length=1, max_length=300)] | None
)
OriginFields: Any = fields_of(OriginOptions, wrap=Wrap, trained_env_args=dict[str, JsonValue])


class ReadOptions(OriginFields, CheckpointFields, Record):
    """How to read a checkpoint: what its user says, and what was found in the files beside it."""

    model_config = ConfigDict(extra="forbid")

    trained_wrap: Wrap = Field(
        default=None, description="The wrappers that the files beside it name. `wrap` wins."
    )
    normalized: bool | None = Field(
        default=None,
        description="Whether the files beside it show that it was trained under VecNormalize. "
        "This is used only if the checkpoint itself does not tell.",
    )
    found_statistics: bool = Field(
        default=False, description="The statistics sent with it were found, and not asked for."
    )
    shared_statistics: bool = Field(
        default=False, description="The statistics sent with it are its folder's, and not its own."
    )


class PolicyInfo(Record):
    id: str
    """A hash of everything that affects its actions."""
    algorithm: str
    step: int | None = None
    state_bytes: int = 0
    """The size of the memory that it carries through an episode, for each seat."""
    can_sample: bool = True
    """False where it has no action distribution, so that it always acts greedily."""
    wrap: str | None = None
    trained_env: str | None = None
    """The id of the environment that it was trained on, if that is known."""
    trained_wrap: str | None = None
    """The wrappers that its files name. `wrap` differs if its uploader replaced them."""
    frame_stack: int = 1
    layers: tuple[str, ...] = ()
    activation: str | None = None
    parameters: int = 0
    observations: str = ""
    observation_space: SpaceField | None = None
    """The space that it was trained on, after stacking, if that is known."""
    actions: str = ""
    normalization: Literal["own", "shared"] | None = None
    """Whose VecNormalize statistics it holds: the checkpoint's, or its run folder's."""
    notes: tuple[str, ...] = ()
    """What its user should know about how it was read."""
    network: Description


class StoredPolicy(Record):
    info: PolicyInfo
    source: str | None
    """The file that it was first read from, as its uploader called it."""
    sha256: str | None = None
    """The SHA-256 of that file. Older releases did not record it."""
    read_with: str | None = None
    """The options that were needed to read that file, such as `activation='relu'`."""
    size: int
    created: str
