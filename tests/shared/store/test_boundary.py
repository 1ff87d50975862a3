"""Only `shared/store` and `shared/runtime` know a Redis command, a key or a script."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
INSIDE = (ROOT / "shared/store", ROOT / "shared/runtime")
MODULES = re.compile(
    r"(hi)?redis\b|scrimmage\.shared\.(store\.keys|runtime\.(keys|scripts|connection))\b"
)
CONNECTIONS = {"store", "bus", "redis"}
COMMAND_METHODS = {"call", "send", "exchange", "connection"}


def outside(pattern):
    paths = (path for top in ("services", "shared", "src") for path in (ROOT / top).rglob(pattern))
    return {path for path in map(Path.resolve, paths) if not set(INSIDE) & set(path.parents)}


def speaks_redis(node):
    match node:
        case ast.Import(names):
            return any(MODULES.match(alias.name) for alias in names)
        case ast.ImportFrom(module, names):
            return any(MODULES.match(f"{module}.{alias.name}") for alias in names)
        case ast.Constant(str(text)):
            return bool(re.match(r"scrimmage:[a-z]", text))
        case ast.Constant(bytes(data)):
            return bool(re.fullmatch(rb"[A-Z]+\r\n", data))
        case ast.Call(ast.Attribute(ast.Attribute(attr=owner) | ast.Name(owner), method), args):
            first = getattr(args[0], "value", None) if args else None
            is_command = isinstance(first, str) and first.isalpha() and first.isupper()
            return method in COMMAND_METHODS and (is_command or owner.lstrip("_") in CONNECTIONS)
    return False


def offending_lines(source):
    return [node.lineno for node in ast.walk(ast.parse(source)) if speaks_redis(node)]


def test_no_other_code_speaks_redis():
    sources = outside("*.py")
    assert ROOT / "services/grader/worker.py" in sources
    assert not [f"{path}:{line}" for path in sources for line in offending_lines(path.read_text())]
    assert not outside("*.lua")


@pytest.mark.parametrize(
    "source",
    [
        "import redis.asyncio",
        "from redis.exceptions import ResponseError",
        "from scrimmage.shared.store import keys",
        "from scrimmage.shared.runtime.scripts import Scripts",
        "key = f'scrimmage:job:{job_id}'",
        "client.call('PING')",
        r"connection.sendall(b'PING\r\n')",
        "self._node.store.send(*command)",
    ],
)
def test_each_way_of_speaking_redis_is_noticed(source):
    assert offending_lines(source) == [1]
