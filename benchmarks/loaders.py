"""Ranking 20 ResNets at Connect Four through a loader, beside a PettingZoo loop that calls them."""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from pettingzoo.classic import connect_four_v3

from benchmarks.harness import REPEATS, Workload, default_stack, rates, report
from scrimmage.shared.networks.loaders.installed import locate
from scrimmage.shared.networks.loaders.model import import_loader

CHECKPOINTS = int(os.environ.get("BENCH_CHECKPOINTS", "20"))
PEER_GAMES = 10 * CHECKPOINTS
LOADER = f"{Path(__file__).parents[1]}/examples/loaders/load_resnet.py:load"
OURS = "scrimmage rank --loader, with uploading"

load = import_loader(locate(LOADER))


def write_resnets(folder: Path, count: int, seed: int) -> list[Path]:
    """Three blocks of 32 channels: untrained, with a growing bias to the middle columns."""
    folder.mkdir()
    torch.manual_seed(seed)
    from_middle = (torch.arange(7) - 3).abs()
    for index in range(count):
        net = load.__globals__["ResNet"]()
        net.policy[-1].bias.data -= from_middle * (3 * index / count - 0.5)
        torch.save(net.state_dict(), folder / f"resnet_{1000 * index}.pt")
    return sorted(folder.iterdir())


def pettingzoo_loop(paths: list[Path]) -> Workload:
    """Its loading is not timed, and it takes one thread, which is its best for single rows."""
    nets = [load(path).eval() for path in paths]
    env = connect_four_v3.env()
    generator = np.random.default_rng(0)
    torch.set_num_threads(1)

    @torch.inference_mode()
    def work() -> float:
        for _ in range(PEER_GAMES):
            env.reset()
            seated = dict(zip(env.agents, generator.permutation(len(nets)), strict=False))
            for agent in env.agent_iter():
                seen, _, terminated, truncated, _ = env.last()
                if terminated or truncated:
                    break
                board = torch.tensor(seen["observation"][None], dtype=torch.float32)
                logits = nets[seated[agent]](board)[0][0].numpy()
                noisy = np.where(seen["action_mask"], logits + generator.gumbel(size=7), -np.inf)
                env.step(int(noisy.argmax()))
        return PEER_GAMES

    return work


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, default_stack(loaders=[LOADER]) as client:
        # Every repeat has new networks, so that none finds them stored or loaded already.
        warm_up, *folders = (Path(scratch) / str(seed) for seed in range(REPEATS + 1))
        peer = pettingzoo_loop(write_resnets(warm_up, CHECKPOINTS, seed=REPEATS))
        for seed, folder in enumerate(folders):
            write_resnets(folder, CHECKPOINTS, seed)
        client.rank("connect4", warm_up, loader=LOADER, head="logits", precision=100)
        rankings = []

        def ours() -> float:
            rankings.append(client.rank("connect4", folders.pop(), loader=LOADER, head="logits"))
            assert rankings[-1].precision_reached and len(rankings[-1].players) == CHECKPOINTS
            return rankings[-1].games

        measured = rates({"PettingZoo and torch": peer, OURS: ours})
    report(f"{CHECKPOINTS} ResNets to +/-25 Elo", "games/s", measured, OURS)
    last = rankings[-1]
    print(f"\nThe last took {last.games:,} games, and {last.seconds:.1f} s after uploading.")


if __name__ == "__main__":
    main()
