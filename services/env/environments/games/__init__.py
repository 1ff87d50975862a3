"""The built-in games. Each is a file in `rules`, and a file of the same name in `views`.

Importing this package loads no game, and not numba.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from scrimmage.services.env.environments import suites
from scrimmage.services.env.environments.adapters.batch import EnvFactory
from scrimmage.services.env.environments.contract import Environment
from scrimmage.services.env.environments.games import rules
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvEntry, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, suggest

if TYPE_CHECKING:
    from scrimmage.services.env.environments.games.game import GameRules

IDS = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(rules.__path__))


def entries() -> list[EnvEntry]:
    return [EnvEntry(id=id, description=describe(EnvChoice(id=id)).description) for id in IDS]


def describe(choice: EnvChoice) -> EnvSpec:
    """Check the choice's task and arguments, and describe the game. Nothing is compiled."""
    return _find(choice).spec


def make(choice: EnvChoice, slots: int) -> Environment:
    return _find(choice).make(slots, False)


def _find(choice: EnvChoice) -> EnvFactory:
    return suites.find(choice, _load(choice.id).tasks, _find_task)


def _find_task(choice: EnvChoice) -> EnvFactory:
    game = _load(choice.id)
    spec = game.describe(**game.settings(choice))
    capabilities = {"trusted": True, "step_cost": "compiled", "copyable": True}
    if "mcts" in spec.bots:
        capabilities["information"] = "perfect"
    elif game.simultaneous:
        capabilities["information"] = "simultaneous"
    spec = spec.model_copy(update=capabilities)

    def make_batch(slots: int, render: bool) -> Environment:
        from scrimmage.services.env.environments.games.batched import BatchedGame

        return BatchedGame(game, spec, game.settings(choice), slots)

    return EnvFactory(spec, make_batch)


def _load(id: str) -> "GameRules":
    if id not in IDS:
        raise ScrimmageError("unknown_env", f"No built-in game is {id!r}.{suggest(id, IDS)}", 404)
    return import_module(f"{rules.__name__}.{id.replace('-', '_')}").GAME
