"""The cart and pole of Barto, Sutton and Anderson (1983), with Gymnasium's CartPole-v1 figures."""

import math

import numpy as np

from scrimmage.services.env.environments.contract import UNDECLARED
from scrimmage.services.env.environments.games import cart_and_pole
from scrimmage.services.env.environments.games.game import (
    GameRules,
    Key,
    Row,
    State,
    equal_sides,
    finish,
    state_dtype,
)
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.rng import uniform
from scrimmage.shared.runtime.jit import jitable

POLE_MASS = 0.1
HALF_LENGTH = 0.5
CONSTANTS = cart_and_pole.Constants(
    gravity=9.8,
    pole_mass=POLE_MASS,
    total_mass=1.0 + POLE_MASS,
    half_length=HALF_LENGTH,
    pole_moment=POLE_MASS * HALF_LENGTH,
)
FORCE = 10.0
SECONDS = 0.02
MAX_POSITION = 2.4
MAX_ANGLE = 12 * 2 * math.pi / 360
MAX_STEPS = 500

VARIABLES = ("position", "velocity", "angle", "angular_velocity")
POLE_FELL = 1
OFF_TRACK = 2

_SERIES = tuple(
    ((-1) ** k / math.factorial(2 * k + 1), (-1) ** k / math.factorial(2 * k))
    for k in range(5, 0, -1)
)
_LIMITS = np.array([2 * MAX_POSITION, np.inf, 2 * MAX_ANGLE, np.inf])
SPEC = EnvSpec(
    id="cartpole",
    version="1",
    description="Balance a pole on a cart: CartPole-v1, compiled.",
    sides=equal_sides(["agent"], Space.box(-_LIMITS, _LIMITS, (4,)), Space.discrete(2)),
    max_steps=MAX_STEPS,
    return_bounds=(0, MAX_STEPS),
    bots=("scripted",),
    action_names=("push_left", "push_right"),
)

accelerations = jitable(cart_and_pole.accelerations)


@jitable
def reset(state: State, key: Key) -> None:
    state.position = 0.1 * uniform(key, 0) - 0.05
    state.velocity = 0.1 * uniform(key, 1) - 0.05
    state.angle = 0.1 * uniform(key, 2) - 0.05
    state.angular_velocity = 0.1 * uniform(key, 3) - 0.05


@jitable
def sine_and_cosine(angle: float) -> tuple[float, float]:
    """Taylor series: up to MAX_ANGLE as exact as libm, faster, and alike on every machine."""
    square = angle * angle
    sine = 0.0
    cosine = 0.0
    for odd, even in _SERIES:
        sine = (sine + odd) * square
        cosine = (cosine + even) * square
    return angle + angle * sine, 1.0 + cosine


@jitable
def step(state: State, action: int) -> None:
    sine, cosine = sine_and_cosine(state.angle)
    force = FORCE * (2 * action - 1)
    acceleration, angular_acceleration = accelerations(
        CONSTANTS, force, sine, cosine, state.angular_velocity
    )

    state.position += SECONDS * state.velocity
    state.velocity += SECONDS * acceleration
    state.angle += SECONDS * state.angular_velocity
    state.angular_velocity += SECONDS * angular_acceleration
    state.turn += 1
    state.reward[0] = 1.0
    if abs(state.angle) > MAX_ANGLE:
        finish(state, UNDECLARED, POLE_FELL)
    elif abs(state.position) > MAX_POSITION:
        finish(state, UNDECLARED, OFF_TRACK)


@jitable
def observe(state: State, seat: int, row: Row) -> None:
    row[0] = state.position
    row[1] = state.velocity
    row[2] = state.angle
    row[3] = state.angular_velocity


@jitable
def scripted(state: State, seat: int, key: Key, action: Row) -> None:
    """Push the way the pole is falling, and lean it towards the middle of the track."""
    drift = 0.05 * state.position + 0.15 * state.velocity
    action[0] = state.angle + 0.3 * state.angular_velocity + drift > 0


GAME = GameRules(
    state=state_dtype(*((name, "f8") for name in VARIABLES), seats=1),
    describe=lambda: SPEC,
    reasons=("pole_fell", "off_track"),
    reset=reset,
    step=step,
    observe=observe,
    scripted=scripted,
)
