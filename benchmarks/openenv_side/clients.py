"""OpenEnv's own client, balancing poles. Run by OpenEnv's interpreter.

It reads lines of `URL CLIENTS SECONDS`, and answers each with the steps made a second.
"""

import asyncio
import sys
import time
from contextlib import AsyncExitStack

import uvloop
from openenv.core import GenericEnvClient


async def balance(env, result, until):
    steps = 0
    while time.perf_counter() < until:
        if result.done:
            result = await env.reset()
        _, _, angle, spin = result.observation["obs"]
        result = await env.step({"action": int(angle + spin > 0)})
        steps += 1
    return steps


async def rate(url, clients, seconds):
    async with AsyncExitStack() as stack:
        envs = [await stack.enter_async_context(GenericEnvClient(url)) for _ in range(clients)]
        firsts = [await env.reset(seed=seed) for seed, env in enumerate(envs)]
        began = time.perf_counter()
        games = (balance(*pair, began + seconds) for pair in zip(envs, firsts, strict=True))
        return sum(await asyncio.gather(*games)) / (time.perf_counter() - began)


if __name__ == "__main__":
    for line in sys.stdin:
        url, clients, seconds = line.split()
        print(uvloop.run(rate(url, int(clients), float(seconds))), flush=True)
