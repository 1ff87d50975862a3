"""Gymnasium: one seat, which always acts."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import registration
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters import (
    atari,
    gym_registry,
    mujoco_log,
    offscreen,
    old_gym,
)
from scrimmage.services.env.environments.adapters.arguments import file_argument
from scrimmage.services.env.environments.adapters.batch import (
    SLOT,
    AdapterBatch,
    EnvFactory,
    action_values,
    mask_rows,
    observation_rows,
    render_arguments,
    reward_rows,
    view_of,
)
from scrimmage.services.env.environments.adapters.step_limits import fallback_limit
from scrimmage.services.env.environments.adapters.trial import tried
from scrimmage.services.env.environments.adapters.wrappers import Wrapping
from scrimmage.services.env.environments.batched.choice import choose
from scrimmage.services.env.environments.contract import (
    NEW_LIFE,
    TERMINATED,
    TRUNCATED,
    Environment,
    Indices,
    SlotError,
    View,
)
from scrimmage.services.env.environments.plugins.registry import CODE
from scrimmage.shared.contracts.environments.gym_spaces import from_gymnasium
from scrimmage.shared.contracts.environments.specs import (
    EnvChoice,
    EnvEntry,
    EnvSpec,
    Side,
)
from scrimmage.shared.time_limits import time_limit

MASK_KEYS = ("action_mask", "action_masks")
MaskReader = Callable[[Any, Any, Any], Any]
"""Takes the environment, its observation and its info."""

_CHEAP = ("envs.classic_control", "envs.box2d.lunar_lander")
"""The grader gives these large shards before any step has been timed."""
_SPACES = ("observation_space", "action_space")
_REWARD_TYPES = {float, np.float64, np.float32}
_FLAG_TYPES = {bool, np.bool_}
_NEED_NO_TRIAL = (
    "gymnasium.envs.classic_control", "gymnasium.envs.toy_text", "gymnasium.envs.mujoco", "ale_py",
)  # fmt: skip
"""Our tests show that these environments repeat, and leave global random state alone."""


def entries() -> list[EnvEntry]:
    return gym_registry.entries()


def find(name: str, choice: EnvChoice) -> EnvFactory | None:
    if (found := gym_registry.find(name)) is None:
        return None
    origin = str(found.entry_point)
    if origin.startswith("ale_py") and "game" in choice.args:
        raise file_argument("game")
    # The play loop does the work of these two wrappers, for a whole batch at once.
    unchecked = replace(found, order_enforce=False, disable_env_checker=True)
    if not origin.startswith(("gymnasium.", "ale_py")):
        unchecked.entry_point = partial(_made_and_ported, found.entry_point)
    build = partial(gymnasium.make, unchecked, **choice.args)
    facts: dict[str, Any] = {"id": f"gym:{name}", "version": gym_registry.version(found)}
    facts |= {"description": gym_registry.summary(found)}
    facts |= {"simulator": gym_registry.simulator(found)}
    facts |= {"deterministic": not found.nondeterministic}
    if any(module in origin for module in _CHEAP):
        facts |= {"step_cost": "cheap", "max_slots": 1024}
    mujoco_log.keep_off_disk()  # Loading a model may already warn.
    sample = build()
    facts["least_return"] = gym_registry.least_return(found, choice, _limits(sample)["max_steps"])
    return adapt(sample, build, choice, facts, known=origin.startswith(_NEED_NO_TRIAL))


def adapt(
    sample: gymnasium.Env[Any, Any],
    build: Callable[..., Any],
    choice: EnvChoice,
    facts: dict[str, Any],
    known: bool = False,
) -> EnvFactory:
    """Describe what `build` makes from a `sample` of it, which it closes."""
    with closing(sample):
        wrapping = Wrapping(choice)
        late = not known and _settles_late(sample)
        whole = wrapping(sample)
        side = Side(
            name="agent",
            seats=(0,),
            observation_space=from_gymnasium(whole.observation_space),
            action_space=from_gymnasium(whole.action_space),
        )
        read_mask = _mask_reader(whole) if side.action_space.mask_size else None
        masked = read_mask is not None
        facts = _limits(whole) | facts
        facts["version"] += "".join(f", wrapper {own.version}" for own in wrapping.plugins)
        names = (name for name in (facts["id"], *wrapping.plugin_names) if name in CODE)
        facts["code"] = facts.get("code", {}) | {name: CODE[name] for name in names}
        spec = EnvSpec(sides=(side,), masked=masked, any_action=masked, **facts)
        spec, make_batched = choose(spec, whole, by_id=known)
        drawing = render_arguments(sample.metadata)

    def built(render: bool) -> gymnasium.Env[Any, Any]:
        env = build(**drawing if render else {})
        if late and choice.wrap:  # Wrappers read the spaces once.
            env.reset(seed=0)
        return wrapping(env)

    copies = tried(
        spec,
        lambda spec, slots, render: GymBatch(spec, slots, partial(built, render), read_mask),
        choice,
        known and not wrapping.plugins,
    )

    def make(slots: int, render: bool) -> Environment:
        if make_batched and not render:  # Only Gymnasium's own copies can be drawn.
            return make_batched(copies.spec, slots)
        return copies.make(slots, render)

    return EnvFactory(copies.spec, make)


class _QuickDiscrete(gymnasium.spaces.Discrete):
    """A copy of a Discrete space that looks up its members, in place of checking their dtypes."""

    def __init__(self, space: gymnasium.spaces.Discrete) -> None:
        super().__init__(space.n, start=space.start)
        self._members = frozenset(range(space.start, space.start + space.n))

    def contains(self, x: Any) -> bool:
        return (type(x) is np.int64 and x in self._members) or super().contains(x)


class GymBatch(AdapterBatch):
    sets_all_rewards = True

    def __init__(
        self, spec: EnvSpec, slots: int, build: Callable[[], Any], read_mask: MaskReader | None
    ) -> None:
        super().__init__(spec, slots, build)
        self._side = spec.sides[0]
        self._read_mask = read_mask
        self._infos: dict[int, Any] = {}
        self._steppers: list[Any] = [None] * slots
        self._time_limit = math.inf

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        order = slots.tolist()
        results = [
            self._game_to_reset(slot, seed).reset(seed=seed)
            for slot, seed in zip(order, seeds.tolist(), strict=True)
        ]
        for slot in order:
            if self._steppers[slot] is None or self.spec.habits.rebuilt:
                self._steppers[slot] = self._stepper(self._games[slot])
        self.frame.acting[slots] = True
        self._show(slots, order, *self._columns(order, results, "reset", 2))

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        order = slots.tolist()
        steppers = self._steppers
        progress = self.progress
        frame = self.frame
        # A slice is a much cheaper index than an array.
        first = order[0]
        stop = order[0] + len(order)
        where = slice(first, stop) if order == [*range(first, stop)] else slots
        # A Discrete action stays a numpy integer, as from Gymnasium's own vector environments.
        space = self._side.action_space
        rows = actions[where, 0]
        moves = space.unpack(rows) if space.is_leaf else action_values(space, rows)
        results = []
        global_states = self._global_states
        for slot, move in zip(order, moves, strict=True):
            progress[SLOT] = slot
            if global_states:
                global_states[slot].resume()
            results.append(steppers[slot](move))
        seen, rewards, terminated, truncated, infos = self._columns(order, results, "step", 5)
        is_plain = _REWARD_TYPES.issuperset(map(type, rewards))
        frame.reward[where, 0] = rewards if is_plain else reward_rows(order, rewards, 1)[:, 0]
        frame.turn[where] = counts = frame.turn[where] + 1
        turns = counts.tolist()
        limit = self._time_limit
        if not _FLAG_TYPES.issuperset(map(type, terminated + truncated)):
            _check_flags(order, terminated, truncated)
        if self.spec.has_lives:
            frame.reason[where] = [NEW_LIFE * (atari.NEW_LIFE_KEY in info) for info in infos]
        any_ended = any(terminated) or any(truncated) or max(turns) >= limit
        endings = zip(order, terminated, truncated, turns, infos, strict=True) if any_ended else ()
        for slot, over, cut, turn, info in endings:
            if over or cut or turn >= limit:
                frame.status[slot] = TERMINATED if over else TRUNCATED
                frame.acting[slot] = False
                frame.reason[slot] = 0
                if isinstance(reason := info.get("reason"), str):
                    self._set_reason(slot, reason)
        self._show(where, order, seen, infos)

    def events(self, slot: int) -> list[dict[str, Any]]:
        info = self._infos.get(slot)
        return [{"side": 0} | event for event in events_in(info)] if info else []

    def info(self, slot: int) -> dict[str, Any]:
        return self._infos.get(slot) or {}

    def render(self, slot: int) -> View:
        game = self._game(slot)
        if game.render_mode and not offscreen.prepare_to_draw(game):
            return {"note": offscreen.NO_BACKEND}
        try:
            return view_of(game.render()) if game.render_mode else {}
        except gymnasium.error.DependencyNotInstalled as error:  # Replays can do without images.
            cure = "pip install pygame-ce" if "pygame" in str(error) else error
            return {"note": f"There is no picture, as the env workers lack a package: {cure}"}

    def _stepper(self, env: Any) -> Any:
        """`env.step`, without what is done for a whole batch at once.

        That is the outermost time limit, and the check of a Discrete action with which Gymnasium's
        own environments begin a step. That check is a third of a step of CartPole.
        """
        inner = env.unwrapped
        space = env.action_space
        is_stock = type(inner).__module__.startswith("gymnasium.envs.")
        if is_stock and space is inner.action_space and type(space) is gymnasium.spaces.Discrete:
            inner.action_space = _QuickDiscrete(space)
        if type(env) is not gymnasium.wrappers.TimeLimit:
            return env.step
        if self._time_limit == math.inf:
            self._time_limit = time_limit(env)
        return env.env.step

    def _columns(self, order: list[int], results: list[Any], call: str, count: int) -> list[Any]:
        """`results` transposed. Each must be `count` values, of which the last is an info."""
        try:
            columns = list(zip(*results, strict=True))
        except (TypeError, ValueError):
            columns = []
        if len(columns) == count and set(map(type, columns[-1])) == {dict}:
            return columns
        for slot, result in zip(order, results, strict=True):
            if not _is_whole(result, count):
                cause = f"{call}() must return {count} values, ending in a dict, not {result!r:.80}"
                raise SlotError(slot, cause)
        return list(zip(*results, strict=True))

    def _show(
        self, slots: Indices | slice, order: list[int], seen: Sequence[Any], infos: Sequence[Any]
    ) -> None:
        frame = self.frame
        frame.observation[slots, 0] = observation_rows(self._side.observation_space, order, seen)
        self._infos.update(zip(order, infos, strict=True))
        if self._read_mask is None:
            return
        running = []
        masks = []
        for row in np.flatnonzero(frame.acting[slots, 0]).tolist():
            running.append(order[row])
            masks.append(self._read_mask(self._game(order[row]), seen[row], infos[row]))
        if running:
            frame.mask[running, 0] = mask_rows(self._side.action_space, running, masks)


def events_in(info: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The events that an environment lists in its info."""
    listed = info.get("events")
    listed = listed if isinstance(listed, list | tuple) else ()
    return [event for event in listed if isinstance(event, dict) and "type" in event]


def _is_whole(result: Any, count: int) -> bool:
    is_sequence = isinstance(result, tuple | list)
    return is_sequence and len(result) == count and isinstance(result[-1], Mapping)


def _check_flags(order: list[int], terminated: Sequence[Any], truncated: Sequence[Any]) -> None:
    """NaN or text would count as true, and end an episode that is then scored."""
    for slot, *flags in zip(order, terminated, truncated, strict=True):
        for flag in flags:
            if np.ravel(flag).tolist() not in ([0], [1]):
                raise SlotError(slot, f"terminated and truncated are true or false: {flag!r:.80}")


def _mask_reader(env: gymnasium.Env[Any, Any]) -> MaskReader | None:
    with suppress(AttributeError):
        if callable(env.get_wrapper_attr("action_masks")):
            return lambda env, observation, info: env.get_wrapper_attr("action_masks")()
    if atari.is_atari(env):  # Atari has no mask, and is slow to reset.
        return None
    try:
        result = env.reset(seed=0)
    except Exception as error:
        error.add_note("(It was reset with seed 0, to see whether it gives masks.)")
        raise
    if not _is_whole(result, 2):
        return None  # The first episode will report this error.
    observation, info = result
    for key in MASK_KEYS:
        if key in info:
            return lambda env, observation, info: info[key]
        if isinstance(observation, Mapping) and key in observation:
            return lambda env, observation, info: observation[key]
    return None


def _limits(env: gymnasium.Env[Any, Any]) -> dict[str, Any]:
    """The most steps, counted outside any wrapper that holds an action for several."""
    limits = atari.limits(env) if atari.is_atari(env) else fallback_limit(env)
    held = 1
    steps = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            steps.append(-(-time_limit(env) // held))
        elif isinstance(env, atari.AtariFrames):
            held *= env.frame_skip
            limits["has_lives"] = bool(env.episodic_life)
        env = env.env
    if steps:
        return limits | {"max_steps": min(steps), "declares_limit": True}
    return limits | {"max_steps": -(-limits["max_steps"] // held)}


def _made_and_ported(entry_point: Any, **args: Any) -> gymnasium.Env[Any, Any]:
    """Port an old Gym environment before `TimeLimit` wraps it, since that needs the new API."""
    creator = entry_point if callable(entry_point) else registration.load_env_creator(entry_point)
    return old_gym.ported(creator(**args))


def _settles_late(env: gymnasium.Env[Any, Any]) -> bool:
    """Reset it, and tell whether that changed its spaces."""
    before = [getattr(env, name, None) for name in _SPACES]
    with suppress(Exception):  # The first episode will report this error.
        env.reset(seed=0)
    return any(getattr(env, name) != old for name, old in zip(_SPACES, before, strict=True))
