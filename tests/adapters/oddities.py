"""A plug-in of small environments, each unusual or faulty in one way."""

import ctypes
import os
import subprocess
import sys
import time
from itertools import count
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from scrimmage.plugins import (
    Game,
    Step,
    bot,
    environment,
)

BAD_SEED = 13
SLEEPER = [sys.executable, "-IS", "-c", "import time; time.sleep(200)"]


@environment("three-steps")
class ThreeSteps(gymnasium.Env):
    """Three steps with reward 1. With a `fault`, the second step of one seed goes wrong."""

    observation_space = spaces.Box(0, 3, (2,))
    action_space = spaces.Discrete(2, start=5)

    def __init__(self, fault=None, seed=BAD_SEED, pause=0.0):
        self.fault, self.bad_seed, self.pause = fault, seed, pause
        self.seen = np.zeros(2, np.float32)  # Reused, as many environments do.

    def reset(self, *, seed=None, options=None):
        self.steps, self.doomed = 0, self.bad_seed in (seed, "all")
        self.seen[:] = 0
        return self.seen, {"pid": os.getpid()}

    def action_masks(self):
        masks = {"no action": [0, 0], "long mask": [1, 1, 1]}
        return masks.get(self.fault, [1, 1]) if self.doomed and self.steps == 2 else [1, 1]

    def step(self, action):
        assert action in (5, 6)
        print("chatter on stdout", flush=True)
        time.sleep(self.pause)
        self.steps += 1
        self.seen[:] = self.steps
        result = (
            self.seen,
            1,
            self.steps == 3,
            False,
            {"pid": os.getpid(), "far": np.float32("inf")},
        )
        return self.go_wrong(*result) if self.doomed and self.steps == 2 else result

    def go_wrong(self, seen, reward, *rest):
        match self.fault:
            case "raise":
                raise RuntimeError("the reactor melted")
            case "exit":
                print("out of coolant", file=sys.stderr, flush=True)
                os._exit(7)
            case "segfault":
                ctypes.string_at(0)
            case "hang":
                print("waiting for a licence", file=sys.stderr, flush=True)
                ctypes.PyDLL(None).sleep(200)  # It keeps the GIL.
            case "old api":
                return seen, reward, False, {}
        seen = {"nan": seen * np.nan, "shape": seen[:1], "none": None}.get(self.fault, seen)
        return seen, {"nan reward": np.nan, "no reward": None}.get(self.fault, reward), *rest


@environment("spawner")
class Spawner(ThreeSteps):
    """Starts a child, and a daemon that leaves its parent and its process group."""

    def reset(self, *, seed=None, options=None):
        seen, info = super().reset(seed=seed)
        if seed == 0:  # The description's look at it.
            return seen, info
        start = f"import subprocess as s; print(s.Popen({SLEEPER}, stdout=-3).pid)"
        daemon = subprocess.check_output([*SLEEPER[:3], start], start_new_session=True)
        return seen, {"pids": [os.getpid(), subprocess.Popen(SLEEPER).pid, int(daemon)]}


@environment("modules")
class Modules(ThreeSteps):
    def reset(self, *, seed=None, options=None):
        return super().reset()[0], {"heavy": sorted({"numba", "torch"} & set(sys.modules))}


class Echo(gymnasium.Env):
    """Never ends, and shows its last action, which is of every kind of space."""

    observation_space = action_space = spaces.Dict(
        [
            ("z", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 2])])),
            ("image", spaces.Box(0, 255, (2, 3, 3), np.uint8)),
            ("a", spaces.Dict(free=spaces.Box(-np.inf, np.inf, (2,)))),
            ("dice", spaces.MultiDiscrete([2, 6], start=[0, 1])),
        ]
    )

    def reset(self, *, seed=None, options=None):
        self.action_space.seed(seed)
        return self.action_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        return action, 0.5, False, False, {}


gymnasium.register("Echo-v0", Echo)


@environment("masked")
def masked(where):
    """Allows only the action that equals its count of steps."""

    class Counter(gymnasium.Env):
        observation_space = action_space = spaces.Discrete(4)
        if where == "observation":
            observation_space = spaces.Dict(n=action_space, action_mask=spaces.MultiBinary(4))

        def reset(self, *, seed=None, options=None):
            self.n = 0
            return self.show()

        def step(self, action):
            reward, self.n = action == self.n, self.n + 1
            seen, info = self.show()
            return seen, reward, self.n == 3, False, info

        def show(self):
            mask = {"action_mask": np.eye(4, dtype=np.int8)[self.n]}
            seen = {"n": self.n} | mask if where == "observation" else self.n
            return seen, mask if where == "info" else {}

    class Masker(gymnasium.Wrapper):
        def action_masks(self):
            return np.arange(4) == self.unwrapped.n

    return gymnasium.wrappers.TimeLimit(Masker(Counter()) if where == "wrapper" else Counter(), 9)


@environment("underdog", tasks=["short", "long"], events=["upset"])
class Underdog(Game):
    """A team of two gathers more reward, and the lone seat is declared the winner."""

    sides: ClassVar = {"team": [0, 2], "loner": [1]}
    observation_space: ClassVar = {"team": spaces.Box(0, 9, (3,)), "loner": spaces.Discrete(10)}
    action_space: ClassVar = {"team": spaces.MultiDiscrete([2, 3]), "loner": spaces.Box(0, 1)}

    def __init__(self, task):
        self.length = {"short": 1, "long": 4}[task]

    def reset(self, seed):
        self.steps = 0
        return Step(acting=[0, 1, 2])

    def step(self, actions):
        assert actions[0].shape == (2,) and actions[1].shape == (1,)
        self.steps += 1
        step = Step(acting=[0, 1, 2], rewards=[2, 1, 4], turn=10 * self.steps)
        if self.steps == self.length:
            step.terminated, step.winner, step.reason = True, 1, "checkmate"
            step.events = [{"type": "upset", "side": 1}]
        return step

    def observe(self, seat):
        return self.steps if seat == 1 else [self.steps, seat, 0]

    def mask(self, seat):
        return [0, 1], [1, 0, 0]


class Careless(Game):
    """Breaks the contract in a way that only the check finds."""

    sides: ClassVar = {"agent": [0]}
    observation_space = spaces.Box(0, 1)
    action_space = spaces.Discrete(2)

    def __init__(self, flaw="seed"):
        self.flaw, self.episodes = flaw, count()

    def reset(self, seed):
        values = {"seed": np.random.random(), "spaces": 2, "slots": next(self.episodes) / 100}
        self.value, self.run = values.get(self.flaw, 0), []
        return Step(acting=[0])

    def step(self, actions):
        self.run.append(actions[0])
        assert self.flaw != "masks" or sum(self.run) < 20, "the lift has no floor 20"
        events = [{"type": "noise"}] if self.flaw == "reports" else []
        return Step(acting=[0], terminated=len(self.run) == 20, events=events)

    def observe(self, seat):
        return [self.value]

    def mask(self, seat):
        return [1, 1]


environment("careless")(Careless)
environment("carefree", deterministic=False)(Careless)


@environment("relay")
def relay(parallel):
    """Runner i leaves after i + 1 moves, each worth 1, and finds 10 more on its dead step."""
    from pettingzoo import ParallelEnv
    from pettingzoo.utils import parallel_to_aec

    class Relay(ParallelEnv):
        metadata: ClassVar = {}
        render_mode = None
        possible_agents: ClassVar = ["runner_0", "runner_1", "runner_2"]
        space = spaces.Discrete(4)

        def observation_space(self, agent):
            return self.space

        action_space = observation_space

        def reset(self, seed=None, options=None):
            self.agents, self.n = list(self.possible_agents), 0
            return dict.fromkeys(self.agents, 0), self.notes()

        def step(self, actions):
            assert actions == dict.fromkeys(self.agents, self.n)
            self.n += 1
            leaving = {agent: agent == self.agents[0] for agent in self.agents}
            rewards = {agent: 1 + 10 * left for agent, left in leaving.items()}
            seen, cut = dict.fromkeys(self.agents, self.n), dict.fromkeys(self.agents, False)
            notes, self.agents = self.notes(), self.agents[1:]
            return seen, rewards, leaving, cut, notes

        def notes(self):
            mask = {"action_mask": np.eye(4, dtype=np.int8)[self.n]}
            verdict = {"winner": "runner_0", "reason": "first home"} if self.n == 3 else {}
            return dict.fromkeys(self.agents, mask | verdict)

    return Relay() if parallel else parallel_to_aec(Relay())


@bot("leftmost", env=["tictactoe", "Taxi-v*"])
def leftmost(observation, mask, rng):
    return mask.argmax()


@bot("broken", env="nim")
def broken(observation, mask, rng):
    return 1 // 0


@bot("fraction", env="nim")
def fraction(observation, mask, rng):
    return 1.5
