"""An agent for examples/openenv_server.py. It sees a JSON object, and returns one."""

from scrimmage.plugins import bot


@bot("guesser", env="openenv:*")
class Guesser:
    """Guesses one part in `parts` of the way up the numbers that are left."""

    def __init__(self, parts=2):
        self.parts = parts

    def act(self, observation, mask, rng):
        low = observation["low"]
        return {"number": low + (observation["high"] - low) // self.parts}
