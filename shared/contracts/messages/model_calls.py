"""What is asked of the policy worker that serves a language model."""

from dataclasses import dataclass

from scrimmage.shared.contracts.messages.calls import Call
from scrimmage.shared.contracts.policies.language_models import ModelReply, ModelTurn


@dataclass
class CheckModel(Call[str]):
    """The reply is the MODEL that this name stands for, once its server is known to listen."""

    name: str


@dataclass
class AskModel(Call[list[ModelReply]]):
    """The reply is the turn's replies, without their texts."""

    turn: ModelTurn
    log_id: str = ""
    """The job or session. The play loop does not know it, so the worker fills it in."""
    logged_only: bool = False
    """Read the log, and leave the model alone."""
