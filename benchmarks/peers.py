"""What researchers would use instead, with the policy in the loop and actions sampled.

Each function sets a peer up, and returns a workload that counts its steps.
"""

from collections.abc import Sequence

import gymnasium
import numpy as np
import torch
from torch import nn

from benchmarks.harness import Workload
from scrimmage.shared.networks.description import NetworkFile
from scrimmage.shared.networks.onnx_engine import OnnxEngine

BATCH = 4096


def _numpy_cartpole(act, steps: int) -> Workload:
    envs = gymnasium.make_vec("CartPole-v1", BATCH, vectorization_mode="vector_entry_point")

    def work() -> float:
        observations, _ = envs.reset(seed=0)
        for _ in range(steps):
            observations, *_ = envs.step(act(observations))
        return steps * BATCH

    return work


def numpy_cartpole_with_torch(actor: nn.Module, threads: int) -> Workload:
    @torch.inference_mode()
    def act(observations: np.ndarray) -> np.ndarray:
        torch.set_num_threads(threads)
        chances = actor(torch.from_numpy(observations)).softmax(1)
        return torch.multinomial(chances, 1)[:, 0].numpy()

    return _numpy_cartpole(act, 400)


def numpy_cartpole_with_onnxruntime(policy: bytes) -> Workload:
    """A hand-tuned loop, on one core: small chunks, and one uniform number for each sample."""
    engine = OnnxEngine(NetworkFile.from_bytes(policy), 64)
    random = np.random.default_rng(0)

    def act(observations: np.ndarray) -> np.ndarray:
        logits = engine.forward([observations], None).outputs
        right = 1 / (1 + np.exp(logits[:, 0] - logits[:, 1]))
        return (random.random(BATCH, np.float32) < right).astype(np.int64)

    return _numpy_cartpole(act, 1000)


def envpool_connect4(hero: nn.Module, opponents: Sequence[nn.Module], threads: int) -> Workload:
    import envpool

    envs = envpool.make("ConnectFour-v1", env_type="gymnasium", num_envs=BATCH)
    actors = [hero, *opponents]
    slots = np.arange(BATCH)

    @torch.inference_mode()
    def work() -> float:
        torch.set_num_threads(threads)
        observations, info = envs.reset()
        moves = 0
        ended = np.zeros(BATCH, bool)
        for _ in range(50):
            ids = info["env_id"]
            player = info["current_player"]
            boards = torch.from_numpy(observations.reshape(BATCH, 2, 84)[slots, player]).float()
            mover = np.where(player == ids % 2, 0, 1 + ids // 2 % len(opponents))
            logits = torch.empty(BATCH, 7)
            for index, actor in enumerate(actors):
                rows = torch.from_numpy(np.flatnonzero(mover == index))
                logits[rows] = actor(boards[rows])
            logits.masked_fill_(~torch.from_numpy(info["legal_action_mask"]), -1e9)
            actions = torch.multinomial(logits.softmax(1), 1)[:, 0].int().numpy()
            moves += BATCH - int(ended.sum())  # The step after an episode ends only resets it.
            observations, _, ended, _, info = envs.step(actions, ids)
        return moves

    return work
