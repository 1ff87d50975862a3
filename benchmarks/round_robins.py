"""Plays long even round robins of real Connect Four snapshots, and keeps their outcomes.

`benchmarks.coverage` draws its games from them, so that it can rank the same players many times.
Name `ladder` or `self-play` to renew only that one. The second trains for a minute or two.
"""

import itertools
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import scrimmage
from benchmarks.harness import default_stack

ENV = "connect4"
TABLES = Path(__file__).with_name("tables")
LADDER = Path(__file__).parents[1] / "examples/ladder"
SNAPSHOTS = 48
COPIES = 512
ROLLOUT = 32


def load(name: str) -> NDArray[np.float64]:
    """`[first, second, 3]`: the shares of games that the first side lost, drew and won."""
    counts = np.array(json.loads((TABLES / f"{name}.json").read_text()), float)
    return counts / np.maximum(counts.sum(axis=2, keepdims=True), 1)


def train(client: scrimmage.Client, folder: Path) -> Path:
    """MaskablePPO against a league of its own snapshots, with a snapshot for each update."""
    import torch
    from sb3_contrib import MaskablePPO

    from scrimmage.training.league import LeagueSnapshots

    torch.set_num_threads(1)
    client.rank(ENV, ["random"], league="self")
    envs = client.make_sb3(ENV, num_envs=COPIES, opponent="league:self", side="alternate")
    network = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU}
    options = {"batch_size": 1024, "n_epochs": 3, "learning_rate": 3e-3, "gae_lambda": 0.9}
    model = MaskablePPO(
        "MlpPolicy", envs, n_steps=ROLLOUT, policy_kwargs=network, seed=0, device="cpu", **options
    )
    steps = COPIES * ROLLOUT
    snapshots = LeagueSnapshots(client, ENV, "self", every=steps, folder=folder, games=16)
    model.learn((SNAPSHOTS - 1) * steps, callback=snapshots)
    envs.close()
    return folder


def play(client: scrimmage.Client, folder: Path, games: int, name: str) -> None:
    """Every snapshot plays `games` against every other on each side."""
    files = sorted(folder.glob("*.zip"), key=lambda file: int(file.stem.split("_")[1]))
    ids = [client.upload(file).id for file in files]
    counts = np.zeros((len(ids), len(ids), 3), int)

    def meet(seed: int, pairing: tuple[int, ...]) -> None:
        policies = [ids[player] for player in pairing]
        first = client.run(ENV, policies, episodes=games, fixed_sides=True, seed=seed).players[0]
        counts[pairing] = first.losses, first.draws, first.wins

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(meet, itertools.count(), itertools.permutations(range(len(ids)), 2)))
    TABLES.mkdir(exist_ok=True)
    rows = ",\n".join(json.dumps(row, separators=(",", ":")) for row in counts.tolist())
    (TABLES / f"{name}.json").write_text(f"[\n{rows}\n]\n")


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch, default_stack(workers=1) as client:
        if "ladder" in names:
            play(client, LADDER, 10_000, "ladder")
        if "self-play" in names:
            play(client, train(client, Path(scratch)), 500, "self-play")


if __name__ == "__main__":
    main(sys.argv[1:] or ["ladder", "self-play"])
