"""Plays a policy behind a vla-eval model server. The observation is a Dict with an instruction.

POLICY_SERVER=ws://127.0.0.1:8000 scrimmage run squares bot:vla \
    --plugin examples/servers/vla_eval_agent.py --plugin examples/servers/squares.py
"""

import itertools
import time

import msgpack
import numpy as np
from policy_socket import REPLY_SECONDS, PolicySocket

from scrimmage.plugins import Chunk, ServerFault, bot


def encode(array):
    data = array.tobytes()
    return {"__ndarray__": True, "data": data, "dtype": array.dtype.str, "shape": array.shape}


def decode(fields):
    if "__ndarray__" not in fields:
        return fields
    return np.frombuffer(fields["data"], fields["dtype"]).reshape(fields["shape"])


@bot("vla", deterministic=False)
class VlaEval:
    """One socket is one episode, and the server batches across sockets."""

    def __init__(self, server="", instruction="instruction", state="state"):
        self.socket = PolicySocket("vla-eval", server)
        self.instruction = instruction
        self.state = state
        self.numbers = itertools.count(1)
        self.has_begun = False

    async def act(self, observation, mask, rng):
        instruction = observation[self.instruction]
        if not self.has_begun:
            await self.socket.open(self.greet)
            await self.send("episode_start", {"task": {"name": instruction}})
            self.has_begun = True
        images = {key: value for key, value in observation.items() if np.ndim(value) == 3}
        states = {"states": observation[self.state]} if self.state in observation else {}
        await self.send(
            "observation", {"images": images, "task_description": instruction, **states}
        )
        actions = np.asarray((await self.receive("action"))["actions"])
        # A server with a chunk_size keeps the chunk itself, and is asked at every step.
        return Chunk(actions) if actions.ndim == 2 else actions

    async def close(self):
        try:
            if self.has_begun:
                await self.send("episode_end", {})
        finally:
            await self.socket.close()

    async def greet(self, seconds):
        await self.send("hello", {"protocol_version": 1})
        await self.receive("hello", seconds)

    async def send(self, kind, payload):
        message = {"type": kind, "payload": payload, "seq": next(self.numbers)}
        await self.socket.send(msgpack.packb(message | {"timestamp": time.time()}, default=encode))

    async def receive(self, kind, seconds=REPLY_SECONDS):
        match msgpack.unpackb(await self.socket.receive(seconds), object_hook=decode):
            case {"type": "error", "payload": payload}:
                raise ServerFault(f"{self.socket.url} said: {payload['error']}")
            case {"type": found, "payload": payload} if found == kind:
                return payload
        raise ValueError(f"{self.socket.url} sent no {kind} message.")
