"""Gives callers the exception that their own code raised, in place of the play loop's account."""

from scrimmage.services.env.environments.contract import SlotError
from scrimmage.shared.contracts.errors import ScrimmageError


def users_error(error: BaseException) -> BaseException:
    """The exception behind a failed episode, with a note of its seed. Or else `error` itself."""
    if not isinstance(error, ScrimmageError):
        return error
    original = error.__context__
    if not isinstance(original, SlotError):
        return error
    while isinstance(original, SlotError) and original.__context__:
        cause = original.cause
        original = original.__context__
        if cause.startswith("it raised"):
            original.add_note(error.message.partition(": ")[0] + ".")
            return original
    return error
