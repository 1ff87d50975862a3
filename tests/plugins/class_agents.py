"""Agents whose memory, set-up, faults and illegal moves tests can see."""

import asyncio
import time
from functools import cache

import numpy as np

from scrimmage.plugins import bot

SET_UPS = []


@bot("counter")
class Counter:
    """Each move depends on its arguments, its chance, and all that this seat has seen."""

    def __init__(self, start=0):
        self.total = start

    def act(self, observation, mask, rng):
        self.total += int(
            np.sum(observation * np.arange(observation.size).reshape(observation.shape))
        )
        self.total += int(rng.integers(2))
        legal = np.flatnonzero(mask)
        return legal[self.total % len(legal)]


@bot("async-counter")
class AsyncCounter(Counter):
    async def act(self, observation, mask, rng):
        await asyncio.sleep(0)
        return super().act(observation, mask, rng)


@cache
def set_up():
    SET_UPS.append(1)


@bot("fresh", env="lanes")
class Fresh:
    """Fails unless it is the only one of its seat and episode, and was set up once."""

    def __init__(self):
        set_up()
        self.moves, self.hero = 0, None

    def act(self, observation, mask, rng):
        hero, turn = observation[8:13].argmax(), round(observation[4] * 5)
        assert (turn, len(SET_UPS)) == (self.moves, 1) and self.hero in (None, hero)
        self.moves, self.hero = self.moves + 1, hero
        return [0, 0]


@bot("always")
def always(observation, mask, rng, action=0):
    return action


@bot("troubled")
class Troubled:
    def __init__(self, how):
        self.how = how

    def think_deeply(self):
        if self.how == "hang":
            time.sleep(600)
        raise LookupError("no plan")

    def act(self, observation, mask, rng):
        return self.wait_for_ever() if self.how == "await" else self.think_deeply()

    async def wait_for_ever(self):
        await asyncio.Event().wait()
