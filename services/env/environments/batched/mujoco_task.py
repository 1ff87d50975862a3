"""What the batched versions of Gymnasium's MuJoCo tasks share.

The tasks keep Gymnasium's order of operations and its dtypes, since both decide the last bit.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.batched.simulations import (
    Floats,
    Simulations,
    SimulationsWithContacts,
)
from scrimmage.services.env.environments.batched.task import Rows, Step, Task
from scrimmage.services.env.environments.contract import Indices

Columns = dict[str, NDArray[Any]]


class Score(NamedTuple):
    """What the last step of each of some slots earned."""

    reward: NDArray[Any]
    terminated: NDArray[np.bool_] | None
    terms: Columns
    """The parts of the reward, from which the `info` is made."""


class MujocoTask(Task):
    """One class plays both v4 and v5 of a task."""

    step_cost = "costly"
    normal_velocities = False
    """Whether the first velocities have normal noise, in place of uniform noise."""
    v4_constants: dict[str, Any] = {}  # noqa: RUF012
    """The value in v4 of each parameter that only v5 has."""

    def __init__(self, env: Any, slots: int) -> None:
        self.env = env
        self.is_v5 = type(env).__module__.endswith("_v5")
        kind = SimulationsWithContacts if self.needs_contacts() else Simulations
        self.physics = kind(env.model, env.frame_skip, slots)
        self.actions = np.zeros((slots, env.model.nu), env.action_space.dtype)

    def parameter(self, name: str) -> Any:
        """The value of one of the environment's documented arguments."""
        if not self.is_v5 and name in self.v4_constants:
            return self.v4_constants[name]
        return getattr(self.env, f"_{name}")

    def body_position(self, body: int | str) -> Floats:
        """`[slots, 3]`, which is updated in place."""
        return self.physics.derived("xpos")[:, self.env.model.body(body).id]

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> NDArray[Any]:
        states = [self.first_state(np.random.default_rng(seed)) for seed in seeds.tolist()]
        self.physics.reset(slots, np.array([np.concatenate(state) for state in states]))
        return self.observe(slots)

    def step(self, rows: Rows, actions: NDArray[Any]) -> Step:
        self.before_step(rows)
        self.actions[rows] = actions
        self.physics.step(rows, actions)
        reward, terminated, _ = self.score(rows)
        return self.observe(rows), reward, terminated

    def infos(self, rows: Rows) -> Columns:
        return self.score(rows).terms

    def needs_contacts(self) -> bool:
        return False

    def first_state(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """An episode's first `qpos` and `qvel`."""
        env = self.env
        scale = self.parameter("reset_noise_scale")
        qpos = env.init_qpos + rng.uniform(-scale, scale, len(env.init_qpos))
        if self.normal_velocities:
            return qpos, env.init_qvel + scale * rng.standard_normal(len(env.init_qvel))
        return qpos, env.init_qvel + rng.uniform(-scale, scale, len(env.init_qvel))

    def before_step(self, rows: Rows) -> None:
        """Keep whatever `score` needs to know of the state before a step."""

    @abstractmethod
    def observe(self, rows: Rows) -> Floats: ...

    @abstractmethod
    def score(self, rows: Rows) -> Score:
        """It changes nothing, so that `infos` can call it again."""


class HealthyRanges:
    """An open range for each number in the state. A range is at first all finite numbers."""

    def __init__(self, state: Floats) -> None:
        self._state = state
        self._low = np.full(state.shape[1], -np.inf)
        self._high = np.full(state.shape[1], np.inf)

    def narrow(self, columns: int | slice, bounds: Any, closed: bool = False) -> None:
        low, high = bounds
        if closed:
            low = np.nextafter(float(low), -np.inf)
            high = np.nextafter(float(high), np.inf)
        self._low[columns] = np.maximum(self._low[columns], low)
        self._high[columns] = np.minimum(self._high[columns], high)

    def hold(self, rows: Rows) -> NDArray[np.bool_]:
        state = self._state[rows]
        return np.logical_and.reduce((self._low < state) & (state < self._high), axis=1)


def flat(values: NDArray[Any]) -> NDArray[Any]:
    return values.reshape(len(values), -1)


def sum_of_squares(values: NDArray[Any]) -> NDArray[Any]:
    """Of each row of `[k, n]`."""
    return np.add.reduce(np.square(values), axis=1)


def length(vectors: Floats) -> Floats:
    """Of each row. `np.linalg.norm` takes a dot product for one vector, but not along an axis."""
    return np.sqrt(np.vecdot(vectors, vectors))
