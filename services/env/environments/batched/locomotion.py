"""The MuJoCo tasks in which a robot runs forward, or stands up."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.batched.mujoco_task import (
    Columns,
    HealthyRanges,
    MujocoTask,
    Score,
    flat,
    length,
    sum_of_squares,
)
from scrimmage.services.env.environments.batched.simulations import Floats
from scrimmage.services.env.environments.batched.task import Rows

_X = ("x_position",)
_XY = ("x_position", "y_position")
_HEIGHT = ("z_distance_from_origin",)
_DISTANCE = ("distance_from_origin",)
_TENDONS = ("tendon_length", "tendon_velocity")
_XY_MOTION = (*_DISTANCE, "x_velocity", "y_velocity")
_REWARDS = ("reward_forward", "reward_ctrl")
_RESET_KEYS = {*_XY, *_HEIGHT, *_DISTANCE, *_TENDONS}
_SYNONYMS = {
    "forward_reward": "reward_forward",
    "reward_alive": "reward_survive",
    "reward_fwd": "reward_forward",
    "reward_linvel": "reward_forward",
    "reward_quadctrl": "reward_ctrl",
    "reward_impact": "reward_contact",
    "reward_run": "reward_forward",
}
"""The names that some tasks' `info` gives to the usual terms."""


class Robot(MujocoTask):
    """Its reward is for speed along x and for staying healthy, less the costs of its effort."""

    dimensions = 1
    """How many of the first positions say where it is on the ground: x, or x and y."""
    v4_keys: tuple[str, ...]
    v5_keys: tuple[str, ...]
    """The keys of the `info`."""

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        hides_place = self.parameter("exclude_current_positions_from_observation")
        self.seen = self.physics.state[:, self.dimensions if hides_place else 0 :]
        self.place = self.physics.qpos[:, : self.dimensions]
        self.controls: NDArray[Any] = self.actions
        self.health: HealthyRanges | None = None
        self._place_before = np.zeros((slots, self.dimensions))
        self._seconds = env.dt
        self._x_before = self._place_before[:, 0]
        self._keys = self.v5_keys if self.is_v5 else self.v4_keys
        if self.is_v5:
            self.reset_keys = tuple(key for key in self._keys if key in _RESET_KEYS)

    def locate(self, rows: Rows) -> Floats:
        """The place `[k, dimensions]` whose speed is rewarded."""
        return self.place[rows]

    def contact_cost(self, rows: Rows) -> Floats | None:
        return None

    def before_step(self, rows: Rows) -> None:
        self._place_before[rows] = self.locate(rows)

    def observe(self, rows: Rows) -> Floats:
        return self.seen[rows]

    def score(self, rows: Rows) -> Score:
        speed = (self.locate(rows)[:, 0] - self._x_before[rows]) / self._seconds
        gain = self.parameter("forward_reward_weight") * speed
        cost = self.parameter("ctrl_cost_weight") * sum_of_squares(self.controls[rows])
        terms = {"reward_forward": gain, "ctrl_cost": cost}
        terminated = None
        if self.health:
            is_paid = self.health.hold(rows)
            if self.parameter("terminate_when_unhealthy"):
                terminated = ~is_paid
                if not self.is_v5:  # v4 also pays for the step in which the robot falls.
                    is_paid = is_paid | terminated
            terms["reward_survive"] = is_paid * self.parameter("healthy_reward")
            gain = gain + terms["reward_survive"]
        contact_cost = self.contact_cost(rows)
        if contact_cost is not None:
            terms["contact_cost"] = contact_cost
            cost = cost + contact_cost
        return Score(gain - cost, terminated, terms)

    def infos(self, rows: Rows) -> Columns:
        known = self.measure(rows)
        return {key: known[_SYNONYMS.get(key, key)] for key in self._keys}

    def measure(self, rows: Rows) -> Columns:
        """All that the `info` may hold."""
        known = self.score(rows).terms
        qpos = self.physics.qpos[rows]
        located = self.locate(rows)
        place = qpos[:, : self.dimensions] if self.is_v5 else located
        velocity = (located - self._place_before[rows]) / self._seconds
        known.update(zip(_XY, place.T, strict=False))
        known.update(zip(("x_velocity", "y_velocity"), velocity.T, strict=False))
        known["distance_from_origin"] = length(place)
        z = self.dimensions
        known["z_distance_from_origin"] = qpos[:, z] - self.env.init_qpos[z]
        known["reward_ctrl"] = -known["ctrl_cost"]
        if "contact_cost" in known:
            known["reward_contact"] = -known["contact_cost"]
        return known


class HalfCheetah(Robot):
    normal_velocities = True
    v4_keys = (*_X, "x_velocity", "reward_run", "reward_ctrl")
    v5_keys = (*_X, "x_velocity", *_REWARDS)


class Swimmer(Robot):
    dimensions = 2
    v4_keys = ("reward_fwd", "reward_ctrl", *_XY, *_XY_MOTION, "forward_reward")
    v5_keys = (*_XY, *_XY_MOTION, *_REWARDS)


class Walker2d(Robot):
    v4_keys = (*_X, "x_velocity")
    v5_keys = (*_X, *_HEIGHT, "x_velocity", *_REWARDS, "reward_survive")

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self.health: HealthyRanges = HealthyRanges(self.physics.state)
        self.health.narrow(1, self.parameter("healthy_z_range"))
        self.health.narrow(2, self.parameter("healthy_angle_range"))
        self._highest = np.full(self.seen.shape[1], np.inf)
        self._highest[-env.model.nv :] = 10
        self._lowest = -self._highest

    def observe(self, rows: Rows) -> Floats:
        """Velocities are clipped."""
        return np.minimum(np.maximum(self.seen[rows], self._lowest), self._highest)


class Hopper(Walker2d):
    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self.health.narrow(slice(2, None), self.parameter("healthy_state_range"))


class Ant(Robot):
    dimensions = 2
    normal_velocities = True
    v4_constants = {"forward_reward_weight": 1, "main_body": "torso"}  # noqa: RUF012
    v4_keys = (*_REWARDS, "reward_survive", *_XY, *_XY_MOTION, "forward_reward")
    v5_keys = (*_XY, *_XY_MOTION, *_REWARDS, "reward_contact", "reward_survive")

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self.place = self.body_position(self.parameter("main_body"))[:, :2]
        self.health = HealthyRanges(self.physics.state)
        self.health.narrow(2, self.parameter("healthy_z_range"), closed=True)
        self._forces = flat(self.physics.derived("cfrc_ext")) if self.needs_contacts() else None

    def needs_contacts(self) -> bool:
        return self.is_v5 or self.parameter("use_contact_forces")

    def contact_cost(self, rows: Rows) -> Floats | None:
        if self._forces is None:
            return None
        forces = self._forces[rows].clip(*self.parameter("contact_force_range"))
        return self.parameter("contact_cost_weight") * sum_of_squares(forces)

    def observe(self, rows: Rows) -> Floats:
        hides_forces = self.is_v5 and not self.parameter("include_cfrc_ext_in_observation")
        if self._forces is None or hides_forces:
            return self.seen[rows]
        forces = self._forces[rows, 6 if self.is_v5 else 0 :]  # v5 leaves out the world's body.
        return np.hstack([self.seen[rows], forces.clip(*self.parameter("contact_force_range"))])

    def measure(self, rows: Rows) -> Columns:
        known = super().measure(rows)
        if not self.is_v5 and self._forces is not None:  # v4 reports one cost under this name.
            known["reward_ctrl"] = known["reward_contact"]
        return known


class _HumanoidBody(Robot):
    """The observations and measurements that Humanoid and HumanoidStandup share."""

    dimensions = 2

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self.controls = self.physics.ctrl
        self.forces = flat(self.physics.derived("cfrc_ext"))
        self._tendons = [self.physics.derived(name) for name in ("ten_length", "ten_velocity")]
        self._observed = [self.seen]
        # v5 leaves out the numbers that are always zero: those of the world and of the root joint.
        for name, zeros in {"cinert": 10, "cvel": 6, "qfrc_actuator": 6, "cfrc_ext": 6}.items():
            if not self.is_v5:
                self._observed.append(flat(self.physics.derived(name)))
            elif self.parameter(f"include_{name}_in_observation"):
                self._observed.append(flat(self.physics.derived(name))[:, zeros:])

    def needs_contacts(self) -> bool:
        return True

    def observe(self, rows: Rows) -> Floats:
        return np.concatenate([part[rows] for part in self._observed], axis=1)

    def measure(self, rows: Rows) -> Columns:
        tendons = (field[rows] for field in self._tendons)
        return super().measure(rows) | dict(zip(_TENDONS, tendons, strict=True))


class Humanoid(_HumanoidBody):
    v4_keys = (
        "reward_linvel", "reward_quadctrl", "reward_alive", *_XY, *_XY_MOTION, "forward_reward",
    )  # fmt: skip
    v5_keys = (*_XY, *_TENDONS, *_XY_MOTION, "reward_survive", *_REWARDS, "reward_contact")

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        self.health = HealthyRanges(self.physics.qpos[:, 2:3])
        self.health.narrow(0, self.parameter("healthy_z_range"))
        self._centers = self.physics.derived("xipos")
        self._masses = env.model.body_mass
        self._total_mass = self._masses.sum()

    def locate(self, rows: Rows) -> Floats:
        """The centre of mass."""
        moments = np.einsum("b,kbj->kj", self._masses, self._centers[rows])
        return moments[:, :2] / self._total_mass

    def contact_cost(self, rows: Rows) -> Floats | None:
        if not self.is_v5:
            return None
        cost = self.parameter("contact_cost_weight") * sum_of_squares(self.forces[rows])
        return cost.clip(*self.parameter("contact_cost_range"))


class HumanoidStandup(_HumanoidBody):
    v4_constants = {  # noqa: RUF012
        "ctrl_cost_weight": 0.1,
        "exclude_current_positions_from_observation": True,
        "impact_cost_range": (-np.inf, 10),
        "impact_cost_weight": 0.5e-6,
        "reset_noise_scale": 0.01,
    }
    v4_keys = ("reward_linup", "reward_quadctrl", "reward_impact")
    v5_keys = (*_XY, *_HEIGHT, *_TENDONS, *v4_keys)

    def score(self, rows: Rows) -> Score:
        """Gymnasium takes an `uph_cost_weight`, and does not apply it."""
        gain = self.physics.qpos[rows, 2] / self.env.model.opt.timestep
        effort = self.parameter("ctrl_cost_weight") * sum_of_squares(self.controls[rows])
        impact = self.parameter("impact_cost_weight") * sum_of_squares(self.forces[rows])
        impact = impact.clip(*self.parameter("impact_cost_range"))
        terms = {"reward_linup": gain, "ctrl_cost": effort, "contact_cost": impact}
        return Score(gain - effort - impact + 1, None, terms)
