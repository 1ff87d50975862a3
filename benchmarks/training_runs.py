"""Real PPO training runs of 100 checkpoints, and each checkpoint's returns on common seeds.

Other benchmarks resample these returns. A run is trained and played once, and is then kept in
the folder that BENCH_CACHE names. To make runs ahead of time, name their environments:

    python -m benchmarks.training_runs Hopper-v5
"""

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

CACHE = Path(os.environ.get("BENCH_CACHE", Path.home() / ".cache" / "scrimmage-benchmarks"))
CHECKPOINTS = 100
ENVIRONMENTS = 16
RANDOM_EPISODES = 512


@dataclass(frozen=True)
class Recipe:
    """How one run is trained and played. PPO makes one update between two checkpoints."""

    steps_per_update: int
    batch_size: int
    learning_rate: float
    seeds: int
    discount: float = 0.99


RECIPES = {
    "Hopper-v5": Recipe(
        steps_per_update=6144, batch_size=384, learning_rate=1e-3, seeds=32, discount=0.995
    ),
    "CartPole-v1": Recipe(steps_per_update=256, batch_size=64, learning_rate=3e-4, seeds=128),
    "LunarLander-v3": Recipe(
        steps_per_update=4096, batch_size=1024, learning_rate=1.5e-3, seeds=64
    ),
}
SHORT_RUN = Recipe(steps_per_update=1024, batch_size=256, learning_rate=1e-3, seeds=16)
"""The recipe for any other environment, where a speed benchmark needs a trained policy."""


def checkpoints(env: str) -> list[Path]:
    """The run's checkpoints, oldest first. Each has its `VecNormalize` file beside it."""
    folder = CACHE / env
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=CACHE))
        _train(env, unfinished)
        unfinished.rename(folder)
    return sorted(folder.glob("*.zip"), key=_steps)


def load(env: str, checkpoint: Path) -> tuple[PPO, VecNormalize]:
    """A checkpoint's model, and one environment that normalises observations as it expects."""
    statistics = checkpoint.with_name(f"model_vecnormalize_{_steps(checkpoint)}_steps.pkl")
    normalised = VecNormalize.load(str(statistics), make_vec_env(env))
    normalised.training = False
    normalised.norm_reward = False
    return PPO.load(checkpoint, device="cpu"), normalised


def last_model(env: str) -> PPO:
    """The run's last model, with the normalisation of observations folded into its first layer."""
    model, normalised = load(env, checkpoints(env)[-1])
    mean = torch.tensor(normalised.obs_rms.mean).float()
    deviation = torch.tensor(normalised.obs_rms.var + normalised.epsilon).sqrt().float()
    first = model.policy.mlp_extractor.policy_net[0]
    first.weight.data /= deviation
    first.bias.data -= first.weight.data @ mean
    model._last_original_obs = None  # This marks a saved model as one that needs the statistics.
    return model


def played(env: str) -> dict[str, np.ndarray]:
    """The run's episodes under greedy play.

    `returns` and `lengths` are `[checkpoints, seeds]`, `steps` holds each checkpoint's training
    steps, and `random` holds returns of random play.
    """
    path = CACHE / f"{env}.npz"
    if not path.exists():
        arrays = _play_run(env)
        np.savez_compressed(path, allow_pickle=False, **arrays)
    return dict(np.load(path))


def _steps(checkpoint: Path) -> int:
    return int(checkpoint.stem.split("_")[1])


def _train(env: str, folder: Path) -> None:
    recipe = RECIPES.get(env, SHORT_RUN)
    rollout = recipe.steps_per_update // ENVIRONMENTS
    model = PPO(
        "MlpPolicy",
        VecNormalize(make_vec_env(env, ENVIRONMENTS, seed=0)),
        n_steps=rollout,
        batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate,
        gamma=recipe.discount,
        seed=0,
        device="cpu",
    )
    saving = CheckpointCallback(rollout, str(folder), "model", save_vecnormalize=True)
    model.learn(CHECKPOINTS * recipe.steps_per_update, callback=saving)


def _play_run(env: str) -> dict[str, np.ndarray]:
    paths = checkpoints(env)
    copies = [gymnasium.make(env) for _ in range(RECIPES.get(env, SHORT_RUN).seeds)]
    episodes = np.array([_play(copies, _greedy(*load(env, path))) for path in paths])
    space = copies[0].action_space
    space.seed(0)
    random = [
        _play(copies, lambda seen: [space.sample() for _ in seen], first_seed)[0]
        for first_seed in range(0, RANDOM_EPISODES, len(copies))
    ]
    return {
        "returns": episodes[:, 0].astype(np.float32),
        "lengths": episodes[:, 1].astype(np.int16),
        "steps": np.array([_steps(path) for path in paths]),
        "random": np.concatenate(random).astype(np.float32),
    }


def _greedy(model: PPO, normalised: VecNormalize) -> Callable[[np.ndarray], Any]:
    return lambda seen: model.predict(normalised.normalize_obs(seen), deterministic=True)[0]


def _play(
    copies: list[gymnasium.Env], act: Callable[[np.ndarray], Any], first_seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The return and the length of one episode in each copy of the environment."""
    seen = np.array([copy.reset(seed=first_seed + index)[0] for index, copy in enumerate(copies)])
    returns = np.zeros(len(copies))
    lengths = np.zeros(len(copies))
    playing = list(range(len(copies)))
    while playing:
        lengths[playing] += 1
        for index, action in zip(list(playing), act(seen[playing]), strict=True):
            seen[index], reward, terminated, truncated, _ = copies[index].step(action)
            returns[index] += reward
            if terminated or truncated:
                playing.remove(index)
    return returns, lengths


def main() -> None:
    torch.set_num_threads(1)
    for env in sys.argv[1:] or RECIPES:
        run = played(env)
        means = run["returns"].mean(axis=1)
        print(
            f"{env}: random play scores {run['random'].mean():.0f}, "
            f"and every tenth checkpoint {means[9::10].round().tolist()}",
            flush=True,
        )


if __name__ == "__main__":
    main()
