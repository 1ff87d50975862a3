"""Ranking a folder of 200 Connect Four checkpoints, beside a PettingZoo and MaskablePPO loop."""

import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from pettingzoo.classic import connect_four_v3
from sb3_contrib import MaskablePPO

import scrimmage
from benchmarks.harness import REPEATS, Workload, default_stack, rates, report

CHECKPOINTS = 200
PEER_GAMES = 150
OURS = "scrimmage rank, with uploading"
PEER = "PettingZoo and MaskablePPO.predict"


class _Board(gymnasium.Env):
    """An environment with only its spaces, which is enough to build a model."""

    observation_space = gymnasium.spaces.Box(0, 1, (6, 7, 2), np.int8)
    action_space = gymnasium.spaces.Discrete(7)


def write_checkpoints(folder: Path, count: int, seed: int) -> list[Path]:
    """MaskablePPO zips, 84-128-128-7: untrained, with a growing bias to the middle columns."""
    folder.mkdir()
    model = MaskablePPO("MlpPolicy", _Board(), policy_kwargs={"net_arch": [128, 128]}, seed=seed)
    from_middle = (torch.arange(7) - 3).abs()
    for index in range(count):
        for weights in model.policy.parameters():
            torch.nn.init.normal_(weights, std=0.08)
        model.policy.action_net.bias.data -= from_middle * (3 * index / count - 0.5)
        model.num_timesteps = 1000 * index
        model.save(folder / f"model_{model.num_timesteps}_steps.zip")
    return sorted(folder.iterdir())


def pettingzoo_loop(paths: list[Path]) -> Workload:
    """Its loading is not timed, and it takes one thread, which is its best for single rows."""
    models = [MaskablePPO.load(path, device="cpu") for path in paths]
    env = connect_four_v3.env()
    generator = np.random.default_rng(0)
    torch.set_num_threads(1)

    def work() -> float:
        for _ in range(PEER_GAMES):
            env.reset()
            seated = dict(zip(env.agents, generator.permutation(len(models)), strict=False))
            for agent in env.agent_iter():
                seen, _, terminated, truncated, _ = env.last()
                if terminated or truncated:
                    break
                model = models[seated[agent]]
                env.step(
                    int(model.predict(seen["observation"], action_masks=seen["action_mask"])[0])
                )
        return PEER_GAMES

    return work


def games_a_second(client: scrimmage.Client) -> tuple[dict[str, float], Any]:
    """Both contestants' rates, and the last ranking."""
    with tempfile.TemporaryDirectory() as scratch:
        # Every repeat has new networks, so that none finds them stored or loaded already.
        warm_up, *folders = (Path(scratch) / str(seed) for seed in range(REPEATS + 1))
        peer = pettingzoo_loop(write_checkpoints(warm_up, 8, seed=REPEATS))
        for seed, folder in enumerate(folders):
            write_checkpoints(folder, CHECKPOINTS, seed)
        client.rank("connect4", warm_up, precision=100)
        rankings = []

        def ours() -> float:
            rankings.append(client.rank("connect4", folders.pop()))
            assert rankings[-1].precision_reached and len(rankings[-1].players) == CHECKPOINTS
            return rankings[-1].games

        return rates({PEER: peer, OURS: ours}), rankings[-1]


def main() -> None:
    with default_stack() as client:
        measured, last = games_a_second(client)
    report("200 checkpoints to +/-25 Elo", "games/s", measured, OURS)
    elos = [player.elo for player in last.players]
    print(
        f"\nThe last took {last.games:,} games in {len(last.pairings.wins):,} of 19,900 pairings, "
        f"and {last.seconds:.1f} s after uploading. Its ratings span {np.ptp(elos):.0f} Elo."
    )


if __name__ == "__main__":
    main()
