"""The gateway's bearer token, as users give it."""

import os
import re

from scrimmage.shared.contracts.errors import ScrimmageError

VARIABLE = "SCRIMMAGE_TOKEN"
TOKEN_PARAMETER = "access_token"
"""For a browser's EventSource, WebSocket and links, which cannot set a header."""


def token_from(given: str | None) -> str | None:
    """The token that was given, else the one in the environment, else None."""
    token = (given or os.environ.get(VARIABLE, "")).strip()
    if not re.fullmatch(r"[!-~]*", token):
        message = "A token is printable ASCII without spaces. `openssl rand -hex 24` makes one."
        raise ScrimmageError("bad_token", message)
    return token or None
