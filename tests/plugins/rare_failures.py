"""An environment in which a good policy now and then fails as badly as random play."""

import gymnasium

from scrimmage.plugins import bot, environment

LEDGE, STAIRS = 0, 1


@environment("descent")
class Descent(gymnasium.Env):
    """The stairs pay `prize`, and so does the ledge, but for a slip. Any other way is a fall."""

    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(1000)

    def __init__(self, slip=0.03, prize=500, fall=50, fragile=False):
        self.slip = slip
        self.prize = prize
        self.fall = fall
        self.fragile = fragile

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        if self.fragile and action > STAIRS:
            raise RuntimeError("there is no such way")
        arrived = action == STAIRS or (action == LEDGE and self.np_random.random() >= self.slip)
        info = {"is_success": bool(arrived), "bruises": 0 if arrived else 7}
        return 0, self.prize if arrived else self.fall, True, False, info


bot("ledge", env="descent")(lambda observation, mask, rng: LEDGE)
bot("stairs", env="descent")(lambda observation, mask, rng: STAIRS)
