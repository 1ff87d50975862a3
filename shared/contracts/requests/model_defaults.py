"""How much is played by default where a language model plays, since each of its moves costs."""

from collections.abc import Iterable
from typing import Any

from scrimmage.shared.contracts.policies.names import parse_name

RUN_EPISODES = 20
PRECISION_EPISODES = 200
LEAGUE_GAMES = 32
RANKING_GAMES_EACH = 32
RANKING_PRECISION = 100.0
DUEL_GAMES = 200
DUEL_ELO = 100.0
"""So few games can tell only a large lead from none."""
DUEL_FIRST_PAIRS = 8


def names_a_model(entrants: Iterable[Any]) -> bool:
    """`entrants` are a request's: each a name, or an `Entrant` with a name or a pool."""
    given = [getattr(entrant, "policy", entrant) for entrant in entrants]
    names = (name for each in given for name in ([each] if isinstance(each, str) else each))
    return any(parse_name(name).traits.logged for name in names)
