"""The token of a gateway that cannot tell which Unix user is calling."""

import ipaddress
import os
import secrets
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

from scrimmage.launcher.folder import TOKEN, explaining
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.runtime.socket_owners import socket_owner
from scrimmage.shared.runtime.tokens import TOKEN_PARAMETER, token_from


def knows_callers(listener: socket.socket) -> bool:
    """Whether every caller is on this machine, and the system tells who owns a socket."""
    address = listener.getsockname()
    return ipaddress.ip_address(address[0]).is_loopback and socket_owner(address) is not None


def kept_token(data: Path) -> str:
    """The data folder's token, which is made at the first call."""
    path = data / TOKEN
    with explaining(data):
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=data, prefix=TOKEN) as new:
                print(secrets.token_hex(24), file=new, flush=True)
                os.fsync(new.fileno())
                with suppress(FileExistsError):  # Another gateway has just made one.
                    os.link(new.name, path)
        text = path.read_text().strip()
    if not (token := text and token_from(text)):
        raise ScrimmageError("bad_token", f"{path} is empty. Delete it to get a new token.")
    return token


def page_link(url: str, token: str) -> str:
    return f"{url}/?{TOKEN_PARAMETER}={token}"
