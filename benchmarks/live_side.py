"""Steps `make_vec` on a stack of its own, with whichever Scrimmage it imports.

It reads lines of `ENV COUNT SECONDS`, and answers each with the steps made a second.
"""

import sys
import tempfile
import time
from functools import cache

import numpy as np

import scrimmage


def rate(envs, seconds):
    """In Gymnasium's default mode, where a step that only resets an environment is not counted."""
    rng, steps, began = np.random.default_rng(0), 0.0, time.perf_counter()
    while time.perf_counter() < began + seconds:
        steps += envs.step(rng.integers(2, size=envs.num_envs))[1].sum()
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data, scrimmage.connect(data=data) as client:

        @cache
        def vector(env, count):
            envs = client.make_vec(env, count)
            envs.reset(seed=0)
            return envs

        for line in sys.stdin:
            env, count, seconds = line.split()
            print(rate(vector(env, int(count)), float(seconds)), flush=True)
