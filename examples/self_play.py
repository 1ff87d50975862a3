"""Self-play on Connect Four: MaskablePPO against a league of its own snapshots.

python examples/self_play.py --minutes 10 --out snapshots
scrimmage rank connect4 snapshots random mcts:100
"""

import argparse
import time
from pathlib import Path

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback

import scrimmage
from scrimmage.training.league import LeagueSnapshots

ENV = "connect4"


class StopAfter(BaseCallback):
    def __init__(self, minutes: float) -> None:
        super().__init__()
        self.deadline = time.monotonic() + 60 * minutes

    def _on_step(self) -> bool:
        has_learned = self.model.num_timesteps > self.model.n_steps * self.model.n_envs
        return time.monotonic() < self.deadline or not has_learned


def self_play(client: scrimmage.Client, league: str, minutes: float, out: Path, seed: int) -> None:
    # A league needs a first member. `random` also pins its ratings, at 1000.
    client.rank(ENV, ["random"], league=league)
    envs = client.make_sb3(
        ENV, num_envs=512, opponent=f"league:{league}", side="alternate", draw="prioritised"
    )
    model = MaskablePPO(
        "MlpPolicy",
        envs,
        n_steps=32,
        batch_size=1024,
        n_epochs=4,
        learning_rate=1e-3,
        gae_lambda=0.9,
        ent_coef=0.02,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
        seed=seed,
        device="cpu",
    )
    snapshots = LeagueSnapshots(client, ENV, league, every=2**18, folder=out)
    model.learn(10**12, callback=[snapshots, StopAfter(minutes)])
    envs.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--out", type=Path, default="snapshots", help="a folder for the snapshots")
    parser.add_argument("--league", default=time.strftime("self-play %Y-%m-%d %H:%M:%S"))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    torch.set_num_threads(1)  # The other cores play the opponents, and rate the snapshots.
    with scrimmage.connect() as client:
        self_play(client, **vars(arguments))
        for player in client.league(arguments.league).players:
            print(f"{player.elo:6.0f}  {player.policy}")


if __name__ == "__main__":
    main()
