"""Made-up players of known strength, to drive the real judges without playing any game."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.grader.judge import Round
from scrimmage.shared import rng
from scrimmage.shared.environments import EnvChoice, EnvSpec, Side
from scrimmage.shared.episodes import NO_WINNER, Episodes
from scrimmage.shared.plans import Plan, Player, Policy
from scrimmage.shared.spaces import Space

World = Callable[[NDArray[Any], NDArray[Any], NDArray[Any]], tuple[NDArray[Any], Any]]
"""From players and sides `[episodes, positions]` and counters, to returns and digests (or None)."""


def make_plan(players: int, sides: int = 2, chance: bool = True, **fields: Any) -> Plan:
    space = Space.discrete(2)
    seats = [
        Side(name=str(i), seats=(i,), observation_space=space, action_space=space)
        for i in range(sides)
    ]
    return Plan(
        env=EnvChoice(id="simulated"),
        spec=EnvSpec(id="simulated", version="1", sides=tuple(seats), uses_seed=chance),
        players=tuple(Player(name=f"p{i}", policies=(i,)) for i in range(players)),
        policies=tuple(Policy(id=f"p{i}", uses_chance=chance) for i in range(players)),
        **{"seed": 0, "greedy": not chance, "max_steps": 1, "rotation": sides, **fields},
    )


def episodes_of(plan: Plan, round_: Round, world: World, start: int = 0) -> Episodes:
    """A whole round, laid out as the grader lays it out."""
    count = len(round_)
    players = np.repeat(round_.pairings, round_.games, axis=0)
    offsets = round_.first_counter - (np.cumsum(round_.games) - round_.games)
    counter = np.repeat(offsets, round_.games) + np.arange(count)
    sides = (np.arange(players.shape[1]) + counter[:, None] % plan.rotation) % players.shape[1]
    returns, digests = world(players, sides, counter)
    drawn = returns.max(axis=1) == returns.min(axis=1)
    return Episodes(
        start=start,
        counter=counter,
        seed=rng.env_seeds(plan.seed, counter // plan.rotation),
        players=players,
        policies=players,
        sides=sides.astype(np.int8),
        returns=returns,
        winner=np.where(drawn, NO_WINNER, returns.argmax(axis=1)).astype(np.int8),
        length=np.ones(count, np.int32),
        truncated=np.zeros(count, np.bool_),
        reason=np.zeros(count, np.int16),
        reasons=[""],
        digest=counter.astype(np.uint64) if digests is None else digests,
    )
