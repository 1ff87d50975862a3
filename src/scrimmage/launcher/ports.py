"""The gateway's listening socket."""

import socket

from scrimmage.shared.contracts.errors import ScrimmageError

DEFAULT_PORT = 7860
LOOPBACK = "127.0.0.1"


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        message = f"Cannot listen on {host} port {port} ({error}). Choose another with --port."
        raise ScrimmageError("port_unavailable", message, 503) from None


def url_of(listener: socket.socket) -> str:
    """Where a client on this machine finds the gateway."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
