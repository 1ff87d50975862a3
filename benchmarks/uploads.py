"""What an upload of 200 MB costs the services in memory, by its format.

`python -m benchmarks.uploads model.onnx` measures one.
"""

import io
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import gymnasium
import numpy as np
import psutil
import safetensors.torch
import torch
from stable_baselines3 import PPO

from benchmarks.harness import default_stack

MB = 10**6


def network(width: int) -> torch.nn.Module:
    layers = [torch.nn.Linear(*sizes) for sizes in ((4, width), (width, width), (width, 2))]
    return torch.nn.Sequential(layers[0], torch.nn.Tanh(), layers[1], torch.nn.Tanh(), layers[2])


def save_sb3(file: Path, width: int) -> None:
    """It has had one update, so that it holds its optimiser's state as a real one does."""
    options = {"n_steps": 2, "batch_size": 2, "n_epochs": 1}
    layers = {"net_arch": [width, width]}
    PPO("MlpPolicy", gymnasium.make("CartPole-v1"), policy_kwargs=layers, **options).learn(2).save(
        file
    )


def save_onnx(file: Path, width: int) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network(width), (torch.zeros(1, 4),), data := io.BytesIO(), dynamo=False)
    file.write_bytes(data.getvalue())


FORMATS: dict[str, tuple[Callable[[Path, int], object], int]] = {
    "model.zip": (save_sb3, 2890),
    "model.pt": (lambda file, width: torch.save(network(width).state_dict(), file), 7070),
    "model.safetensors": (
        lambda file, width: safetensors.torch.save_file(network(width).state_dict(), file),
        7070,
    ),
    "model.onnx": (save_onnx, 7070),
}


def peaks(processes: dict[str, psutil.Process], done: Event) -> list[int]:
    """How far each process's resident memory rose, and then how far their sum did."""
    samples = []
    while not done.wait(0.002):
        samples.append([process.memory_info().rss for process in processes.values()])
    rises = np.array(samples) - samples[0]
    return [*rises.max(axis=0), rises.sum(axis=1).max()]


def measure(name: str, folder: Path) -> str:
    save, width = FORMATS[name]
    options = {} if name.endswith((".zip", ".onnx")) else {"activation": "tanh"}
    with default_stack(workers=1) as client, ThreadPoolExecutor(1) as thread:
        save(file := folder / name, 8)
        client.upload(file, **options)  # What reading it imports is not counted.
        save(file, width)
        roles = {worker.roles[-1]: psutil.Process(worker.pid) for worker in client.status().workers}
        family = roles["gateway"].parent().children()
        store = next(process for process in family if "/store" in " ".join(process.cmdline()))
        watched = {"gateway": roles["gateway"], "policy": roles["policy"], "store": store}
        rises = thread.submit(peaks, watched, done := Event())
        try:
            client.upload(file, **options)
        finally:
            done.set()
        size = file.stat().st_size
        cells = [f"{each / MB:.0f}" for each in (size, *rises.result())]
        return f"| `{name}` | {' | '.join(cells)} | {rises.result()[-1] / size:.2f} |"


def main() -> None:
    print("\n| MB | File | Gateway | Policy worker | Redis | All at once | Over the file |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or FORMATS:
            print(measure(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
