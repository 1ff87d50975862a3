"""Simulated players of known strength, to drive the real judges without playing any game."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.services.grader.judges.judge import Judge
from scrimmage.shared import rng, suites
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec, Side
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import Plan, Player, Policy
from scrimmage.shared.contracts.jobs.settings import PlaySettings
from scrimmage.shared.contracts.policies.names import PolicyKind

Simulator = Callable[[NDArray[Any], NDArray[Any], NDArray[Any]], tuple[NDArray[Any], Any]]
"""From players and sides `[episodes, positions]` and counters, to returns and digests (or None)."""


def make_plan(
    players: int, sides: int = 2, chance: bool = True, kept: Any = None, **fields: Any
) -> Plan:
    """`kept` `[players]` is the side that each keeps, if they do not rotate."""
    rotation, kept = (sides, [None] * players) if kept is None else (1, list(map(int, kept)))
    space = Space.discrete(2)
    seats = [
        Side(name=str(i), seats=(i,), observation_space=space, action_space=space)
        for i in range(sides)
    ]
    return Plan(
        env=EnvChoice(id="simulated"),
        spec=EnvSpec(
            id="simulated",
            version="1",
            sides=tuple(seats),
            uses_seed=chance,
            trusted=True,
            step_cost="compiled",
        ),
        players=tuple(Player(name=f"p{i}", policies=(i,), side=kept[i]) for i in range(players)),
        policies=tuple(
            Policy(id=f"p{i}", kind=PolicyKind.BUILTIN_BOT, uses_chance=chance)
            for i in range(players)
        ),
        settings=PlaySettings(actions="sample" if chance else "greedy", max_steps=1),
        **{"seed": 0, "rotation": rotation, **fields},
    )


def episodes_of(plan: Plan, round_: Round, simulate: Simulator, start: int = 0) -> Episodes:
    """A whole round, laid out as the grader lays it out."""
    count = len(round_)
    players = np.repeat(round_.pairings, round_.games, axis=0)
    offsets = round_.first_counter - (np.cumsum(round_.games) - round_.games)
    counter = np.repeat(offsets, round_.games) + np.arange(count)
    sides = (np.arange(players.shape[1]) + counter[:, None] % plan.rotation) % players.shape[1]
    returns, digests = simulate(players, sides, counter)
    drawn = (returns == returns.max(axis=1, keepdims=True)).sum(axis=1) != 1
    return Episodes(
        start=start,
        counter=counter,
        seed=suites.env_seeds(plan.seed, counter // plan.rotation, plan.spec.task_count),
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


def play(judge: Judge, plan: Plan, simulate: Simulator) -> dict[str, Any]:
    """Run a job to its end, as the grader does, and return its summary."""
    start = 0
    while (round_ := judge.next_round()) is not None:
        judge.add(round_, episodes_of(plan, round_, simulate, start))
        start += len(round_)
    return judge.summary()


def elo_simulator(
    elos: ArrayLike, seed: int, first_side: float = 40, draws: float = 0.1, shared: float = 0.3
) -> Simulator:
    """Games whose expected scores follow `elos` `[players]`.

    Equal players draw `draws` of them. In `shared` of the pairs, the seed's luck favours the same
    side in both games, as a good opening or a good hand does.
    """
    ratings = np.asarray(elos, float)
    generator = np.random.default_rng([seed, 1])

    def simulate(players: NDArray[Any], sides: NDArray[Any], _: NDArray[Any]) -> Any:
        lead = ratings[players[:, 0]] - ratings[players[:, 1]] + first_side * (1 - 2 * sides[:, 0])
        expected = 1 / (1 + 10 ** np.minimum(-lead / 400, 99))
        drawn = draws * 4 * expected * (1 - expected)
        luck = generator.random(len(players))
        same = generator.random(len(players) // 2) < shared
        luck[1::2] = np.where(same, 1 - luck[::2], luck[1::2])
        result = 1.0 * (luck < expected - drawn / 2) - (luck > expected + drawn / 2)
        return np.stack([result, -result], axis=1), None

    return simulate


def return_simulator(
    means: ArrayLike, seed: int, noise: float = 10, shared: float = 30
) -> Simulator:
    """Returns around `means` `[players]`, with noise of their own and luck that a seed shares."""
    centres = np.asarray(means, float)
    generator = np.random.default_rng([seed, 2])

    def simulate(players: NDArray[Any], _: NDArray[Any], counters: NDArray[Any]) -> Any:
        with np.errstate(over="ignore"):
            luck = rng.normal(rng.derive(seed, 0, counters), 0)
        own = generator.normal(size=players.shape)
        return centres[players] + noise * own + shared * luck[:, None], None

    return simulate
