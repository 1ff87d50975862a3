"""`mcts:N` against OpenSpiel's C++ MCTSBot at Connect Four, on one core.

The two play each other at equal simulations, taking turns to start. The result gives their
strength, and their time over the same games their speed. OpenSpiel's bot has the settings of its
own example: an exploration constant of 2, one random playout a leaf, and the solver on.
"""

import time
from dataclasses import dataclass

import numpy as np
import pyspiel

from benchmarks.harness import report
from scrimmage.services.env.environments import games
from scrimmage.services.env.environments.games.mcts import search
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.grader.statistics import elo
from scrimmage.shared.contracts.environments.specs import EnvChoice
from scrimmage.shared.contracts.jobs.plans import CALLER
from scrimmage.shared.rng import ACTION_NOISE, derive, env_seeds

GAMES_BY_SIMULATIONS = {100: 800, 1000: 200}
SPEED_TARGET = 3.0
ELO_TARGET = -30.0


@dataclass
class Effort:
    """The simulations that were really run: both bots stop once they have proved a result."""

    simulations: int = 0
    seconds: float = 0.0

    @property
    def rate(self) -> float:
        return self.simulations / self.seconds


class BotMatch:
    def __init__(self, simulations: int, count: int) -> None:
        self.simulations = simulations
        self.ours = Effort()
        self.theirs = Effort()
        self.slots = slots = np.arange(count)
        self.env = games.make(EnvChoice(id="connect4"), count)
        self.table = EpisodeBatch(self.env, [CALLER])
        lineups = np.zeros((count, 2), np.int32)
        self.table.start(slots, env_seeds(0, slots), derive(0, ACTION_NOISE, slots), lineups)
        game = pyspiel.load_game("connect_four")
        self.boards = [game.new_initial_state() for _ in slots]
        playouts = pyspiel.RandomRolloutEvaluator(n_rollouts=1, seed=0)
        self.bot = pyspiel.MCTSBot(game, playouts, 2, simulations, 1000, True, 0, False)

    def play(self) -> np.ndarray:
        """Our losses, draws and wins, as OpenSpiel scores them. We start in the even slots."""
        while len(live := np.flatnonzero(self.table.slot_state.live)):
            turn = self.table.observe(live)
            ours = turn.seat == turn.slot % 2
            turn.actions[ours, 0] = self.our_moves(turn.slot[ours], turn.rng_keys[ours])
            turn.actions[~ours, 0] = self.their_moves(turn.slot[~ours])
            self.table.step(turn)
            for slot, action in zip(turn.slot, turn.actions[:, 0], strict=True):
                self.boards[slot].apply_action(action)
        assert all(board.is_terminal() for board in self.boards)
        results = [int(self.boards[slot].returns()[slot % 2]) + 1 for slot in self.slots]
        return np.bincount(results, minlength=3)

    def our_moves(self, slots: np.ndarray, keys: np.ndarray) -> np.ndarray:
        began = time.process_time()
        found = search(self.env.game, self.env.states[slots], keys, 7, self.simulations)
        self.ours.seconds += time.process_time() - began
        self.ours.simulations += int(found.simulations.sum())
        return found.actions

    def their_moves(self, slots: np.ndarray) -> list[int]:
        began = time.process_time()
        actions = []
        for slot in slots:
            root = self.bot.mcts_search(self.boards[slot])
            actions.append(root.best_child().action)
            self.theirs.simulations += root.explore_count
        self.theirs.seconds += time.process_time() - began
        return actions


def main() -> int:
    BotMatch(simulations=10, count=2).play()  # The first call compiles the kernels.
    met = True
    for simulations, count in GAMES_BY_SIMULATIONS.items():
        match = BotMatch(simulations, count)
        losses, draws, wins = counts = match.play()
        lead, low, high = elo.estimate(counts)
        ratio = match.ours.rate / match.theirs.rate
        ours = f"mcts:{simulations}"
        rates = {"OpenSpiel's MCTSBot": match.theirs.rate, ours: match.ours.rate}
        report("Connect Four, one core", "simulations/s", rates, ours)
        print(
            f"\n{wins} wins, {draws} draws, {losses} losses: {lead:+.0f} Elo, 95% interval"
            f" {low:+.0f} to {high:+.0f}. Targets: {SPEED_TARGET:g} times, {ELO_TARGET:g} Elo."
        )
        met &= ratio >= SPEED_TARGET and low > ELO_TARGET
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
