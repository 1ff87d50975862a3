"""OpenEnv's own servers, each under a prefix, and its own client. Run by OpenEnv's interpreter.

real_servers.py SOCKET_FD
"""

import socket
import sys
import threading
from collections import Counter

import uvicorn
from fastapi import FastAPI, Request
from openenv.core import GenericEnvClient
from openenv.core.env_server import create_fastapi_app

from examples.openenv_server import Guess, GuessTheNumber, Hint

app = FastAPI()
playing = Counter()
most_playing = Counter()
faults = {"drops": 0, "missing": 0}
meeting = threading.Condition()


class Unseeded(GuessTheNumber):
    def reset(self):
        return super().reset()


class WithTasks(GuessTheNumber):
    """Each task fixes the secret."""

    secrets = (50, 25, 1)

    def list_splits(self):
        return ["test"]

    def num_tasks(self, split):
        return len(self.secrets)

    def reset(self, seed=None, split=None, index=None):
        first = super().reset(seed)
        if index is not None:
            self.secret = self.secrets[index]
        return first


class Together(GuessTheNumber):
    """After `/meet`, steps wait until three sessions are in one."""

    def step(self, action):
        with meeting:
            faults["missing"] -= 1
            meeting.notify_all()
            assert meeting.wait_for(lambda: faults["missing"] <= 0, 25), "the steps came one by one"
        return super().step(action)


def mount(name, environment, sessions):
    server = create_fastapi_app(
        environment, Guess, Hint, max_concurrent_envs=sessions, env_name="guess"
    )

    async def watched(scope, receive, send):
        """Counts the sockets that are given a session, and drops some at their second step."""
        observations = 0

        async def send_or_drop(message):
            nonlocal observations
            if message.get("text", "").startswith('{"type":"observation"'):
                observations += 1
                playing[name] += observations == 1
                most_playing[name] = max(most_playing[name], playing[name])
                if observations == 3 and faults["drops"]:
                    faults["drops"] -= 1
                    message = {"type": "websocket.close", "code": 1011}
            await send(message)

        async def receive_until_closed():
            nonlocal observations
            message = await receive()
            if message["type"] == "websocket.disconnect" or '"close"' in message.get("text", ""):
                playing[name] -= observations > 0
                observations = 0
            return message

        await server(scope, receive_until_closed, send_or_drop)

    app.mount(f"/{name}", watched)


@app.post("/drop/{count}")
async def drop(count: int):
    faults["drops"] = count


@app.post("/meet")
async def meet():
    faults["missing"] = 3


@app.post("/most-sessions/{name}")
async def most_sessions(name: str):
    """The most sessions that played at once since this was last asked."""
    return most_playing.pop(name, 0)


@app.post("/own-client/{name}")
async def own_client(name: str, seeds: list[int], request: Request):
    """The return and length of each seed's episode, when each guess is a third of the way up."""
    episodes = []
    async with GenericEnvClient(f"{request.base_url}{name}") as env:
        for seed in seeds:
            result = await env.reset(seed=seed)
            rewards = []
            while not result.done:
                seen = result.observation
                result = await env.step({"number": (2 * seen["low"] + seen["high"]) // 3})
                rewards.append(result.reward)
            episodes.append([sum(rewards), len(rewards)])
    return episodes


if __name__ == "__main__":
    mount("one", GuessTheNumber, 1)
    mount("eight", Together, 8)
    mount("reference", GuessTheNumber, 64)
    mount("unseeded", Unseeded, 8)
    mount("tasks", WithTasks, 8)
    listener = socket.socket(fileno=int(sys.argv[1]))
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
