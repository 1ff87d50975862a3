"""Whether a local Redis server is up. The launcher imports this, so it loads no library."""

import socket
from pathlib import Path


def is_ready(address: Path) -> bool:
    """A server that is still loading its data is not ready."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        try:
            connection.connect(str(address))
            connection.sendall(b"PING\r\n")
            return connection.recv(64).startswith(b"+PONG")
        except OSError:
            return False
