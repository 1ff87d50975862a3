"""Kernels that close over one game's rules, each with a disk cache of its own."""

import hashlib
import inspect
from functools import cache
from pathlib import Path

from scrimmage.services.env.environments import contract
from scrimmage.services.env.environments.games.game import GameRules
from scrimmage.shared import rng
from scrimmage.shared.runtime import jit


def compiled_for(game: GameRules, function: jit.Function) -> jit.Function:
    """Make `function` a kernel. It may close over constants and `jitable` functions only.

    numba names a cache after the function, and watches only the file that defines it. Renaming
    keeps games that are compiled at once out of each other's cache, and notices edited rules.
    """
    function.__qualname__ = f"{game.name}_{function.__name__}_{_source_hash(game)}"
    return jit.kernel(function)


@cache
def _source_hash(game: GameRules) -> str:
    sources = [Path(inspect.getfile(part)) for part in (game.step, contract, jit, rng)]
    sources += sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
