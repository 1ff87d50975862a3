"""Which Unix user owns a TCP socket on this machine, as Linux reports it through sock_diag(7).

The kernel looks up one socket by its addresses. Reading `/proc/net/tcp` would list every socket
of the machine for each new connection.
"""

import socket
import struct
import sys
from typing import Any

Address = tuple[Any, ...]
"""A host and a port, as `getsockname` gives them. IPv6 adds two more fields."""

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ALL_STATES = 0xFFFFFFFF
_NO_COOKIE = b"\xff" * 8
_HEADER = struct.Struct("=IHHII")
_REPLY = struct.Struct("=4x2s2s56xII")
"""The fields of `inet_diag_msg` that are needed: both ports, the user id and the inode."""


def socket_owner(local: Address, remote: Address | None = None) -> int | None:
    """The user id of the socket at `local` that is connected to `remote`, or else listens.

    Returns None if no process here has that socket open, or if the system does not tell.
    """
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in local[0] else socket.AF_INET
    local_port = local[1].to_bytes(2)
    remote_port = (remote[1] if remote else 0).to_bytes(2)
    try:
        request = struct.pack(
            "=BB2xI2s2s16s16sI8s",
            family,
            socket.IPPROTO_TCP,
            _ALL_STATES,
            local_port,
            remote_port,
            socket.inet_pton(family, local[0]),
            socket.inet_pton(family, remote[0]) if remote else b"",
            0,
            _NO_COOKIE,
        )
        size = _HEADER.size + len(request)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
            reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    *ports, user, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # The kernel answers with a listener on the same port if the connection has gone. It also
    # reports a closed socket, which has no inode, as root's.
    return int(user) if ports == [local_port, remote_port] and inode else None
