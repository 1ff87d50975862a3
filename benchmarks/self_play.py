"""Run examples/self_play.py, and measure what it learned. It takes ten minutes by default."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import scrimmage
from benchmarks.harness import default_stack
from scrimmage.shared.run_folders.steps import step_in_name

EXAMPLE = Path(__file__).parent.parent / "examples" / "self_play.py"
GAMES = 10_000
RUNGS = 8


def measure(client: scrimmage.Client, ladder: list[Path]) -> None:
    wins = client.run("connect4", [ladder[-1], "random"], episodes=GAMES).players[0].wins
    ranking = client.rank("connect4", [*ladder, "random", "mcts:10", "mcts:100"])
    print("\n| Player | Elo | 95% interval |\n|---|--:|--:|")
    intervals = {}
    for player in ranking.players:
        low, high = player.elo_ci95 or (None, None)
        low = -np.inf if low is None else low
        high = np.inf if high is None else high
        intervals[player.policy] = low, high
        print(f"| {Path(player.policy).name} | {player.elo:.0f} | {low:.0f} to {high:.0f} |")
    gap = intervals[str(ladder[-1])][0] - intervals[str(ladder[0])][1]
    print(f"\nThe last snapshot beats random in {wins / GAMES:.1%} of {GAMES:,} games.")
    print(f"Its interval begins {gap:+.0f} Elo from where the first snapshot's ends.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", default="10")
    parser.add_argument("--ladder", type=Path, help=f"copy {RUNGS} evenly spread snapshots here")
    arguments = parser.parse_args()
    with default_stack() as client, tempfile.TemporaryDirectory() as out:
        command = [sys.executable, EXAMPLE, "--minutes", arguments.minutes, "--out", out]
        subprocess.run(command, env=os.environ | {"SCRIMMAGE_URL": client.url}, check=True)
        snapshots = sorted(Path(out).glob("*.zip"), key=step_in_name)
        places = np.unique(np.linspace(0, len(snapshots) - 1, RUNGS).round().astype(int))
        ladder = [snapshots[place] for place in places]
        if arguments.ladder:
            arguments.ladder.mkdir(parents=True, exist_ok=True)
            ladder = [Path(shutil.copy(snapshot, arguments.ladder)) for snapshot in ladder]
        measure(client, ladder)


if __name__ == "__main__":
    main()
