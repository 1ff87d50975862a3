"""A game written as a plain class that plays one episode at a time."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scrimmage.services.env.environments.adapters.batch import (
    AdapterBatch,
    EnvFactory,
    action_values,
    mask_rows,
    observation_rows,
    reward_rows,
    view_of,
)
from scrimmage.services.env.environments.adapters.global_random import GlobalState
from scrimmage.services.env.environments.adapters.step_limits import fallback_limit
from scrimmage.services.env.environments.adapters.trial import tried
from scrimmage.services.env.environments.contract import (
    DRAW,
    TERMINATED,
    TRUNCATED,
    Indices,
    SeatWords,
    View,
)
from scrimmage.shared.contracts.environments.gym_spaces import from_gymnasium
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec, Side


@dataclass(kw_only=True, slots=True)
class Step:
    """What a reset or a step led to."""

    acting: Sequence[int] = ()
    """The seats that must act next."""
    rewards: Sequence[float] | None = None
    """One for each seat, from this step alone."""
    terminated: bool = False
    truncated: bool = False
    winner: int | None = None
    """A side's index, or DRAW. Where none is named, the side with the highest return wins."""
    reason: str = ""
    """Why the episode ended: one of a few short phrases."""
    turn: int | None = None
    """The game's own turn counter. By default, the number of steps."""
    events: Sequence[dict[str, Any]] = ()
    """Each has a `type`, and the `side` that it happened to."""
    info: dict[str, Any] = field(default_factory=dict)


class Game(ABC):
    """Seats are numbered from 0. All chance must come from the seed that `reset` is given."""

    sides: Mapping[str, Sequence[int]] = {"first": (0,), "second": (1,)}
    """Each side's name and seats. One policy plays all of a side's seats."""
    observation_space: Any
    """A Gymnasium space; or, where sides differ, a dict of one for each side's name."""
    action_space: Any
    """Likewise."""

    @abstractmethod
    def reset(self, seed: int) -> Step: ...

    @abstractmethod
    def step(self, actions: dict[int, Any]) -> Step:
        """Play the legal action of each acting seat."""

    @abstractmethod
    def observe(self, seat: int) -> Any:
        """What a seat sees. It is asked of acting seats, and of all seats at the end."""

    def mask(self, seat: int) -> ArrayLike | None:
        """A flag for each action: whether it is legal. Leave this out if all always are."""
        return None

    def copy(self, seed: int) -> "Game":
        """For a search: an independent game in this position, whose further chance is from `seed`.

        Define it only if one seat acts at a time, and the state holds nothing that it may not know.
        """
        raise NotImplementedError

    def words(self, seat: int) -> SeatWords:
        """For language models: the `rules`, the seat's `view`, and names of its `legal` actions."""
        return {}

    def render(self) -> str | NDArray[np.uint8] | None:
        """Text, or an image `[height, width, 3]`."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release what it holds."""


def adapt(
    sample: Game,
    build: Callable[[bool], Game],
    choice: EnvChoice,
    facts: dict[str, Any],
    agents: Sequence[Any] = (),
) -> EnvFactory:
    """Describe a game from a `sample`, which it closes. `build` is told whether to render.

    If each seat has an info of its own, `agents` are their keys in a step's info.
    """
    with closing(sample):
        sides = tuple(_side(sample, name) for name in sample.sides)
    seats = sorted(seat for side in sides for seat in side.seats)
    if not seats or seats != list(range(len(seats))) or not all(side.seats for side in sides):
        raise ValueError(f"sides must share out the seats 0, 1, ..., and these do not: {seats}")
    facts = fallback_limit(sample, len(seats)) | {
        "masked": type(sample).mask is not Game.mask,
        **facts,
    }
    if type(sample).copy is not Game.copy:
        facts |= {"copyable": True, "information": "perfect"}
    return tried(
        EnvSpec(sides=sides, **facts),
        lambda spec, slots, render: GameBatch(spec, slots, lambda: build(render), agents),
        choice,
    )


class GameBatch(AdapterBatch):
    def __init__(
        self, spec: EnvSpec, slots: int, build: Callable[[], Game], agents: Sequence[Any]
    ) -> None:
        super().__init__(spec, slots, build)
        self._agents = agents
        self._steps = [Step()] * slots
        self._seats = range(len(spec.seat_sides))

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self._record(slot, self._game_to_reset(slot, seed).reset(seed))
            if self.frame.status[slot]:
                raise ValueError("the episode was over before anyone had acted")
        self._fill_frame(slots)

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        order = slots.tolist()
        sides = self.spec.sides
        moves = [
            action_values(sides[side].action_space, actions[slots, seat])
            for seat, side in enumerate(self.spec.seat_sides)
        ]
        self.frame.turn[slots] += 1
        for row, slot in enumerate(order):
            chosen = {seat: moves[seat][row] for seat in self._steps[slot].acting}
            self._record(slot, self._game(slot).step(chosen))
        nothing = [0.0] * len(self._seats)
        given = (self._steps[slot].rewards for slot in order)
        rewards = [nothing if row is None else row for row in given]
        self.frame.reward[slots] = reward_rows(order, rewards, len(nothing))
        self._fill_frame(slots)

    def copies(self, slots: Indices, keys: NDArray[np.uint64]) -> Self:
        order = slots.tolist()
        seeds = (keys >> np.uint64(32)).tolist()
        copies = super().copies(slots, keys)
        copies._steps = [self._steps[slot] for slot in order]
        copies._games = []
        copies._global_states = []
        for slot, seed in zip(order, seeds, strict=True):
            game = self._game(slot)
            if self._global_states:  # Neither copying nor a copy may use the episode's own numbers.
                copies._global_states.append(GlobalState(self.spec.habits.global_random))
                copies._global_states[-1].seed(seed)
            copied = game.copy(seed)
            if copied is game or not isinstance(copied, Game):
                raise TypeError(f"copy() must return a new Game, not {copied!r:.80}")
            copies._games.append(copied)
        return copies

    def observe(self, slots: Indices) -> None:
        self._copy_observations((slot, self._seats) for slot in slots.tolist())

    def events(self, slot: int) -> list[dict[str, Any]]:
        return list(self._steps[slot].events)

    def info(self, slot: int) -> dict[str, Any]:
        return self._steps[slot].info

    def seat_info(self, slot: int, seat: int) -> dict[str, Any]:
        info = self._steps[slot].info
        return info.get(self._agents[seat], {}) if self._agents else info

    def words(self, slot: int, seat: int) -> SeatWords:
        return self._game(slot).words(seat)

    def render(self, slot: int) -> View:
        return view_of(self._game(slot).render())

    def _record(self, slot: int, step: Step) -> None:
        if not isinstance(step, Step):
            raise TypeError(f"reset() and step() must return a Step, not {step!r:.80}")
        self._steps[slot] = step
        if step.turn is not None:
            self.frame.turn[slot] = step.turn
        if step.terminated or step.truncated:
            self.frame.status[slot] = TERMINATED if step.terminated else TRUNCATED
            self._set_reason(slot, str(step.reason))
            if step.winner is not None:
                if step.winner not in range(DRAW, len(self.spec.sides)):
                    raise ValueError(f"the winner must be a side's index, not {step.winner!r}")
                self.frame.winner[slot] = step.winner
        elif not len(step.acting) or not all(seat in self._seats for seat in step.acting):
            raise ValueError(f"the episode goes on, so seats must act, but acting={step.acting!r}")

    def _fill_frame(self, slots: Indices) -> None:
        frame = self.frame
        steps = self._steps
        running = slots[frame.status[slots] == 0].tolist()
        self.observe(slots[frame.status[slots] != 0])
        frame.acting[slots] = False
        acting = self._copy_observations((slot, steps[slot].acting) for slot in running)
        for seat, where in acting.items():
            frame.acting[where, seat] = True
            space = self.spec.sides[self.spec.seat_sides[seat]].action_space
            if self.spec.masked and space.mask_size:
                masks = [self._game(slot).mask(seat) for slot in where]
                frame.mask[where, seat, : space.mask_size] = mask_rows(space, where, masks)

    def _copy_observations(
        self, wanted: Iterable[tuple[int, Sequence[int]]]
    ) -> dict[int, list[int]]:
        """Copy what the given seats of each slot see. Returns the slots of each seat."""
        slots_of = defaultdict(list)
        for slot, seats in wanted:
            for seat in seats:
                slots_of[seat].append(slot)
        for seat, where in slots_of.items():
            space = self.spec.sides[self.spec.seat_sides[seat]].observation_space
            seen = [self._game(slot).observe(seat) for slot in where]
            self.frame.observation[where, seat, : space.size] = observation_rows(space, where, seen)
        return slots_of


def _side(game: Game, name: str) -> Side:
    observation, action = (
        from_gymnasium(space[name] if isinstance(space, dict) else space)
        for space in (game.observation_space, game.action_space)
    )
    return Side(
        name=name, seats=tuple(game.sides[name]), observation_space=observation, action_space=action
    )
