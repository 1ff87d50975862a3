"""The error for a checkpoint that cannot be read."""

from scrimmage.shared.contracts.errors import ScrimmageError, first_option
from scrimmage.shared.contracts.policies.example_loaders import ExampleLoader


class CheckpointError(ScrimmageError):
    def __init__(self, message: str, code: str = "bad_checkpoint") -> None:
        super().__init__(code, message, 422, first_option(message))


def needs_code(what: str, loader: ExampleLoader, otherwise: str = "") -> CheckpointError:
    """The refusal of a checkpoint that only its author's code can run. `otherwise` is a way out."""
    sentences = [f"This checkpoint {what}.", otherwise, loader.offer()]
    return CheckpointError(" ".join(filter(None, sentences)), "needs_code")
