"""The error for a checkpoint that cannot be read."""

from scrimmage.shared.contracts.errors import ScrimmageError, first_option

CONVERT = "Convert it in your own process, which has its code: client.upload(module, example=obs)"


class CheckpointError(ScrimmageError):
    def __init__(self, message: str, code: str = "bad_checkpoint") -> None:
        super().__init__(code, message, 422, first_option(message))


def needs_code(what: str) -> CheckpointError:
    message = f"This checkpoint {what}, and the server runs no code from a file. {CONVERT}"
    return CheckpointError(message, "needs_code")
