"""Fill numba's cache by playing every built-in game, so that an image's workers start quickly."""

import tempfile
from pathlib import Path

import numpy as np

import scrimmage
from scrimmage.services.env.environments import games
from scrimmage.shared.networks.description import write_mlp


def warm_up() -> None:
    with tempfile.TemporaryDirectory() as data, scrimmage.connect(data=data, workers=1) as client:
        for game in games.IDS:
            spec = client.env(game)
            for bot in ["random", *(["mcts:2"] if "mcts" in spec.bots else [])]:
                client.run(game, [bot] * len(spec.sides), episodes=2, max_steps=2)
        network = Path(data) / "network.safetensors"
        network.write_bytes(write_mlp([(np.zeros((2, 4)), np.zeros(2))]))
        for actions in ("greedy", "sample"):
            client.run("cartpole", network, episodes=2, actions=actions)


if __name__ == "__main__":
    warm_up()
