"""Whether a local Redis server is up. The launcher imports this, so it loads no library."""

import socket
from contextlib import suppress
from pathlib import Path


def is_ready(address: Path, password: str | None = None) -> bool:
    """Whether a Redis server answers a ping. One that is still loading its data does not."""
    with suppress(OSError):
        return _ping(address, password).startswith(b"+PONG")
    return False


def is_silent(address: Path) -> bool:
    """Whether it listens and does not answer, even with an error."""
    try:
        _ping(address)
    except OSError as error:
        return isinstance(error, TimeoutError | BlockingIOError)
    return False


def _ping(address: Path, password: str | None = None) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        connection.connect(str(address))
        if password:
            connection.sendall(f"AUTH {password}\r\n".encode())
            connection.recv(256)
        connection.sendall(b"PING\r\n")
        return connection.recv(64)
