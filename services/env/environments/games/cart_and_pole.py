"""The physics of the cart and pole of Barto, Sutton and Anderson (1983).

The built-in `cartpole` compiles it for one episode, and batched `CartPole-v1` runs it on arrays.
The order of its operations is Gymnasium's, because any other order changes the last bit.
"""

from typing import Any, NamedTuple


class Constants(NamedTuple):
    gravity: float
    pole_mass: float
    total_mass: float
    half_length: float
    pole_moment: float


def accelerations(
    constants: Constants, force: Any, sine: Any, cosine: Any, angular_velocity: Any
) -> tuple[Any, Any]:
    """The cart's acceleration and the pole's angular one, from the sine and cosine of its angle."""
    gravity, pole_mass, total_mass, half_length, pole_moment = constants
    push = (force + pole_moment * (angular_velocity * angular_velocity) * sine) / total_mass
    inertia = half_length * (4.0 / 3.0 - pole_mass * (cosine * cosine) / total_mass)
    angular_acceleration = (gravity * sine - cosine * push) / inertia
    return push - pole_moment * angular_acceleration * cosine / total_mass, angular_acceleration
