"""An OpenEnv server, written with OpenEnv's own package: guess a number from 1 to 100.

pip install openenv
python examples/openenv_server.py --port 8000 --sessions 8
"""

import argparse
import random

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from pydantic import Field

TRIES = 7


class Guess(Action):
    """Find the secret number within seven guesses. Finding it earns 1."""

    number: int = Field(ge=1, le=100)


class Hint(Observation):
    low: int = Field(description="The secret is at least this.")
    high: int = Field(description="The secret is at most this.")


class GuessTheNumber(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True
    guesses = 0

    def reset(self, seed=None):
        self.secret = random.Random(seed).randint(1, 100)
        self.low = 1
        self.high = 100
        self.guesses = 0
        return Hint(low=self.low, high=self.high)

    def step(self, action):
        self.guesses += 1
        if action.number <= self.secret:
            self.low = max(self.low, min(action.number + 1, self.secret))
        if action.number >= self.secret:
            self.high = min(self.high, max(action.number - 1, self.secret))
        found = action.number == self.secret
        done = found or self.guesses == TRIES
        return Hint(low=self.low, high=self.high, reward=float(found), done=done)

    @property
    def state(self):
        return State(step_count=self.guesses)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--sessions", type=int, default=1)
    options = parser.parse_args()
    app = create_fastapi_app(GuessTheNumber, Guess, Hint, max_concurrent_envs=options.sessions)
    uvicorn.run(app, port=options.port, log_level="warning")
