"""OpenEnv's own server on Gymnasium's CartPole-v1. Run by OpenEnv's interpreter.

server.py SOCKET_FD threaded|inline
"""

import socket
import sys

import gymnasium
import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app


class Push(Action):
    action: int


class Cart(Observation):
    obs: list[float]


class Threaded(Environment):
    """As OpenEnv's template has it: the server calls `reset` and `step` in a thread."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self):
        super().__init__()
        self._env = gymnasium.make("CartPole-v1")
        self._steps = 0

    def reset(self, seed=None, episode_id=None, **_):
        self._steps = 0
        return Cart(obs=self._env.reset(seed=seed)[0].tolist())

    def step(self, action, **_):
        self._steps += 1
        seen, reward, terminated, truncated, _ = self._env.step(action.action)
        return Cart(obs=seen.tolist(), reward=reward, done=terminated or truncated)

    @property
    def state(self):
        return State(step_count=self._steps)


class Inline(Threaded):
    """Steps on the event loop, which is faster as long as no step is slow."""

    async def reset_async(self, seed=None, episode_id=None, **_):
        return self.reset(seed)

    async def step_async(self, action, **_):
        return self.step(action)


if __name__ == "__main__":
    environment = {"threaded": Threaded, "inline": Inline}[sys.argv[2]]
    app = create_fastapi_app(environment, Push, Cart, max_concurrent_envs=64)
    tuned = {"loop": "uvloop", "ws_per_message_deflate": False, "log_level": "critical"}
    uvicorn.Server(uvicorn.Config(app, **tuned)).run([socket.socket(fileno=int(sys.argv[1]))])
