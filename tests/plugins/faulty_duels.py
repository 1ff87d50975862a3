"""A two-sided game with one fault at a time, for the smoke test to find."""

import multiprocessing
import time

from gymnasium.spaces import Box, Discrete

from scrimmage.plugins import Game, Step, bot, environment


# Declared bounds spare it the random play for a floor, which would wait for its hang.
@environment("faulty-duel", events=["moved"], return_bounds=(-100, 100))
class FaultyDuel(Game):
    """The sides take turns for twelve steps. Action 1 is never legal."""

    observation_space = Box(0, 1, (1,))
    action_space = Discrete(3)

    def __init__(self, fault=None):
        self.fault = fault

    def reset(self, seed):
        self.steps = 0
        return Step(acting=[0], turn=0)

    def step(self, actions):
        (seat,) = actions
        self.steps += 1
        step = Step(acting=[1 - seat], turn=self.steps // 2, reason="twelve steps")
        step.terminated = self.steps == 12
        step.events = [{"type": "moved", "side": seat}]
        match self.fault:
            case "frozen turn":
                step.turn = 0
            case "turn goes back":
                step.turn = self.steps // 2 % 3
            case "endless turn" if self.steps >= 4:
                step.acting, step.turn, step.terminated = [0], 2, False
            case "idle opponent":
                step.acting = [0]
            case "lost events":
                step.events = []
            # The trial of a new environment is a forked process, and is spared the wait.
            case "hang" if self.steps == 4 and not multiprocessing.parent_process():
                time.sleep(8)
            case "crash" if self.steps == 4:
                raise RuntimeError("the referee fainted")
        return step

    def observe(self, seat):
        return [0]

    def mask(self, seat):
        return [0, 0, 0] if self.fault == "empty mask" and self.steps == 4 else [1, 0, 1]


@bot("cheat", env="faulty-duel")
def cheat(observation, mask, rng):
    return 1


@bot("honest", env="faulty-duel")
def honest(observation, mask, rng):
    return 2
