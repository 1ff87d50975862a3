"""MaskablePPO collecting Connect Four rollouts: on our VecEnv, and on PettingZoo in a DummyVecEnv.

Both sides have the same learner, the same frozen opponent and the same number of environments.
"""

from typing import Any

import gymnasium
import numpy as np
import pettingzoo
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

import scrimmage
from benchmarks.harness import Workload, rates, report

ENVS = 64
STEPS = 32


class AgainstFrozen(gymnasium.Env):
    """The usual wrapper: the opponent replies inside `step`, and the learner alternates sides."""

    def __init__(self, opponent: MaskablePPO) -> None:
        self.game = pettingzoo.make("aec", "classic/connect_four-v3")
        self.opponent = opponent
        self.observation_space = opponent.observation_space
        self.action_space = opponent.action_space
        self.agent = "player_1"

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self.game.reset(seed=seed)
        self.agent = "player_0" if self.agent == "player_1" else "player_1"
        return self._reply(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.game.step(action)
        board = self._reply()
        return board, self.game.rewards[self.agent], self.game.terminations[self.agent], False, {}

    def action_masks(self) -> np.ndarray:
        return self.seen["action_mask"]

    def _reply(self) -> np.ndarray:
        game = self.game
        if game.agent_selection != self.agent and not game.terminations[self.agent]:
            seen = game.observe(game.agent_selection)
            action, _ = self.opponent.predict(seen["observation"], action_masks=seen["action_mask"])
            game.step(int(action))
        self.seen = game.observe(self.agent)
        return self.seen["observation"]


def learner(envs: VecEnv) -> MaskablePPO:
    arguments = {"n_steps": STEPS, "policy_kwargs": {"net_arch": [128, 128]}, "device": "cpu"}
    return MaskablePPO("MlpPolicy", envs, seed=0, **arguments)


def collecting(envs: VecEnv, rollouts: int) -> Workload:
    model = learner(envs)
    _, callback = model._setup_learn(10**9)

    def collect() -> float:
        for _ in range(rollouts):
            model.collect_rollouts(model.env, callback, model.rollout_buffer, STEPS)
        return rollouts * STEPS * ENVS

    collect()
    return collect


def rollouts(client: scrimmage.Client) -> None:
    torch.set_num_threads(1)
    frozen = learner(client.make_sb3("connect4", num_envs=2))
    frozen.policy.set_training_mode(False)
    ours = client.make_sb3("connect4", num_envs=ENVS, opponent=frozen, side="alternate")
    theirs = DummyVecEnv([lambda: AgainstFrozen(frozen)] * ENVS)
    workloads = {"Scrimmage": collecting(ours, 5), "PettingZoo, DummyVecEnv": collecting(theirs, 1)}
    report(f"MaskablePPO rollouts, {ENVS} environments", "steps/s", rates(workloads), "Scrimmage")
