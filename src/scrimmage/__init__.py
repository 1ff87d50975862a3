"""Scrimmage plays, grades and rates reinforcement-learning episodes.

run = scrimmage.evaluate(env, policy, episodes=100)

with scrimmage.connect() as client:
    run = client.run("connect4", ["model.zip", "mcts:100"], episodes=1000)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scrimmage.client.asynchronous import AsyncClient, connect_async
    from scrimmage.client.blocking import Client, connect
    from scrimmage.client.comparisons import compare_scores
    from scrimmage.client.results import RunFailed
    from scrimmage.client.trackers import Tracker
    from scrimmage.local.api import duel, evaluate, rank
    from scrimmage.shared.contracts.errors import ScrimmageError

__version__ = "0.3.0"
__all__ = [
    "AsyncClient",
    "Client",
    "RunFailed",
    "ScrimmageError",
    "Tracker",
    "compare_scores",
    "connect",
    "connect_async",
    "duel",
    "evaluate",
    "rank",
]

# Each name is imported on first use, because workers import this package and need none of them.
_MODULES = {
    "AsyncClient": "client.asynchronous",
    "connect_async": "client.asynchronous",
    "Client": "client.blocking",
    "connect": "client.blocking",
    "compare_scores": "client.comparisons",
    "Tracker": "client.trackers",
    "evaluate": "local.api",
    "rank": "local.api",
    "duel": "local.api",
    "RunFailed": "client.results",
    "ScrimmageError": "shared.contracts.errors",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'scrimmage' has no attribute {name!r}")
    from scrimmage.shared.runtime.garbage import collecting_rarely

    with collecting_rarely():
        return getattr(import_module(f"scrimmage.{_MODULES[name]}"), name)
