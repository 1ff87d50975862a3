"""Gymnasium's five classic-control tasks, on arrays.

Each follows the equations in Gymnasium's documentation. To give Gymnasium's bits, each also keeps
the order of its operations, and the precision in which it makes them.
"""

from abc import abstractmethod
from itertools import repeat
from typing import Any, ClassVar

import numpy as np
from numpy import pi
from numpy.typing import NDArray

from scrimmage.services.env.environments.batched.starts import uniform_starts
from scrimmage.services.env.environments.batched.task import Rows, Step, Task, Unsupported
from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.environments.games import cart_and_pole

Array = NDArray[Any]


class ClassicControl(Task):
    """A task whose state is a few numbers, which start uniformly between two bounds.

    In its methods, a state is `[variables, k]` and observations are `[width, k]`.
    """

    max_slots = 4096
    start_bounds: ClassVar[tuple[tuple[float, float], ...]]
    """The lowest and the highest start of each variable, in the order in which they are drawn."""
    start_dtype: ClassVar[type] = np.float64

    def __init__(self, env: Any, slots: int) -> None:
        self.env = env
        self._low, self._high = np.array(self.start_bounds).T
        self._state = np.zeros((len(self.start_bounds), slots))

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> Array:
        state: Array = uniform_starts(seeds, self._low, self._high).T.astype(self.start_dtype)
        self._state[:, slots] = state
        return self.observations(state).T

    def step(self, rows: Rows, actions: Array) -> Step:
        before = self._state[:, rows] if isinstance(rows, slice) else self._state.take(rows, axis=1)
        state, rewards, terminated = self.advance(before, actions[:, 0])
        self._state[:, rows] = state
        return self.observations(state).T, rewards, terminated

    @abstractmethod
    def advance(self, state: Array, action: Array) -> Step:
        """Like `step`, but it returns the next state in place of the observations."""

    def observations(self, state: Array) -> Array:
        return state


class CartPole(ClassicControl):
    start_bounds = ((-0.05, 0.05),) * 4

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        if env.kinematics_integrator != "euler":
            raise Unsupported("its integrator is not Euler's")
        self._constants = cart_and_pole.Constants(
            env.gravity, env.masspole, env.total_mass, env.length, env.polemass_length
        )
        self._forces = np.array([-env.force_mag, env.force_mag])
        self._penalises_falling = getattr(env, "_sutton_barto_reward", False)

    def advance(self, state: Array, action: Array) -> Step:
        env = self.env
        angle = state[2]
        angular_velocity = state[3]
        acceleration, angular_acceleration = cart_and_pole.accelerations(
            self._constants, self._forces[action], np.sin(angle), np.cos(angle), angular_velocity
        )
        rates = np.array([state[1], acceleration, angular_velocity, angular_acceleration])
        state = state + env.tau * rates
        ended = (abs(state[0]) > env.x_threshold) | (abs(state[2]) > env.theta_threshold_radians)
        return state, np.where(ended, -1.0, 0.0) if self._penalises_falling else 1.0, ended


class Acrobot(ClassicControl):
    """The two-link pendulum of Sutton (1996), whose names for the terms are kept."""

    start_bounds = ((-0.1, 0.1),) * 4
    start_dtype = np.float32
    GRAVITY = 9.8

    def __init__(self, env: Any, slots: int) -> None:
        super().__init__(env, slots)
        if env.torque_noise_max > 0 or env.book_or_nips != "book":
            raise Unsupported("its torque is noisy, or its equations are not the book's")
        self._torques = np.array(env.AVAIL_TORQUE)
        self._max_speeds = np.array([[env.MAX_VEL_1], [env.MAX_VEL_2]])

    def advance(self, state: Array, action: Array) -> Step:
        torque = self._torques[action]
        seconds = self.env.dt
        # One step of the fourth-order Runge-Kutta method.
        first = self._rates(state, torque)
        second = self._rates(state + seconds / 2 * first, torque)
        third = self._rates(state + seconds / 2 * second, torque)
        fourth = self._rates(state + seconds * third, torque)
        state = state + seconds / 6 * (first + 2 * second + 2 * third + fourth)
        angles = state[:2]
        while (outside := abs(angles) > pi).any():
            angles[outside] -= np.copysign(2 * pi, angles[outside])
        state[2:] = _clipped(state[2:], -self._max_speeds, self._max_speeds)
        ended = -np.cos(state[0]) - np.cos(state[0] + state[1]) > 1.0
        return state, ended - 1.0, ended

    def observations(self, state: Array) -> Array:
        seen = np.empty((6, state.shape[1]), state.dtype)
        seen[0:4:2] = np.cos(state[:2])
        seen[1:4:2] = np.sin(state[:2])
        seen[4:] = state[2:]
        return seen

    def _rates(self, state: Array, torque: Array) -> Array:
        env = self.env
        m1 = env.LINK_MASS_1
        m2 = env.LINK_MASS_2
        l1 = env.LINK_LENGTH_1
        lc1 = env.LINK_COM_POS_1
        lc2 = env.LINK_COM_POS_2
        inertia = env.LINK_MOI
        angle1, angle2, speed1, speed2 = state
        cosine = np.cos(angle2)
        sine = np.sin(angle2)
        d1 = m1 * lc1**2 + m2 * (l1**2 + lc2**2 + 2 * l1 * lc2 * cosine) + inertia + inertia
        d2 = m2 * (lc2**2 + l1 * lc2 * cosine) + inertia
        phi2 = m2 * lc2 * self.GRAVITY * np.cos(angle1 + angle2 - pi / 2)
        centrifugal1, centrifugal2 = m2 * l1 * lc2 * _squared(state[2:]) * sine
        coriolis = 2 * m2 * l1 * lc2 * speed2 * speed1 * sine
        weight = (m1 * lc1 + m2 * l1) * self.GRAVITY * np.cos(angle1 - pi / 2)
        phi1 = -centrifugal2 - coriolis + weight + phi2
        moment = torque + d2 / d1 * phi1 - centrifugal1 - phi2
        acceleration2 = moment / (m2 * lc2**2 + inertia - _squared(d2) / d1)
        return np.array([speed1, speed2, -(d2 * acceleration2 + phi1) / d1, acceleration2])


class Pendulum(ClassicControl):
    start_bounds = ((-pi, pi), (-1.0, 1.0))

    def advance(self, state: Array, action: Array) -> Step:
        env = self.env
        angle, speed = state
        torque = _clipped(action, -env.max_torque, env.max_torque)
        from_upright = (angle + pi) % (2 * pi) - pi
        # No array operation squares a float32 as numpy squares a single one, on every processor.
        effort = np.fromiter(map(pow, torque, repeat(np.float32(2))), np.float32, len(torque))
        cost = _squared(from_upright) + 0.1 * _squared(speed) + 0.001 * effort
        acceleration = 3 * env.g / (2 * env.l) * np.sin(angle) + 3.0 / (env.m * env.l**2) * torque
        speed = _clipped(speed + acceleration * env.dt, -env.max_speed, env.max_speed)
        return np.array([angle + speed * env.dt, speed]), -cost, None

    def observations(self, state: Array) -> Array:
        return np.array([np.cos(state[0]), np.sin(state[0]), state[1]])


class MountainCar(ClassicControl):
    start_bounds: ClassVar[tuple[tuple[float, float], ...]] = ((-0.6, -0.4), (0.0, 0.0))

    def advance(self, state: Array, action: Array) -> Step:
        push = (action - 1) * self.env.force - self.env.gravity * np.cos(3 * state[0])
        state, ended = self.moved(state, push)
        return state, -1.0, ended

    def moved(self, state: Array, push: Array) -> tuple[Array, NDArray[np.bool_]]:
        """The state after `push` is added to the velocity, and whether the goal is reached."""
        env = self.env
        velocity = _clipped(state[1] + push, -env.max_speed, env.max_speed)
        position = _clipped(state[0] + velocity, env.min_position, env.max_position)
        velocity[(position == env.min_position) & (velocity < 0)] = 0
        ended = (position >= env.goal_position) & (velocity >= env.goal_velocity)
        return np.array([position, velocity]), ended


class ContinuousMountainCar(MountainCar):
    """Gymnasium makes an episode's first step in float64, and all later ones in float32.

    So a third variable is 1 until that step has been made.
    """

    start_bounds = (*MountainCar.start_bounds, (1.0, 1.0))
    GRAVITY = 0.0025

    def advance(self, state: Array, action: Array) -> Step:
        after = np.zeros(state.shape, np.float32)
        rounded = state.astype(np.float32)
        after[:2], ended = self.moved(rounded, self._push(rounded, action).astype(np.float32))
        starting = np.flatnonzero(state[2])
        if len(starting):
            starts = state[:, starting]
            push = self._push(starts, action[starting])
            after[:2, starting], ended[starting] = self.moved(starts, push)
        return after, 100.0 * ended - np.square(action, dtype=np.float64) * 0.1, ended

    def observations(self, state: Array) -> Array:
        return state[:2]

    def _push(self, state: Array, action: Array) -> Array:
        """An action within its bounds is applied in float32, and a bound in float64."""
        env = self.env
        slope = self.GRAVITY * np.cos(3 * state[0], dtype=np.float64)
        force = _clipped(action.astype(np.float64), env.min_action, env.max_action)
        in_float32 = action * env.power - slope.astype(np.float32)
        return np.where(force == action, in_float32, force * env.power - slope)


def _squared(values: Array) -> Array:
    """numpy squares a single float64 with `pow`, and an array by a product, which can differ."""
    return np.float_power(values, 2)


def _clipped(values: Array, low: Any, high: Any) -> Array:
    """`np.clip`, without the checks that take most of its time on a small array."""
    return np.minimum(np.maximum(values, low), high)


TASKS: dict[str, type[Task]] = {
    "gymnasium.envs.classic_control.acrobot:AcrobotEnv": Acrobot,
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": CartPole,
    "gymnasium.envs.classic_control.continuous_mountain_car:Continuous_MountainCarEnv": (
        ContinuousMountainCar
    ),
    "gymnasium.envs.classic_control.mountain_car:MountainCarEnv": MountainCar,
    "gymnasium.envs.classic_control.pendulum:PendulumEnv": Pendulum,
}
