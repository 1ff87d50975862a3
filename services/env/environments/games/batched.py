"""Any game's rules as an Environment: one compiled loop over slots for each call."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import (
    RUNNING,
    UNDECLARED,
    Environment,
    EnvironmentLost,
    Frame,
    Indices,
    SeatWords,
    View,
)
from scrimmage.services.env.environments.games.compiling import compiled_for
from scrimmage.services.env.environments.games.game import GameRules, Row, State
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.rng import fold


class Kernels(NamedTuple):
    """A game's kernels. Each is compiled, or read from the disk cache, at its first call."""

    advance: Callable[..., None]
    scripted: Callable[..., None]


RESET, STEP, OBSERVE = range(3)
_NO_SEEDS = np.empty(0, np.uint32)
_NO_ACTIONS = np.empty((0, 0, 0), np.int64)


@cache
def _kernels(game: GameRules) -> Kernels:
    reset = game.reset
    step = game.step
    observe = game.observe
    legal = game.legal
    choose = game.scripted
    simultaneous = game.simultaneous
    seats = game.state["reward"].shape[0]

    # One kernel serves three calls, because compiling it is most of a cold start.
    def advance(
        call: int, states: Row, blank: Row, frame: Frame, slots: Row, seeds: Row, actions: Row
    ) -> None:
        acting, observation, mask, reward, status, winner, reason, turn = frame
        for row in range(len(slots)):
            slot = np.uint64(slots[row])
            state = states[slot]
            if call == RESET:
                states[slot] = blank[0]
                reset(state, fold(0, seeds[row]))
            elif call == STEP:
                for seat in range(seats):
                    state.reward[seat] = 0.0
                if simultaneous:
                    step(state, actions[slot])
                else:
                    step(state, actions[slot, state.mover, 0])
            running = state.status == RUNNING
            for seat in range(seats):
                acts = running and (simultaneous or seat == state.mover)
                if acts or not running or call == OBSERVE:
                    observe(state, seat, observation[slot, seat])
                if call == OBSERVE:
                    continue
                if acts:
                    legal(state, seat, mask[slot, seat])
                elif not running:
                    for action in range(mask.shape[2]):
                        mask[slot, seat, action] = False
                acting[slot, seat] = acts
                reward[slot, seat] = state.reward[seat]
            if call != OBSERVE:
                status[slot] = state.status
                turn[slot] = state.turn
                winner[slot] = state.winner
                reason[slot] = state.reason

    def scripted(states: Row, slots: Row, seats: Row, rng_keys: Row, actions: Row) -> None:
        for row in range(len(slots)):
            choose(states[slots[row]], seats[row], rng_keys[row], actions[row])

    return Kernels(compiled_for(game, advance), compiled_for(game, scripted))


class BatchedGame(Environment):
    def __init__(
        self, game: GameRules, spec: EnvSpec, settings: dict[str, Any], slots: int
    ) -> None:
        super().__init__(spec, slots)
        self.reasons += game.reasons
        self.game = game
        self.states = np.zeros(slots, game.state)
        """`[slots]`: each episode's whole state."""
        self._records = self.states.view((np.record, game.state))
        self._kernels = _kernels(game)
        self._closed = np.zeros(1, np.bool_)
        self._blank = np.zeros(1, game.state)
        self._blank["winner"] = UNDECLARED
        for name, value in settings.items():
            self._blank[name] = game.tasks.index(value) if name == "task" else value

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        self._advance(RESET, slots, _plain(seeds, np.uint32), _NO_ACTIONS)

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        self._advance(STEP, slots, _NO_SEEDS, _plain(actions, np.int64))

    def observe(self, slots: Indices) -> None:
        self._advance(OBSERVE, slots, _NO_SEEDS, _NO_ACTIONS)

    def copies(self, slots: Indices, keys: NDArray[np.uint64]) -> Self:
        """Copy these slots. `keys` is unused, since copyable games use chance only in `reset`."""
        copies = super().copies(slots, keys)
        copies.states = self.states.take(slots)
        copies._records = copies.states.view(self._records.dtype)
        return copies

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        policy = Policy.bot(bot)
        searches = policy.traits.searches
        if ("mcts" if searches else bot) not in self.spec.bots:
            raise NotImplementedError(bot)
        slots = _plain(slots, np.int64)
        keys = _plain(keys, np.uint64)
        actions = np.zeros((len(slots), self.spec.action_row[0]), np.int64)
        if searches:
            from scrimmage.services.env.environments.games.mcts import search

            choices = self.spec.sides[0].action_space.mask_size
            roots = self.states[slots]
            found = search(self.game, roots, keys, choices, policy.simulations, self._closed)
            if self._closed[0]:
                raise EnvironmentLost("it was closed during a search")
            actions[:, 0] = found.actions
        else:
            self._kernels.scripted(self.states, slots, _plain(seats, np.int64), keys, actions)
        return actions

    def events(self, slot: int) -> list[dict[str, Any]]:
        return self.game.events(self.state(slot))

    def info(self, slot: int) -> dict[str, Any]:
        return self.game.info(self.state(slot))

    def render(self, slot: int) -> View:
        view = self.outline(slot)
        view["image"] = self._view().image(view["state"])
        return view

    def outline(self, slot: int) -> View:
        view = self._view()
        state = self.state(slot)
        scene = {
            "game": self.spec.id,
            "turn": int(state.turn),
            "reason": self.reasons[state.reason] or None,
            "winner": int(state.winner) if state.winner >= 0 else None,
        } | view.scene(state)
        return {"state": scene, "text": view.text(scene)}

    def words(self, slot: int, seat: int) -> SeatWords:
        view = self._view()
        words = SeatWords(rules=view.RULES)
        if hasattr(view, "seat_view"):
            observation = self.frame.observation[slot, seat]
            words["view"] = view.seat_view(self.outline(slot)["state"], seat, observation)
        return words

    def close(self) -> None:
        """Ends a search that another thread is still making, for a run that has been cancelled."""
        self._closed[0] = True

    def _view(self) -> Any:
        return import_module(f"{__package__}.views.{self.game.name}")

    def state(self, slot: int) -> State:
        """The slot's record as the rules see it. It is a view, not a copy."""
        return self._records[slot]

    def _advance(self, call: int, slots: Indices, seeds: Row, actions: Row) -> None:
        slots = _plain(slots, np.int64)
        self._kernels.advance(call, self.states, self._blank, self.frame, slots, seeds, actions)


def _plain(array: Row, dtype: type) -> Row:
    """A contiguous, writable array of `dtype`. Any other would compile the kernel a second time."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()
