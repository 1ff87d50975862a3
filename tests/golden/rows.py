"""Digests of the rows of seeded jobs and sessions: `python -m tests.golden.rows [CASE...]`.

It prints each beside its verdict, and exits with 1 if any differs from `rows.json`. Cases outside
`PORTABLE` depend on floating-point rounding, so they may differ on another CPU.
"""

import hashlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import scrimmage
from tests.cluster import until

EXPECTED = json.loads(Path(__file__).with_name("rows.json").read_text())
EXAMPLES = Path(__file__).parents[2] / "examples"
EARLY, LATE = (
    {"policy": EXAMPLES / f"ladder/snapshot_{step}_steps.zip", "name": str(step)}
    for step in (1310720, 9002496)
)


def job(method, *arguments, **options):
    """The bytes that the gateway sends for a job's rows, as JSON Lines and as CSV."""

    def play(client):
        result = getattr(client, method)(*arguments, seed=7, **options)
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("rows.jsonl", "rows.csv")]
            for file in files:
                client.save_episodes(result, file)
            assert len(files[0].read_text().splitlines()) == result.episodes_done > 0
            return b"".join(file.read_bytes() for file in files)

    return play


def session(env, **options):
    """A session's rows, and what it showed a client that takes its first legal action."""

    def play(client):
        with client.session(env, side="alternate", **options) as live:
            positions = [live.reset(7)]
            for _ in range(60):
                last = positions[-1]
                ended = "num_envs" not in options and last["terminated"]
                positions.append(
                    live.reset() if ended else live.step(last["action_mask"].argmax(-1))
                )
            until(lambda: (now := live.get()).episodes_done == now.episodes > 0)
            shown = ("observation", "action_mask", "reward", "terminated", "truncated", "seed")
            steps = [
                [np.asarray(position[key]).tolist() for key in shown] for position in positions
            ]
            return json.dumps([live.episodes(), steps]).encode()

    return play


PORTABLE = {
    "run-tictactoe": job("run", "tictactoe", ["scripted", "random"], episodes=3000),
    "run-connect4-pool": job("run", "connect4", ["scripted", ["random", "scripted"]], openings=2),
    "run-gymnasium": job("run", "FrozenLake-v1", "random", episodes=200),
    "ranking-pair": job("rank", "tictactoe", ["scripted", "random"], max_games=16),
    "session-bot": session("tictactoe", opponent="scripted"),
    "session-vector": session("connect4", opponent="random", num_envs=4),
}
CASES = PORTABLE | {
    "run-cartpole": job("run", "cartpole", "random", episodes=1000),
    "run-empire": job("run", "empire", ["scripted", "random"], episodes=20),
    "run-lanes": job("run", "lanes", ["scripted", "random"], episodes=20),
    "run-llm-control": job("run", "llm-control", "scripted", episodes=20),
    "run-networks": job("run", "connect4", [LATE, EARLY], episodes=1000),
    "run-network-mcts": job("run", "connect4", [LATE, "mcts:50"], episodes=200),
    "run-gymnasium-network": job(
        "run", "CartPole-v1", EXAMPLES / "cartpole_ppo.zip", episodes=20, actions="sample"
    ),
    "duel-networks": job("duel", "connect4", LATE, EARLY, max_games=1000),
    "session-network": session("connect4", opponent=LATE),
}


def digest(client, name):
    return hashlib.sha256(CASES[name](client)).hexdigest()


def main(names):
    verdicts = []
    with tempfile.TemporaryDirectory() as data, scrimmage.connect(data=data, workers=1) as client:
        for name in names:
            found = digest(client, name)
            verdicts.append("same" if found == EXPECTED[name] else "DIFFERENT")
            print(f"{name:24}{found}  {verdicts[-1]}", flush=True)
    return int("DIFFERENT" in verdicts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or CASES))
