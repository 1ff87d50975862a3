"""Environments whose observations or actions are text."""

import gymnasium
import numpy as np
import pettingzoo
from gymnasium import spaces
from pettingzoo.utils import parallel_to_aec

from scrimmage.plugins import bot, environment

WORDS = ["left", "右 🙂", "=1+1", "<b>a_b</b>", "\x1b[2Jwiped", "a\x00b", "two\nlines"]


@environment("signpost")
class Signpost(gymnasium.Env):
    """Go where the sign says."""

    observation_space = spaces.Dict(sign=spaces.Text(8), state=spaces.Box(0, 1, (2,)))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.way = int(self.np_random.integers(2))
        state = self.np_random.random(2, np.float32)
        self.seen = {"sign": ["west", "東"][self.way], "state": state}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.way), True, False, {}


@environment("recall", return_bounds=(0, 1))
class Recall(gymnasium.Env):
    """You are told a word, and later asked for it."""

    observation_space = action_space = spaces.Text(20)

    def __init__(self, word=None):
        self.given = word

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.word = self.given or WORDS[seed % len(WORDS)]
        self.lines = ["Wait.", "Which?"]
        return self.word, {}

    def step(self, action):
        if self.lines:
            return self.lines.pop(0), 0.0, False, False, {}
        return "Over.", float(action == self.word), True, False, {"reason": action}


@environment("whispers")
class Whispers(pettingzoo.ParallelEnv):
    """Each agent earns 1 for saying its own word, and for showing as many fingers as it sees."""

    possible_agents = ("ann", "bob")
    metadata = {}  # noqa: RUF012
    render_mode = None

    def observation_space(self, agent):
        return spaces.Dict(fingers=spaces.Discrete(5), word=spaces.Text(12))

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.seen = {
            agent: {"fingers": (seed + seat) % 5, "word": WORDS[(seed + seat) % len(WORDS)]}
            for seat, agent in enumerate(self.agents)
        }
        return self.seen, {agent: {} for agent in self.agents}

    def step(self, actions):
        rewards = {agent: float(actions[agent] == self.seen[agent]) for agent in self.agents}
        self.agents = []
        ends = [dict.fromkeys(rewards, flag) for flag in (True, False)]
        return self.seen, rewards, *ends, {agent: {} for agent in rewards}


@environment("order", return_bounds=(0, 1))
class Order(gymnasium.Env):
    """Order three of what you are shown, twice over."""

    observation_space = spaces.Text(20)
    action_space = spaces.Dict(count=spaces.Discrete(5, start=1), item=spaces.Text(20))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.word = WORDS[seed % len(WORDS)]
        self.orders = 0
        return self.word, {}

    def step(self, action):
        self.orders += 1
        is_right = action == {"count": 3, "item": self.word}
        return "Again.", is_right / 2, self.orders == 2, False, {}


@bot("reader", env="signpost")
def reader(observation, mask, rng):
    return int(observation["sign"] == "東")


@bot("parrot", env="whispers*")
def parrot(observation, mask, rng):
    return observation


@bot("mindful", env="recall")
class Mindful:
    first = None

    def act(self, observation, mask, rng):
        self.first = self.first or observation
        return self.first


environment("whispers-in-turn")(lambda: parallel_to_aec(Whispers()))
environment("whispers-as-team", sides="all")(lambda: Whispers())
