"""Finding the best of real checkpoints on a real stack.

`evaluate_policy` times the default ranking of a training run beside a loop of SB3's function.
`connect4` counts the games of `--best` and of the default among 200 networks. Name either to run
only that. BENCH_CHECKPOINTS limits the number of checkpoints, for a quick trial.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.evaluation import evaluate_policy

from benchmarks import training_runs
from benchmarks.harness import REPEATS, default_stack

LADDER = Path(__file__).parents[1] / "examples" / "ladder"
MOST_CHECKPOINTS = int(os.environ.get("BENCH_CHECKPOINTS", "200"))
PEER_EPISODES = 100


def _peer_loop(env: str, paths: list[Path]) -> list[float]:
    """Each checkpoint's mean, as a user's own script would find it. One thread is its fastest."""
    torch.set_num_threads(1)
    loaded = (training_runs.load(env, path) for path in paths)
    return [evaluate_policy(model, played, PEER_EPISODES)[0] for model, played in loaded]


def beside_evaluate_policy(env: str = os.environ.get("BENCH_ENV", "Hopper-v5")) -> None:
    """Both times include reading the files, and ours includes starting the stack."""
    paths = training_runs.checkpoints(env)[:MOST_CHECKPOINTS]
    began = time.perf_counter()
    with default_stack() as client:
        race = client.rank(env, paths)
        ours = time.perf_counter() - began
    began = time.perf_counter()
    means = _peer_loop(env, paths)
    theirs = time.perf_counter() - began
    winner = next(i for i, path in enumerate(paths) if race.players[0].policy.endswith(path.name))
    print(
        f"\n| {len(paths)} checkpoints of {env} | Episodes | Seconds |\n|---|--:|--:|\n"
        f"| A loop of evaluate_policy | {PEER_EPISODES * len(paths):,} | {theirs:.1f} |\n"
        f"| scrimmage rank | {race.games:,} | {ours:.1f} |\n\n"
        f"That is {theirs / ours:.1f} times as fast. The loop gives the race's winner "
        f"{means[winner]:.1f}, and its own best {max(means):.1f}. The margin is {race.margin:.1f}."
    )


def write_networks(folder: Path, count: int) -> None:
    """Connect Four networks along one self-play run: blends of neighbouring shipped snapshots."""
    paths = sorted(LADDER.glob("*.zip"), key=lambda path: int(path.stem.split("_")[1]))
    snapshots = [MaskablePPO.load(path, device="cpu").policy.state_dict() for path in paths]
    model = MaskablePPO.load(paths[0], device="cpu")
    for index, position in enumerate(np.linspace(0, len(paths) - 1, count)):
        earlier = min(int(position), len(paths) - 2)
        one, other = snapshots[earlier : earlier + 2]
        share = float(position - earlier)
        model.policy.load_state_dict({name: one[name].lerp(other[name], share) for name in one})
        model.num_timesteps = index
        model.save(folder / f"blend_{index}_steps.zip", exclude=["policy.optimizer"])


def connect4() -> None:
    print("\n| Seed | Span in Elo | Default | --best | Share | Winner's gap in the default |")
    print("|--:" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder, default_stack() as client:
        write_networks(Path(folder), MOST_CHECKPOINTS)
        for seed in range(REPEATS):
            full = client.rank("connect4", folder, seed=seed)
            race = client.rank("connect4", folder, seed=seed + REPEATS, best=True)
            assert race.margin_reached
            elos = {player.policy: player.elo for player in full.players}
            gap = max(elos.values()) - elos[race.players[0].policy]
            print(
                f"| {seed} | {np.ptp(list(elos.values())):,.0f} | {full.games:,} | {race.games:,} "
                f"| {race.games / full.games:.2f} | {gap:.0f} |",
                flush=True,
            )


def main() -> None:
    parts = {"evaluate_policy": beside_evaluate_policy, "connect4": connect4}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
