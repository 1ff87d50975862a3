"""Servers for `squares`, in the venv of vla-eval and openpi-client. It prints their addresses.

python tests/agents/policy_servers.py ALLOWANCE_FILE
"""

import itertools
import json
import logging
import sys
import threading
import time
from functools import partial
from pathlib import Path

import anyio
import numpy as np
from vla_eval.model_servers import PredictModelServer
from vla_eval.model_servers.serve import serve_async
from websockets.sync.server import serve

sys.path.append(str(Path(__file__).parents[2] / "examples" / "servers"))
import squares_server

plan = partial(squares_server.plan, noise=1e-5)
"""The noise is too small to change how an episode ends, and yet no two actions are equal."""


def failing_at(calls):
    numbers = itertools.count()

    def policy(*seen):
        if next(numbers) in calls:
            raise RuntimeError("out of GPU memory")
        return plan(*seen)

    return policy


class Gated(PredictModelServer):
    """Stands still for its first chunk, so an episode that changes sessions is five steps longer.

    It makes only as many predictions as the allowance file says, and then waits for more.
    """

    predictions = 0

    def predict(self, seen, context):
        self.predictions += 1
        while self.predictions > int(Path(sys.argv[1]).read_text() or 0):
            time.sleep(0.01)
        actions = plan(seen["images"]["image"], seen["states"], seen["task_description"])
        return {"actions": actions * (context.step > 0)}


class Slow(PredictModelServer):
    """Takes 50 ms for a batch of any size, as a model on a GPU nearly does. It gives no chunks."""

    def predict_batch(self, observations, contexts):
        time.sleep(0.05)
        return [{"actions": np.zeros(2)}] * len(observations)


async def main():
    ports = {}
    policies = {"": lambda: plan, "_flaky": lambda: failing_at({3, 9})}
    policies["_broken"] = lambda: failing_at(range(10**9))
    models = {"vla_gated": Gated(chunk_size=5), "vla_slow": Slow(max_batch_size=16)}
    models["vla_whole"] = squares_server.vla_eval_model(plan)
    for suffix, policy in policies.items():
        models["vla" + suffix] = squares_server.vla_eval_model(policy(), chunk_size=5)
        server = serve(squares_server.openpi_handler(policy()), "127.0.0.1", 0)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ports["openpi" + suffix] = server.socket.getsockname()[1]
    async with anyio.create_task_group() as tasks:
        for name, model in models.items():
            ports[name] = await tasks.start(serve_async, model, "127.0.0.1", 0)
        variables = {f"POLICY_SERVER_{n}".upper(): f"ws://127.0.0.1:{p}" for n, p in ports.items()}
        print(json.dumps(variables), flush=True)


if __name__ == "__main__":
    logging.disable()
    anyio.run(main)
