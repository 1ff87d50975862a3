"""A folder of 20 ResNets played with `--search 100`, against OpenSpiel's Python MCTS.

The peer is the `MCTSBot` of OpenSpiel's AlphaZero example, with PUCT and a cache of evaluations for
each network. It calls the same modules, and its games begin with as many random moves. Our time
runs from the request to the result, on a default stack that has started.

By default each game is between two networks drawn from the folder. With `--rank`, the folder is
ranked. A ranking of few games plays them in small rounds, whose passes have fewer rows.
"""

import argparse
import tempfile
import time
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyspiel
import torch
from open_spiel.python.algorithms import mcts

from benchmarks.harness import default_stack, report
from examples.loaders.resnet import ResNet

NETWORKS = 20
SIMULATIONS = 100
OPENINGS = 4
TARGET = 5
PEER_SECONDS = 6
LOADER = "examples/loaders/load_resnet.py:load"
OURS = "`--search 100`"
PEER = "OpenSpiel's Python MCTS"


class Evaluator(mcts.Evaluator):
    """OpenSpiel's `AlphaZeroEvaluator` imports JAX, so this does the same for a torch module."""

    def __init__(self, network):
        self._network = network
        self._cached = lru_cache(maxsize=2**16)(self._forward)

    def evaluate(self, state):
        _, value = self._evaluation(state)
        return np.array([value, -value] if state.current_player() == 0 else [-value, value])

    def prior(self, state):
        logits, _ = self._evaluation(state)
        legal = state.legal_actions()
        odds = np.exp(logits[legal])
        return list(zip(legal, (odds / odds.sum()).tolist(), strict=True))

    def _evaluation(self, state):
        planes = np.asarray(state.observation_tensor(), np.float32).reshape(3, 6, 7)
        mover = state.current_player()
        return self._cached(planes[[mover, 1 - mover], ::-1].transpose(1, 2, 0).tobytes())

    def _forward(self, board):
        with torch.inference_mode():
            boards = torch.frombuffer(bytearray(board), dtype=torch.float32).reshape(1, 6, 7, 2)
            logits, value = self._network(boards)
        return logits[0].numpy(), value.item()


def theirs(networks):
    """Simulations a second, over the whole games that begin within the time allowed."""
    game = pyspiel.load_game("connect_four")
    generator = np.random.RandomState(0)
    settings = {"solve": False, "child_selection_fn": mcts.SearchNode.puct_value}
    bots = [
        mcts.MCTSBot(game, 2, SIMULATIONS, Evaluator(network), random_state=generator, **settings)
        for network in networks
    ]
    simulations = 0
    began = time.perf_counter()
    while time.perf_counter() - began < PEER_SECONDS:
        pair = generator.choice(len(bots), 2, replace=False)
        state = game.new_initial_state()
        for _ in range(OPENINGS):
            state.apply_action(generator.choice(state.legal_actions()))
        while not state.is_terminal():
            root = bots[pair[state.current_player()]].mcts_search(state)
            simulations += root.explore_count
            state.apply_action(root.best_child().action)
    return simulations / (time.perf_counter() - began)


def ours(folder, games, ranks):
    pool = sorted(Path(folder).iterdir())
    options = {"loader": LOADER, "head": "logits", "openings": OPENINGS}
    with default_stack(loaders=[LOADER]) as client:
        # A small job first loads the networks and compiles the kernels.
        client.run("connect4", [pool, pool], search=1, episodes=4 * NETWORKS, **options)
        options["search"] = SIMULATIONS
        began = time.perf_counter()
        if ranks:
            job = client.rank("connect4", folder, max_games=games, **options)
        else:
            job = client.run("connect4", [pool, pool], episodes=games, **options)
        seconds = time.perf_counter() - began
    return SIMULATIONS * (job.steps - OPENINGS * job.episodes_done) / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=500)
    parser.add_argument("--rank", action="store_true")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # For one board at a time, more threads only slow the peer down.
    networks = [ResNet().eval() for _ in range(NETWORKS)]
    with tempfile.TemporaryDirectory() as folder:
        for step, network in enumerate(networks):
            torch.save(network.state_dict(), Path(folder, f"resnet_{step}.pt"))
        measured = {OURS: ours(folder, arguments.games, arguments.rank), PEER: theirs(networks)}
    report(f"{NETWORKS} ResNets at Connect Four", "Simulations a second", measured, OURS)
    return 0 if measured[OURS] >= TARGET * measured[PEER] else 1


if __name__ == "__main__":
    raise SystemExit(main())
