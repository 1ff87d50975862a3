"""Gymnasium's registry, and the known packages that add to it when they are imported."""

import re
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

import gymnasium
from gymnasium.envs import registration

from scrimmage.services.env.environments.adapters.batch import missing_dependency
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvEntry
from scrimmage.shared.runtime.sources import version_of

_MUJOCO_PY = "_raise_mujoco_py_error"
"""The entry point of the ids that Gymnasium has given up, on which RL Zoo's checkpoints trained."""
# Where Gymnasium's own environments come from, the module that they need, and what provides it.
_REQUIREMENTS = (
    ("gymnasium.envs.box2d", "Box2D", "scrimmage[box2d]"),
    ("gymnasium.envs.mujoco", "mujoco", "scrimmage[mujoco]"),
    ("gymnasium.envs.phys2d", "jax", "gymnasium[jax]"),
    ("gymnasium.envs.tabular", "jax", "gymnasium[jax]"),
    (_MUJOCO_PY, "gymnasium_robotics", "gymnasium-robotics"),
)
_ROADS = (
    "exit|highway|intersection|lane-keeping|merge|parking|racetrack|random-road|roundabout|two-way"
    "|u-turn"
)
# For each module: a pattern of its ids, what provides it, and its name.
_PACKAGES = {
    "ale_py": (r"ALE/\w+-v5|\w+NoFrameskip-v[04]", "scrimmage[atari]", "Atari"),
    "minigrid": (r"(MiniGrid|BabyAI)-.+", "minigrid", "MiniGrid"),
    "highway_env": (rf"({_ROADS})(-.+)?-v\d+", "highway-env", "highway-env"),
}

_LEAST_REWARDS = {
    "classic_control.acrobot": -1, "classic_control.cartpole": 0,
    "classic_control.mountain_car": -1, "toy_text.blackjack": -1, "toy_text.cliffwalking": -100,
    "toy_text.frozen_lake": 0, "toy_text.taxi": -10,
}  # fmt: skip
"""The least reward of a step, by the module in `gymnasium.envs`."""
_REWARD_NEUTRAL_ARGUMENTS = {
    "max_episode_steps", "desc", "map_name", "is_slippery", "success_rate", "is_rainy", "natural",
    "sab", "fickle_passenger", "goal_velocity",
}  # fmt: skip


def entries() -> list[EnvEntry]:
    for module in _PACKAGES:
        _register(module)
    return [
        EnvEntry(id=f"gym:{name}", description=summary(found), missing=_missing(found))
        for name, found in gymnasium.registry.items()
        if "_raise_shimmy_error" not in str(found.entry_point)
    ]


def find(name: str) -> registration.EnvSpec | None:
    """The registered spec of an id. `gymnasium.make` would import the module in `module:Env`."""
    if name not in gymnasium.registry:
        for module, (pattern, requirement, _) in _PACKAGES.items():
            if re.fullmatch(pattern, name):
                if not find_spec(module):
                    raise missing_dependency(f"gym:{name}", requirement)
                import_module(module)
    if name not in gymnasium.registry:
        _register("ale_py")  # Its oldest ids, such as Pong-v4, follow no pattern.
    found = gymnasium.registry.get(name)
    if found and (lacking := _missing(found)):
        error = missing_dependency(f"gym:{name}", lacking)
        if _MUJOCO_PY in str(found.entry_point):
            raise error.reworded(
                f"Gymnasium no longer has MuJoCo's v2 and v3 tasks, so play {found.name}-v4 or "
                f"-v5 instead. Otherwise, {error}"
            )
        raise error
    return found


def version(found: registration.EnvSpec) -> str:
    origin = str(found.entry_point)
    own = f"gymnasium {gymnasium.__version__}"
    if origin.startswith("ale_py"):
        return f"{own}, ale-py {import_module('ale_py').__version__}"
    return own if origin.startswith("gymnasium.") else f"{own}, {version_of(found.entry_point)}"


def simulator(found: registration.EnvSpec) -> str:
    for origin, module, _ in _REQUIREMENTS:
        if origin in str(found.entry_point):
            return f"{module} {import_module(module).__version__}"
    return ""


def least_return(found: registration.EnvSpec, choice: EnvChoice, max_steps: int) -> float | None:
    """A return that no episode falls below, or None if that is not known."""
    module = str(found.entry_point).removeprefix("gymnasium.envs.").partition(":")[0]
    arguments = found.kwargs.keys() | choice.args.keys()
    if module not in _LEAST_REWARDS or choice.wrap or arguments - _REWARD_NEUTRAL_ARGUMENTS:
        return None
    paid_steps = 1 if module == "toy_text.blackjack" else max_steps
    return _LEAST_REWARDS[module] * paid_steps


def summary(found: registration.EnvSpec) -> str:
    origin = str(found.entry_point)
    if family := re.match(r"gymnasium\.envs\.(\w+)", origin):
        return f"Gymnasium: {family[1].replace('_', ' ')}"
    package = _PACKAGES.get(origin.partition(".")[0])
    return f"Gymnasium: {package[2]}" if package else "Gymnasium"


def _register(module: str) -> None:
    with suppress(ImportError):
        import_module(module)


def _missing(found: registration.EnvSpec) -> str | None:
    for origin, module, requirement in _REQUIREMENTS:
        if origin in str(found.entry_point) and not find_spec(module):
            return requirement
    return None
