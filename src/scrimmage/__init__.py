"""Scrimmage plays, grades and rates reinforcement-learning episodes.

with scrimmage.connect() as client:
    run = client.run("connect4", ["model.zip", "mcts:100"], episodes=1000)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scrimmage.client.asynchronous import AsyncClient, connect_async
    from scrimmage.client.blocking import Client, connect
    from scrimmage.client.results import RunFailed
    from scrimmage.shared.contracts.errors import ScrimmageError

__version__ = "0.1.0"
__all__ = ["AsyncClient", "Client", "RunFailed", "ScrimmageError", "connect", "connect_async"]

# Every worker imports this package, and none of them needs the client.
_HOMES = {
    "AsyncClient": "client.asynchronous",
    "connect_async": "client.asynchronous",
    "Client": "client.blocking",
    "connect": "client.blocking",
    "RunFailed": "client.results",
    "ScrimmageError": "shared.contracts.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scrimmage' has no attribute {name!r}")
    return getattr(import_module(f"scrimmage.{_HOMES[name]}"), name)
