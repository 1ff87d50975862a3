"""The list of batched MuJoCo tasks, and those that balance a pole or move an arm."""

from typing import Any

import numpy as np

from scrimmage.services.env.environments.batched import locomotion
from scrimmage.services.env.environments.batched.mujoco_task import (
    HealthyRanges,
    MujocoTask,
    Score,
    length,
    sum_of_squares,
)
from scrimmage.services.env.environments.batched.simulations import Floats
from scrimmage.services.env.environments.batched.task import Rows


class InvertedPendulum(MujocoTask):
    v4_constants = {"reset_noise_scale": 0.01}  # noqa: RUF012

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self._health = HealthyRanges(self.physics.state)
        self._health.narrow(1, (-0.2, 0.2), closed=True)

    def observe(self, rows: Rows) -> Floats:
        return self.physics.state[rows]

    def score(self, rows: Rows) -> Score:
        upright = self._health.hold(rows)
        if not self.is_v5:
            return Score(np.ones(len(upright)), ~upright, {})
        reward = upright.astype(np.int64)
        return Score(reward, ~upright, {"reward_survive": reward})


class InvertedDoublePendulum(MujocoTask):
    normal_velocities = True
    v4_constants = {"healthy_reward": 10, "reset_noise_scale": 0.1}  # noqa: RUF012

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self._tip = self.physics.derived("site_xpos")[:, 0]
        self._constraints = self.physics.derived("qfrc_constraint")[:, : 1 if self.is_v5 else None]

    def observe(self, rows: Rows) -> Floats:
        qpos = self.physics.qpos[rows]
        angles = qpos[:, 1:]
        clipped = np.concatenate([self.physics.qvel[rows], self._constraints[rows]], axis=1)
        parts = [qpos[:, :1], np.sin(angles), np.cos(angles), clipped.clip(-10, 10)]
        return np.concatenate(parts, axis=1)

    def score(self, rows: Rows) -> Score:
        # Gymnasium squares scalars, which numpy does with `pow`, where `**` on arrays multiplies.
        x, _, height = self._tip[rows].T
        spins = np.float_power(self.physics.qvel[rows], 2)
        distance = 0.01 * np.float_power(x, 2) + np.float_power(height - 2, 2)
        speed = 1e-3 * spins[:, 1] + 5e-3 * spins[:, 2]
        fell = height <= 1
        if not self.is_v5:
            return Score(self.parameter("healthy_reward") - distance - speed, fell, {})
        bonus = self.parameter("healthy_reward") * ~fell
        terms = {"reward_survive": bonus, "distance_penalty": -distance, "velocity_penalty": -speed}
        return Score(bonus - distance - speed, fell, terms)


class Reacher(MujocoTask):
    v4_constants = {"reward_control_weight": 1, "reward_dist_weight": 1}  # noqa: RUF012

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self._fingertip = self.body_position("fingertip")
        self._target = self.body_position("target")
        self._gap_before = np.zeros((slots, 3))

    def first_state(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        env = self.env
        qpos = env.init_qpos + rng.uniform(-0.1, 0.1, len(env.init_qpos))
        qpos[-2:] = rng.uniform(-0.2, 0.2, 2)
        while np.linalg.norm(qpos[-2:]) >= 0.2:
            qpos[-2:] = rng.uniform(-0.2, 0.2, 2)
        qvel = env.init_qvel + rng.uniform(-0.005, 0.005, len(env.init_qvel))
        qvel[-2:] = 0
        return qpos, qvel

    def before_step(self, rows: Rows) -> None:
        if not self.is_v5:
            self._gap_before[rows] = self._gap(rows)

    def observe(self, rows: Rows) -> Floats:
        qpos = self.physics.qpos[rows]
        angles = qpos[:, :2]
        gap = self._gap(rows)[:, : 2 if self.is_v5 else 3]
        parts = [np.cos(angles), np.sin(angles), qpos[:, 2:], self.physics.qvel[rows, :2], gap]
        return np.concatenate(parts, axis=1)

    def score(self, rows: Rows) -> Score:
        gap = self._gap(rows) if self.is_v5 else self._gap_before[rows]
        distance = -length(gap) * self.parameter("reward_dist_weight")
        effort = -sum_of_squares(self.actions[rows]) * self.parameter("reward_control_weight")
        return Score(distance + effort, None, {"reward_dist": distance, "reward_ctrl": effort})

    def _gap(self, rows: Rows) -> Floats:
        return self._fingertip[rows] - self._target[rows]


class Pusher(MujocoTask):
    """Only v5: Gymnasium's v4 refuses every MuJoCo that has batches."""

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self._places = [self.body_position(name) for name in ("tips_arm", "object", "goal")]

    def first_state(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        env = self.env
        qpos = env.init_qpos.copy()
        qpos[-4:] = 0  # The object and then the goal, which stays here.
        while np.linalg.norm(qpos[-4:-2]) <= 0.17:
            qpos[-4:-2] = [rng.uniform(-0.3, 0), rng.uniform(-0.2, 0.2)]
        qvel = env.init_qvel + rng.uniform(-0.005, 0.005, len(env.init_qvel))
        qvel[-4:] = 0
        return qpos, qvel

    def observe(self, rows: Rows) -> Floats:
        arm = [self.physics.qpos[rows, :7], self.physics.qvel[rows, :7]]
        return np.concatenate(arm + [place[rows] for place in self._places], axis=1)

    def score(self, rows: Rows) -> Score:
        fingertip, pushed, goal = (place[rows] for place in self._places)
        distance = -length(pushed - goal) * self.parameter("reward_dist_weight")
        effort = -sum_of_squares(self.actions[rows]) * self.parameter("reward_control_weight")
        reach = -length(pushed - fingertip) * self.parameter("reward_near_weight")
        terms = {"reward_dist": distance, "reward_ctrl": effort, "reward_near": reach}
        return Score(distance + effort + reach, None, terms)


_BY_MODULE: dict[str, type[MujocoTask]] = {
    "ant": locomotion.Ant,
    "half_cheetah": locomotion.HalfCheetah,
    "hopper": locomotion.Hopper,
    "humanoid": locomotion.Humanoid,
    "humanoidstandup": locomotion.HumanoidStandup,
    "inverted_double_pendulum": InvertedDoublePendulum,
    "inverted_pendulum": InvertedPendulum,
    "pusher": Pusher,
    "reacher": Reacher,
    "swimmer": locomotion.Swimmer,
    "walker2d": locomotion.Walker2d,
}
TASKS = {
    f"gymnasium.envs.mujoco.{module}_{version}:{task.__name__}Env": task
    for module, task in _BY_MODULE.items()
    for version in (["v5"] if task is Pusher else ["v4", "v5"])
}
