"""What a plug-in imports, to add environments, bots and wrappers. See docs/environments.md."""

from scrimmage.services.env.environments.adapters.game import Game, Step
from scrimmage.services.env.environments.contract import (
    DRAW,
    TERMINATED,
    TRUNCATED,
    Environment,
    SlotError,
)
from scrimmage.services.env.environments.plugins.agent import Chunk, ServerFault
from scrimmage.services.env.environments.plugins.registry import bot, environment
from scrimmage.services.env.environments.plugins.wrappers import wrapper
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import Side

__all__ = [
    "DRAW",
    "TERMINATED",
    "TRUNCATED",
    "Chunk",
    "Environment",
    "Game",
    "ServerFault",
    "Side",
    "SlotError",
    "Space",
    "Step",
    "bot",
    "environment",
    "wrapper",
]
