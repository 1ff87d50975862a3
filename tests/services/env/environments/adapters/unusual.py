"""A plug-in of small environments, each unusual or faulty in one way."""

from itertools import count
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from scrimmage.plugins import (
    TERMINATED,
    Environment,
    Game,
    Side,
    Step,
    bot,
    environment,
)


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


class ContractBreaker(Game):
    """Breaks the contract in a way that only the check finds."""

    sides: ClassVar = {"agent": [0]}
    observation_space = spaces.Box(0, 1)
    action_space = spaces.Discrete(2)

    def __init__(self, flaw="seed"):
        self.flaw, self.episodes = flaw, count()

    def reset(self, seed):
        unseeded = np.random.default_rng().random()
        values = {"seed": unseeded, "spaces": 2, "slots": next(self.episodes) / 100}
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


environment("careless")(ContractBreaker)
environment("carefree", deterministic=False)(ContractBreaker)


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


@environment("advance")
class Advance(Environment):
    """Pays 1 on the first of its three steps, and writes no reward on the others."""

    @staticmethod
    def describe():
        both = dict.fromkeys(("observation_space", "action_space"), spaces.Discrete(4))
        return {"sides": [Side(name="agent", seats=[0], **both)]}

    def reset(self, slots, seeds):
        self.frame.acting[slots], self.frame.observation[slots] = True, 0

    def step(self, slots, actions):
        self.frame.observation[slots] += 1
        steps = self.frame.observation[slots, 0, 0]
        self.frame.reward[slots[steps == 1]] = 1
        self.frame.status[slots[steps == 3]] = TERMINATED


@bot("leftmost", env=["tictactoe", "Taxi-v*"])
def leftmost(observation, mask, rng):
    return mask.argmax()


@bot("broken", env="nim")
def broken(observation, mask, rng):
    return 1 // 0


@bot("fraction", env="nim")
def fraction(observation, mask, rng):
    return 1.5
