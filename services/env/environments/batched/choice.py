"""Chooses between an environment's batched version and Gymnasium's own copies.

Gymnasium may change a formula in any release, and numpy may round otherwise on another processor.
So each process compares the two, with the job's arguments, before it plays the batched version.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.batched.environment import BatchedGym, Wrappers
from scrimmage.services.env.environments.batched.task import Task, Unsupported
from scrimmage.services.env.environments.contract import RUNNING, TERMINATED, TRUNCATED
from scrimmage.shared.contracts.environments.specs import EnvSpec

BatchedMaker = Callable[[EnvSpec, int], BatchedGym]
"""Takes the spec and the number of slots."""

_FAMILIES = {
    "gymnasium.envs.classic_control": "classic_control",
    "gymnasium.envs.mujoco": "mujoco_tasks",
}
"""For each of Gymnasium's packages, the module here whose `TASKS` are its batched versions."""
_CHECKED_STEPS = (24, 2)
"""The most steps of each checked episode. In the first, robots touch the ground and most fall."""
_BATCHED = "The environment ran batched, after a check against Gymnasium's own steps."
_ONE_BY_ONE = "The environment ran one copy at a time, which is slower, because {}."


def choose(
    spec: EnvSpec, env: gymnasium.Env[Any, Any], by_id: bool
) -> tuple[EnvSpec, BatchedMaker | None]:
    """The spec with its `stepping` filled in, and a maker if the batched version is to play.

    `env` is a wrapped sample, which this plays. Only an environment that was made `by_id` is
    batched, since a user's code may change each copy in ways that one sample does not show.
    """
    inner = env.unwrapped
    kind = _batched_version(type(inner))
    if kind is None:
        return spec, None
    try:
        if not by_id:
            raise Unsupported("your own code makes it, and only a Gymnasium id is batched")
        if inner.render_mode:
            raise Unsupported("it is registered with a render mode")
        wrappers = Wrappers.around(env)

        def make(spec: EnvSpec, slots: int) -> BatchedGym:
            return BatchedGym(spec, slots, kind(inner, slots), wrappers)

        _check(make(spec, len(_CHECKED_STEPS)), env)
    except Exception as error:  # If the fault is the environment's, an episode will report it.
        cause = error if isinstance(error, Unsupported) else f"a check raised {error!r:.200}"
        return spec.model_copy(update={"stepping": _ONE_BY_ONE.format(cause)}), None
    facts = {"batched": True, "stepping": _BATCHED, "step_cost": kind.step_cost}
    return spec.model_copy(update=facts | {"max_slots": kind.max_slots}), make


def _batched_version(kind: type) -> type[Task] | None:
    family = _FAMILIES.get(kind.__module__.rpartition(".")[0])
    if family is None:
        return None
    return import_module(f"{__package__}.{family}").TASKS.get(f"{kind.__module__}:{kind.__name__}")


def _check(batch: BatchedGym, env: gymnasium.Env[Any, Any]) -> None:
    """Play short episodes in both, with random actions. Raises Unsupported at any difference."""
    frame = batch.frame
    space = batch.spec.sides[0].action_space
    slots = np.arange(len(_CHECKED_STEPS))
    actions = _random_actions(batch.spec, (max(_CHECKED_STEPS), len(slots), 1, space.size))
    batch.reset(slots, slots.astype(np.uint32))
    for slot, steps in enumerate(_CHECKED_STEPS):
        observation, info = env.reset(seed=slot)
        _expect_same("observation", frame.observation[slot, 0], observation)
        _expect_same_info(batch.info(slot), info)
        for action in actions[:steps]:
            batch.step(slots[slot : slot + 1], action)
            observation, reward, over, cut, info = env.step(space.unpack(action[slot, 0]))
            status = TERMINATED if over else TRUNCATED if cut else RUNNING
            _expect_same("observation", frame.observation[slot, 0], observation)
            _expect_same("reward", frame.reward[slot, 0], reward)
            _expect_same("ending", frame.status[slot], status)
            if status != RUNNING:
                break
        _expect_same_info(batch.info(slot), info)


def _random_actions(spec: EnvSpec, shape: tuple[int, ...]) -> NDArray[Any]:
    """Continuous actions go a little beyond their bounds."""
    space = spec.sides[0].action_space
    low, high = space.bounds
    rng = np.random.default_rng(0)
    if space.kind == "Discrete":
        return rng.integers(int(low[0]), int(high[0]), shape, endpoint=True)
    return rng.uniform(1.2 * low, 1.2 * high, shape).astype(space.dtype)


def _expect_same(what: str, ours: Any, theirs: Any) -> None:
    if np.asarray(ours, np.float64).tobytes() != np.asarray(theirs, np.float64).tobytes():
        raise _differs(what)


def _expect_same_info(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    if ours.keys() != theirs.keys() or not all(np.all(ours[key] == theirs[key]) for key in ours):
        raise _differs("info")


def _differs(what: str) -> Unsupported:
    version = gymnasium.__version__
    return Unsupported(f"the batched version's {what} differs from that of Gymnasium {version}")
