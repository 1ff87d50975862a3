"""Joins several tasks of an environment into one environment. See `scrimmage.shared.suites`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.batch import (
    MOVES,
    SLOT,
    AdapterBatch,
    EnvFactory,
    clear,
)
from scrimmage.services.env.environments.contract import (
    RUNNING,
    TRUNCATED,
    UNDECLARED,
    Environment,
    Indices,
    SeatWords,
    SlotError,
    View,
)
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec, Habits, Side
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.suites import named_tasks, task_indices
from scrimmage.shared.wording import listed

Result = TypeVar("Result")
_FREE = -1


def find(
    choice: EnvChoice, known: Sequence[str], find_task: Callable[[EnvChoice], EnvFactory]
) -> EnvFactory:
    """The suite that `choice` names among the `known` tasks, or else its one task."""
    names = named_tasks(choice.task, known)
    if not names:
        return find_task(choice)
    factories = []
    for name in names:
        AdapterBatch.progress[MOVES] += 1  # Each task gets a deadline of its own.
        factories.append(find_task(choice.model_copy(update={"task": name})))
    if len(factories) == 1:
        return factories[0]
    specs = [factory.spec for factory in factories]
    spec = _joined(specs).model_copy(update={"task": choice.task, "suite": tuple(names)})
    return EnvFactory(
        spec, lambda slots, render: Suite(spec, [each.make(slots, render) for each in factories])
    )


def _joined(specs: list[EnvSpec]) -> EnvSpec:
    """A description that holds for every one of these tasks."""
    _check_alike(specs)
    first = specs[0]
    sides = first.sides
    for spec in specs[1:]:
        sides = tuple(map(_with_wider_observations, sides, spec.sides))

    def each(field: str) -> list[Any]:
        return [getattr(spec, field) for spec in specs]

    def merged(field: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(item for items in each(field) for item in items))

    bounds = each("return_bounds")
    skills = each("skill_bounds")
    fields = dict(first) | {
        "version": ", ".join(dict.fromkeys(each("version"))),
        "sides": sides,
        "max_steps": max(each("max_steps")),
        "declares_limit": all(each("declares_limit")),
        "max_slots": min(filter(None, each("max_slots")), default=None),
        "any_action": all(each("any_action")),
        "has_lives": any(each("has_lives")),
        "habits": _joined_habits(each("habits")),
        "notes": merged("notes"),
        "events": merged("events"),
        "uses_seed": True,
        "deterministic": all(each("deterministic")),
        "waits": any(each("waits")),
        "copyable": False,
        "return_bounds": (np.min(bounds), np.max(bounds)) if all(bounds) else None,
        "least_return": None if None in each("least_return") else min(each("least_return")),
        "skill_bounds": np.mean(skills, axis=0).tolist() if all(skills) else None,
        "bots": tuple(bot for bot in first.bots if all(bot in bots for bots in each("bots"))),
    }
    return EnvSpec.model_validate(fields)


def _joined_habits(habits: list[Habits]) -> Habits:
    repeats = {each.repeats for each in habits}
    return Habits(
        global_random=tuple(sorted({name for each in habits for name in each.global_random})),
        rebuilt=any(each.rebuilt for each in habits),
        repeats=next(answer for answer in (False, None, True) if answer in repeats),
        refuses_masked=any(each.refuses_masked for each in habits),
    )


def _check_alike(specs: list[EnvSpec]) -> None:
    """Refuse tasks that one policy could not play, and say which of them go together."""
    groups: list[list[EnvSpec]] = []
    for spec in specs:
        group = next((each for each in groups if not _differences(each[0], spec)), None)
        if group:
            group.append(spec)
        else:
            groups.append([spec])
    if len(groups) > 1:
        first, other = groups[0][0], groups[1][0]
        options = [f"`task={','.join(str(spec.task) for spec in group)}`" for group in groups]
        message = (
            f"The tasks of a suite need the same spaces. In {first.id}, unlike {first.task!r}, the "
            f"task {other.task!r} has {_differences(first, other)[0]}. Play each of these as a "
            f"job of its own: {listed(options, len(options))}."
        )
        raise ScrimmageError("tasks_differ", message, 422, "task")


def _differences(first: EnvSpec, spec: EnvSpec) -> list[str]:
    """How `spec` differs from `first` in its spaces, apart from the bounds of observations."""
    differences = []
    if first.seat_sides != spec.seat_sides:
        differences.append("other sides")
    if first.masked != spec.masked:
        differences.append("action masks" if spec.masked else "no action masks")
    for ours, theirs in zip(first.sides, spec.sides, strict=False):
        if _widened(ours.observation_space, theirs.observation_space) is None:
            differences.append(
                f"the observations {theirs.observation_space} in place of {ours.observation_space}"
            )
        if ours.action_space != theirs.action_space:
            differences.append(f"the actions {theirs.action_space} in place of {ours.action_space}")
    return differences


def _with_wider_observations(side: Side, other: Side) -> Side:
    space = _widened(side.observation_space, other.observation_space)
    return side.model_copy(update={"observation_space": space})


def _widened(space: Space, other: Space) -> Space | None:
    """`space`, with each Box wide enough for `other`. None if they differ in anything else."""
    if space == other:
        return space
    if space.kind != other.kind or list(space.parts) != list(other.parts):
        return None
    if space.kind == "Box" and (space.shape, space.dtype) == (other.shape, other.dtype):
        low = np.minimum(space.low, other.low)
        return replace(space, low=low, high=np.maximum(space.high, other.high))
    parts: Any = {key: _widened(part, other.parts[key]) for key, part in space.parts.items()}
    is_alike = parts and all(part is not None for part in parts.values())
    return replace(space, parts=parts) if is_alike else None


class _TaskProgress:
    """Stands in for a task's `AdapterBatch.progress`, so that a fault names the suite's slot."""

    def __init__(self, owners: Indices) -> None:
        self._owners = owners

    def __getitem__(self, cell: int) -> int:
        return AdapterBatch.progress[cell]

    def __setitem__(self, cell: int, value: int) -> None:
        AdapterBatch.progress[cell] = int(self._owners[value]) if cell == SLOT else value


class Suite(Environment):
    """Each task is an environment of its own, and each slot borrows a slot of one of them.

    A task lends its lowest free slots. It thus builds only as many copies as it has episodes at
    once, and not one for every slot of the suite.
    """

    sets_all_rewards = True

    def __init__(self, spec: EnvSpec, tasks: list[Environment]) -> None:
        slots = len(tasks[0].frame.status)
        super().__init__(spec, slots)
        self._tasks = tasks
        self._task_of = np.zeros(slots, np.int64)
        self._borrowed = np.full(slots, _FREE)
        """`[slots]`: each slot's place in its task."""
        self._owners = np.full((len(tasks), slots), _FREE)
        """`[tasks, slots]`: for each place in each task, the slot that has borrowed it."""
        self._steps = np.zeros(slots, np.int64)
        width, dtype = spec.action_row
        self._actions = np.zeros((slots, len(spec.seat_sides), width), dtype)
        for task, owners in zip(tasks, self._owners, strict=True):
            if isinstance(task, AdapterBatch):
                vars(task)["progress"] = _TaskProgress(owners)

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        used = slots[self._borrowed[slots] != _FREE]
        self._owners[self._task_of[used], self._borrowed[used]] = _FREE
        self._task_of[slots] = task_indices(seeds, len(self._tasks))
        self._steps[slots] = 0
        for index, task, rows in self._by_task(slots):
            places = np.flatnonzero(self._owners[index] == _FREE)[: len(rows)]
            self._owners[index, places] = slots[rows]
            self._borrowed[slots[rows]] = places
            clear(task.frame, places)
            self._call(index, task.reset, places, seeds[rows])
            self._show(task, places, slots[rows])

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        self._steps[slots] += 1
        for index, task, rows in self._by_task(slots):
            own = slots[rows]
            places = self._borrowed[own]
            self._actions[places] = actions[own]
            task.frame.reward[places] = 0
            self._call(index, task.step, places, self._actions)
            self._show(task, places, own)
            if task.spec.max_steps < self.spec.max_steps:
                self._truncate(own[self._steps[own] >= task.spec.max_steps])

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        width, dtype = self.spec.action_row
        actions = np.zeros((len(slots), width), dtype)
        for index, task, rows in self._by_task(slots):
            places = self._borrowed[slots[rows]]
            chosen = self._call(index, task.act, bot, places, seats[rows], keys[rows])
            actions[rows, : chosen.shape[1]] = chosen
        return actions

    def observe(self, slots: Indices) -> None:
        for index, task, rows in self._by_task(slots):
            places = self._borrowed[slots[rows]]
            self._call(index, task.observe, places)
            self.frame.observation[slots[rows]] = task.frame.observation[places]

    def task_name(self, slot: int) -> str:
        return self.spec.suite[self._task_of[slot]]

    def events(self, slot: int) -> list[dict[str, Any]]:
        task, place = self._place(slot)
        return task.events(place)

    def info(self, slot: int) -> dict[str, Any]:
        task, place = self._place(slot)
        return task.info(place)

    def seat_info(self, slot: int, seat: int) -> dict[str, Any]:
        task, place = self._place(slot)
        return task.seat_info(place, seat)

    def info_columns(self, slots: Indices) -> dict[str, NDArray[Any]] | None:
        parts: list[dict[str, NDArray[Any]]] = []
        for _, task, rows in self._by_task(slots):
            columns = task.info_columns(self._borrowed[slots[rows]])
            if columns is None or (parts and columns.keys() != parts[0].keys()):
                return None
            parts.append(columns)
        if not parts:
            return None
        rows = np.argsort(np.argsort(self._task_of[slots], kind="stable"))
        return {key: np.concatenate([part[key] for part in parts])[rows] for key in parts[0]}

    def words(self, slot: int, seat: int) -> SeatWords:
        task, place = self._place(slot)
        return task.words(place, seat)

    def render(self, slot: int) -> View:
        task, place = self._place(slot)
        return task.render(place)

    def outline(self, slot: int) -> View:
        task, place = self._place(slot)
        return task.outline(place)

    def close(self) -> None:
        for task in self._tasks:
            task.close()

    def _place(self, slot: int) -> tuple[Environment, int]:
        return self._tasks[self._task_of[slot]], int(self._borrowed[slot])

    def _by_task(self, slots: Indices) -> Iterator[tuple[int, Environment, Indices]]:
        """Each task that is played in `slots`: its index, itself, and its rows of `slots`."""
        indices = self._task_of[slots]
        for index in np.flatnonzero(np.bincount(indices)).tolist():
            yield index, self._tasks[index], np.flatnonzero(indices == index)

    def _call(self, index: int, method: Callable[..., Result], *args: Any) -> Result:
        owners = self._owners[index]
        # A task that does not say which slot it works on is blamed through one of its episodes.
        AdapterBatch.progress[SLOT] = int(owners.max())
        try:
            return method(*args)
        except SlotError as error:
            raise SlotError(int(owners[error.slot]), error.cause) from None

    def _show(self, task: Environment, places: Indices, slots: Indices) -> None:
        """Copy the task's frame into the suite's, which has its own list of reasons."""
        columns: Any = zip(self.frame, task.frame, strict=True)
        for ours, theirs in columns:
            ours[slots] = theirs[places]
        ended = slots[self.frame.status[slots] != RUNNING]
        codes = self.frame.reason[ended]
        for code in np.unique(codes[codes > 0]).tolist():
            self.frame.reason[ended[codes == code]] = self._code(task.reasons[code])

    def _truncate(self, slots: Indices) -> None:
        """End episodes at their own task's limit. The play loop knows only the highest limit."""
        cut = slots[self.frame.status[slots] == RUNNING]
        if len(cut):
            self.observe(cut)
            self.frame.status[cut] = TRUNCATED
            self.frame.winner[cut] = UNDECLARED
            self.frame.reason[cut] = self._code("max_steps")

    def _code(self, reason: str) -> int:
        if reason not in self.reasons:
            self.reasons.append(reason)
        return self.reasons.index(reason)
