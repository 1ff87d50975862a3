"""Plays episodes through the play loop, and records them."""

import asyncio
import pickle
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scrimmage.services.env.hosting import EnvOrder, call_once
from scrimmage.services.env.play.batch_driver import BlockingDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.jobs.settings import PlaySettings

EXAMPLES = Path(__file__).parents[5] / "examples" / "plugins"
UNUSUAL = str(Path(__file__).with_name("unusual.py"))
NAMES = ("countdown", "nim", "outposts", "rps_bots")
FAILING = str(Path(__file__).parents[4] / "plugins" / "failing.py")
PLUGINS = [UNUSUAL, FAILING, *(str(EXAMPLES / f"{name}.py") for name in NAMES)]


@dataclass
class Played:
    seed: int
    actions: list = field(default_factory=list)
    """For each step, each acting seat's action."""
    observations: list = field(default_factory=list)
    masks: list = field(default_factory=list)
    events: list = field(default_factory=list)
    turns: list = field(default_factory=list)


def choose(env_id, **args):
    return EnvChoice(id=env_id, args=args)


def play(catalog, choice, seeds, policies=None, slots=3, max_steps=None):
    choice = choose(choice) if isinstance(choice, str) else choice
    spec = catalog.describe(choice)
    names = policies or ["random"] * len(spec.sides)
    order = EnvOrder(choice, slots, [Policy.bot(name) for name in names])
    played = call_once(catalog, order, _play_beside, order, list(seeds), max_steps)
    return pickle.loads(asyncio.run(played))


async def _play_beside(host, *args):
    return pickle.dumps(await host.run_slow(lambda: _play(host.env, *args)))


def _play(env, order, seeds, max_steps):
    episodes = [Played(seed) for seed in seeds]
    waiting, seated = list(episodes), {}
    table = EpisodeBatch(env, order.policies, PlaySettings(max_steps=max_steps))
    while waiting or seated:
        if free := [slot for slot in range(order.slots) if slot not in seated][: len(waiting)]:
            seated |= {slot: waiting.pop(0) for slot in free}
            start(table, free, [seated[slot].seed for slot in free])
        turn, ended = BlockingDriver(table).advance(np.array(sorted(seated)))
        for slot, episode in seated.items():
            _record(table, turn, slot, episode)
        outcomes = table.outcomes(ended)
        for row, slot in enumerate(ended):
            episode = seated.pop(slot)
            episode.returns = outcomes.returns[row].tolist()
            episode.length, episode.winner = outcomes.length[row], outcomes.winner[row]
            episode.truncated = outcomes.truncated[row]
            episode.reason = outcomes.reasons[outcomes.reason[row]]
            episode.info, episode.last = env.info(slot), env.frame.observation[slot].copy()
    return episodes


def start(table, slots, seeds):
    sides = np.arange(len(table.spec.sides), dtype=np.int32) % len(table.policies)
    lineups = np.tile(sides, (len(slots), 1))
    table.start(np.array(slots), np.array(seeds, np.uint32), np.array(seeds, np.uint64), lineups)


def _record(table, turn, slot, episode):
    spec = table.spec
    rows = {int(turn.seat[row]): row for row in np.flatnonzero(turn.slot == slot)}
    sides = {seat: spec.sides[spec.seat_sides[seat]] for seat in rows}
    episode.actions.append({s: sides[s].action_space.unpack(turn.actions[rows[s]]) for s in rows})
    episode.observations.append(
        {s: sides[s].observation_space.unpack(turn.observations[rows[s]]) for s in rows}
    )
    episode.masks.append({seat: turn.masks[row].tolist() for seat, row in rows.items()})
    episode.events += table.env.events(slot)
    episode.turns.append(int(table.frame.turn[slot]))
