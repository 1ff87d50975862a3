"""An external simulator that speaks JSON lines, for two to four players.

    scrimmage run outposts bot:greedy random --plugin examples/plugins/outposts.py

The simulator inherits this process's stderr, whose last lines Scrimmage adds to any error.
Scrimmage also kills whatever a plug-in has started, however the run or the worker ends.
"""

import json
import os
import selectors
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete

from scrimmage.plugins import DRAW, Game, Step, bot, environment

# Whoever starts the workers chooses the program. A request's arguments never should.
BUNDLED = [sys.executable, "-IS", str(Path(__file__).with_name("outposts_simulator.py"))]
COMMAND = shlex.split(os.environ.get("OUTPOSTS_COMMAND", "")) or BUNDLED
TIMEOUT = float(os.environ.get("OUTPOSTS_TIMEOUT", "10"))


@environment(
    "outposts",
    max_slots=8,  # Each slot is a process.
    return_bounds=(-1, 1),
    events=["outpost_taken", "soldier_lost", "turn_ended"],
)
class Outposts(Game):
    """Hold outposts for points, in a simulator that runs as a program of its own."""

    observation_space = Box(-1, 1, (19,))
    action_space = Discrete(6)

    def __init__(self, players=2):
        if players not in (2, 3, 4):
            raise ValueError("players must be 2, 3 or 4")
        self.sides = {f"player_{seat}": [seat] for seat in range(players)}
        self.process = subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.replies = selectors.DefaultSelector()
        self.replies.register(self.process.stdout, selectors.EVENT_READ)

    def reset(self, seed):
        return self.ask({"reset": seed, "players": len(self.sides)})

    def step(self, actions):
        ((player, action),) = actions.items()
        return self.ask({"player": player, "action": action})

    def observe(self, seat):
        return self.state["players"][seat]["view"]

    def mask(self, seat):
        return [action in self.state["players"][seat]["legal"] for action in range(6)]

    def render(self):
        return f"turn {self.state['turn']}, points {self.state['points']}"

    def close(self):
        with self.replies, self.process:
            self.process.kill()

    def ask(self, request):
        with suppress(BrokenPipeError):  # If it has exited, the read below reports why.
            os.write(self.process.stdin.fileno(), json.dumps(request).encode() + b"\n")
        if not self.replies.select(TIMEOUT):
            raise TimeoutError(f"the simulator gave no answer in {TIMEOUT:g} s")
        if not (line := self.process.stdout.readline()):
            raise EOFError(f"the simulator exited with status {self.process.wait(TIMEOUT)}")
        self.state = state = json.loads(line)
        events = [{"side": event.pop("player"), **event} for event in state["events"]]
        step = Step(acting=[state["mover"]], turn=state["turn"], events=events)
        if leaders := state.get("leaders"):
            step.terminated, step.reason = True, state["reason"]
            step.winner = leaders[0] if len(leaders) == 1 else DRAW
            prize = 1 if len(leaders) == 1 else 0
            step.rewards = [prize if seat in leaders else -1 for seat in range(len(self.sides))]
        return step


@bot("greedy", env="outposts")
def greedy(observation, mask, rng):
    """Go for the outpost that is worth most for each soldier in the way."""
    held, soldiers, worth = observation[:15].reshape(3, 5)
    appeal = np.where(held > 0, 0.1, 1) * worth / (1 + 4 * soldiers)
    return np.argmax(np.append(1e-6, appeal) * mask)
