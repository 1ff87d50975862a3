"""Plays a policy behind openpi's server. The observation is a Dict with an instruction.

POLICY_SERVER=ws://127.0.0.1:8000 scrimmage run squares 'bot:openpi(replan=5)' \
    --plugin examples/servers/openpi_agent.py --plugin examples/servers/squares.py
"""

import msgpack
import numpy as np
from policy_socket import PolicySocket

from scrimmage.plugins import Chunk, bot


def encode(value):
    if isinstance(value, np.generic):
        return value.item()
    data = value.tobytes()
    return {b"__ndarray__": True, b"data": data, b"dtype": value.dtype.str, b"shape": value.shape}


def decode(fields):
    if b"__ndarray__" not in fields:
        return fields
    return np.frombuffer(fields[b"data"], fields[b"dtype"]).reshape(fields[b"shape"])


@bot("openpi", deterministic=False)
class OpenPi:
    """Plays the first `replan` actions of each chunk. The model gets each key after `prefix`."""

    def __init__(self, server="", replan=5, instruction="instruction", prefix="observation/"):
        self.socket = PolicySocket("openpi", server)
        self.replan = replan
        self.instruction = instruction
        self.prefix = prefix
        self.metadata = None

    async def act(self, observation, mask, rng):
        if self.metadata is None:
            await self.socket.open(self.greet)
        request = {"prompt": observation.pop(self.instruction)}
        request |= {self.prefix + key: value for key, value in observation.items()}
        await self.socket.send(msgpack.packb(request, default=encode))
        reply = msgpack.unpackb(await self.socket.receive(), object_hook=decode)
        return Chunk(reply["actions"][: self.replan])

    async def close(self):
        await self.socket.close()

    async def greet(self, seconds):
        self.metadata = msgpack.unpackb(await self.socket.receive(seconds), object_hook=decode)
        if not isinstance(self.metadata, dict):
            raise ValueError("Its first message is no map of metadata.")
