"""A batched environment, which steps many episodes at once in numpy arrays.

scrimmage run countdown random --plugin examples/plugins/countdown.py
"""

from scrimmage.plugins import TERMINATED, Environment, Side, Space, environment


@environment("countdown")
class Countdown(Environment):
    """Score a point for each 1 that is played before the count runs out."""

    @staticmethod
    def describe(longest=5):
        """Its `sides`, and `masked=True` if it fills in `frame.mask`."""
        count, choice = Space.box(0, longest, [1]), Space.discrete(2)
        return {
            "sides": [Side(name="agent", seats=[0], observation_space=count, action_space=choice)]
        }

    def __init__(self, spec, slots, longest=5):
        super().__init__(spec, slots)
        self.longest = longest
        self.left = self.frame.observation[:, 0, 0]  # A frame's axes are slots, seats and values.

    def reset(self, slots, seeds):
        self.left[slots] = 1 + seeds % self.longest
        self.frame.acting[slots] = True

    def step(self, slots, actions):
        self.left[slots] -= 1
        self.frame.reward[slots] = actions[slots, :, 0]
        self.frame.status[slots[self.left[slots] == 0]] = TERMINATED
