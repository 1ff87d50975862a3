"""Plays built-in games through the real play loop."""

import numpy as np

from scrimmage.services.env.environments import games
from scrimmage.services.env.play.batch_driver import BlockingDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.jobs.plans import CALLER, Policy
from scrimmage.shared.contracts.jobs.settings import PlaySettings
from scrimmage.shared.rng import ACTION_NOISE, derive, env_seeds


def start(game, bots, episodes=1, seed=0, task=None, max_steps=None, **args):
    """A table of fresh episodes with one bot a side, or `caller` where the test chooses."""
    env = games.make(EnvChoice(id=game, task=task, args=args), episodes)
    table = EpisodeBatch(env, [Policy.bot(bot) for bot in bots], PlaySettings(max_steps=max_steps))
    slots = np.arange(episodes)
    lineups = np.tile(np.arange(len(bots), dtype=np.int32), (episodes, 1))
    table.start(slots, env_seeds(seed, slots), derive(seed, ACTION_NOISE, slots), lineups)
    return table


def turns(table):
    """Yields each turn after it is played, until every episode has ended."""
    while len(live := np.flatnonzero(table.slot_state.live)):
        yield BlockingDriver(table).advance(live)[0]


def play(game, bots, episodes=1, **options):
    table = start(game, bots, episodes, **options)
    for _ in turns(table):
        pass
    return outcomes(table)


def outcomes(table):
    return table.outcomes(np.arange(len(table.slot_state.live)))


def reasons(table):
    ended = outcomes(table)
    return [ended.reasons[reason] for reason in ended.reason]


def start_manual(game, episodes=1, **options):
    sides = len(games.describe(EnvChoice(id=game)).sides)
    return start(game, [CALLER.id] * sides, episodes, **options)


def move(table, actions):
    """Play the caller's actions, a row for each acting seat, in every live slot."""
    turn = table.observe(np.flatnonzero(table.slot_state.live))
    turn.actions[:] = np.reshape(actions, (-1, turn.actions.shape[1]))
    table.step(turn)
