"""A body costs the gateway little memory, whatever it holds."""

import re
from pathlib import Path

import msgpack
import pytest

from scrimmage.shared.contracts import wire
from scrimmage.shared.runtime.settings import MB
from tests.cluster import Cluster
from tests.conftest import fetch

START = b'{"env": "cartpole", '
BODIES = {
    "30 MB for a run": ("runs", b'"policies": [%s[]]}' % (b"[]," * 10 * MB), 413, "8 MB"),
    "many values": ("runs", b'"policies": [%s0]}' % (b"0," * 3 * MB), 413, "250,000 values"),
    "many lists": ("populations", b'"weights": [%s[]]}' % (b"[]," * 3 * MB), 413, "lists and"),
    "many numbers": ("populations", b'"weights": [[%s0]]}' % (b"0," * 15 * MB), 413, "values"),
    "many faults": (
        "populations",
        b'"weights": [[%s0]]}' % (b"null," * 3 * MB),
        422,
        "weights.0.0",
    ),
    "many fields": (
        "runs",
        b'%s"": 0}' % b"".join(b'"%d":0,' % n for n in range(200_000)),
        422,
        "",
    ),
    "a long reset": ("sessions/0/reset", b'"seed": "%s"}' % (b"x" * 2 * MB), 413, "1 MB"),
}


@pytest.fixture(scope="module")
def gateway():
    with Cluster() as cluster:
        yield cluster.start("gateway")[0]


def peak_megabytes(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
    )


@pytest.mark.parametrize("name", BODIES)
def test_a_body_is_refused_in_little_memory(gateway, name):
    path, rest, status, words = BODIES[name]
    reply = fetch(f"{gateway.url}/v1/{path}", "POST", START + rest)
    assert reply.status == status and words in reply.json["error"]["message"]
    assert peak_megabytes(gateway.process) < 300


def test_a_socket_message_is_limited_in_values_too():
    actions = [[0.5] * 100] * 4096
    assert wire.unpack(msgpack.packb(actions), tight=False) == actions
    with pytest.raises(ValueError, match="too many values"):
        wire.unpack(msgpack.packb([[[]] * 1000] * 1000), tight=False)
