"""TextArena's games for two players. It needs `pip install textarena`.

scrimmage rank textarena llm:a llm:b --env-arg game=Nim-v0 --plugin examples/text_arena.py
"""

import textarena
from gymnasium.spaces import Text

from scrimmage.plugins import Game, Step, environment


@environment("textarena", return_bounds=(-1, 1))
class TextArena(Game):
    """You play a game against one opponent. Follow its rules and its format for moves."""

    observation_space = action_space = Text(65_536)

    def __init__(self, game="Nim-v0"):
        self.game = game
        textarena.make(game)  # An unknown game is refused before any model is asked.

    def reset(self, seed):
        # TextArena's wrappers keep their messages through a reset, so each episode has its own.
        self.env = textarena.make(self.game)
        self.env.reset(num_players=2, seed=seed)
        self.shown = ["", ""]
        self.news = ["", ""]
        return self._next_turn()

    def step(self, actions):
        (reply,) = actions.values()
        done, _ = self.env.step(reply)
        if not done:
            return self._next_turn()
        rewards, details = self.env.close()
        invalid = any(each.get("invalid_move") for each in details.values())
        reason = "invalid move" if invalid else "game over"
        return Step(terminated=True, rewards=[rewards[0], rewards[1]], reason=reason)

    def observe(self, seat):
        return self.news[seat]

    def _next_turn(self):
        """TextArena repeats all earlier messages, which a model already has in its chat."""
        seat, messages = self.env.get_observation()
        self.news[seat] = messages.removeprefix(self.shown[seat]).strip()
        self.shown[seat] = messages
        return Step(acting=[seat])
