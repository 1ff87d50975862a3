"""What every service may know about a stored policy, without opening it."""

from typing import Literal

from pydantic import ConfigDict, Field, JsonValue

from scrimmage.shared.contracts.environments.specs import Record, SpaceField
from scrimmage.shared.contracts.environments.wrappers import Wrap
from scrimmage.shared.contracts.policies.networks import (
    Activation,
    Description,
    FirstAction,
    Squash,
)


class ReadOptions(Record):
    """What a user says about a checkpoint that the file cannot say itself."""

    model_config = ConfigDict(extra="forbid")

    frame_stack: int | None = Field(
        default=None,
        ge=1,
        le=64,
        description="How many observations VecFrameStack stacked in training.",
    )
    wrap: Wrap = Field(
        default=None, description="The wrappers that it was trained in, as NAME or NAME(K=V,...)."
    )
    trained_wrap: Wrap = Field(
        default=None, description="The wrappers that the files beside it name. `wrap` wins."
    )
    trained_env: str | None = Field(
        default=None,
        max_length=200,
        description="The id of the environment that it was trained on.",
    )
    trained_env_args: dict[str, JsonValue] = Field(
        default={}, description="The environment's arguments in training. A request's own win."
    )
    activation: Activation | None = Field(
        default=None, description="The activation between the layers of a state_dict."
    )
    last_activation: Activation | None = Field(
        default=None, description="The activation after a state_dict's last layer, if it has one."
    )
    actor: str | None = Field(
        default=None,
        max_length=1000,
        description="The prefix of the actor's tensors in a state_dict; several, in order, "
        "are joined by commas.",
    )
    head: Literal["logits", "probabilities", "values", "gaussian", "actions"] | None = Field(
        default=None, description="What the outputs of a state_dict or an ONNX graph are."
    )
    squash: Squash | None = Field(
        default=None, description="How a state_dict's or ONNX graph's outputs reach a Box's bounds."
    )
    max_action: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="The number by which a state_dict's actor multiplies its last tanh.",
    )
    ignore_tensors: str | None = Field(
        default=None,
        max_length=1000,
        description="The prefixes of a state_dict's tensors that do not affect its actions, "
        "joined by commas.",
    )
    first_action: FirstAction | None = Field(
        default=None,
        description="What the first output means, where a Discrete does not start at 0.",
    )
    allow_unnormalized: bool = Field(
        default=False,
        description="Go on without the observation statistics that it seems to need.",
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
    step: int | None = Field(
        default=None, ge=0, lt=2**63, description="The training step, where the file does not say."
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
    size: int
    created: str
