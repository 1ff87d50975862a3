"""A play loop of one slot that tests step by hand. A child imports it, so it imports little."""

import asyncio
from contextlib import AsyncExitStack

import numpy as np

ONE = np.zeros(1, np.int64)


class Stepper:
    def __init__(self, host):
        self.host = host
        self.env = host.env

    async def reset(self, seed):
        """Returns the first info."""
        await self.host.run_slow(lambda: self.env.reset(ONE, np.array([seed], np.uint32)))
        return self.env.info(0)

    async def step(self, action):
        """Returns the reward and the status."""
        await self.host.run_slow(lambda: self.env.step(ONE, np.full((1, 1, 1), action)))
        return self.env.frame.reward.item(), self.env.frame.status.item()

    async def run_own_event_loop(self):
        return await self.host.run_slow(lambda: asyncio.run(asyncio.sleep(0, "ran")))


class Started:
    """The worker's side of a `Stepper` whose episode has begun."""

    @classmethod
    async def open(cls, catalog, choice, seed=1, shared=False):
        from scrimmage.services.env.hosting import EnvOrder, hosted
        from scrimmage.shared.runtime.meters import Meters

        self = cls()
        stack = AsyncExitStack()
        opening = hosted(catalog, EnvOrder(choice, 1, shared=shared), Stepper, {}, Meters())
        self.call = (await stack.enter_async_context(opening)).call
        self.close = stack.aclose
        self.info = await self.call(Stepper.reset, seed)
        return self

    async def step(self, action=5):
        return await self.call(Stepper.step, action)
