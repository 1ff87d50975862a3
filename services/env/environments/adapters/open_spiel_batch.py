"""Plays an OpenSpiel game. Chance nodes are drawn here, from the episode's seed."""

from collections.abc import Callable, Iterable
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
import pyspiel
from numpy.typing import NDArray
from open_spiel.python.observation import make_observation

from scrimmage.services.env.environments.adapters.batch import SLOT, AdapterBatch
from scrimmage.services.env.environments.adapters.open_spiel_words import seat_words
from scrimmage.services.env.environments.contract import TERMINATED, Indices, SeatWords, View
from scrimmage.shared import rng
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.jobs.plans import Policy

Type = pyspiel.GameType
CHANCE, SIMULTANEOUS, TERMINAL = (
    int(getattr(pyspiel.PlayerId, name)) for name in ("CHANCE", "SIMULTANEOUS", "TERMINAL")
)
# Binding a method for each call would cost a tenth of a cheap game's step.
_mover_of = pyspiel.State.current_player
_legal_in = pyspiel.State.legal_actions
_apply = pyspiel.State.apply_action
_outcomes_of = pyspiel.State.chance_outcomes
_DRAWS = 4
"""How many of an episode's random numbers are drawn ahead at its start."""
_UCT_C = 2.0
_SEARCH_MEGABYTES = 500


class SpielBatch(AdapterBatch):
    def __init__(
        self, spec: EnvSpec, slots: int, game: Any, reload: Callable[[int], Any] | None
    ) -> None:
        """`reload` gives the game for a seed, where it draws its own chance."""
        super().__init__(spec, slots, game.new_initial_state)
        kind = game.get_type()
        self._reload = reload
        self._rewards_each_step = kind.reward_model == Type.RewardModel.REWARDS
        self._players = range(game.num_players())
        self._returns = np.zeros_like(self.frame.reward)
        self._look, self._tensor = observer(game)
        self._in_turn = kind.dynamics == Type.Dynamics.SEQUENTIAL
        self._rng_keys = np.zeros(slots, np.uint64)
        self._draws: list[list[float]] = [[] for _ in range(slots)]
        self._drawn = [0] * slots
        self._movers = [TERMINAL] * slots
        """Whose move each slot awaits: a player, SIMULTANEOUS, or TERMINAL for nobody's."""

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        order = slots.tolist()
        states = self._games
        progress = self.progress
        self._returns[slots] = 0
        if self.spec.uses_seed:
            self._seed_chance(slots, rng.fold(seeds.astype(np.uint64), np.zeros(1, np.uint64)))
        for slot, seed in zip(order, seeds.tolist(), strict=True):
            progress[SLOT] = slot
            states[slot] = self._reload(seed).new_initial_state() if self._reload else self._build()
            self._movers[slot] = TERMINAL
        # Chance alone may end a game. An episode needs a step, so the first player gets a pass.
        if ended := self._advance(slots, order, repeat(None)):
            self.frame.acting[ended, 0] = self.frame.mask[ended, 0, 0] = True

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        order = slots.tolist()
        states = self._games
        frame = self.frame
        moves = actions.take(slots, axis=0)[..., 0] * frame.acting.take(slots, axis=0)
        ended = self._advance(slots, order, (moves.sum(1) if self._in_turn else moves).tolist())
        frame.turn[slots] += 1
        frame.status[ended] = TERMINATED
        if scored := order if self._rewards_each_step else ended:
            totals = chain.from_iterable([states[slot].returns() for slot in scored])
            returns = np.fromiter(totals, np.float64).reshape(len(scored), -1)
            where = np.array(scored)
            frame.reward[where] = returns - self._returns[where]
            self._returns[where] = returns

    def copies(self, slots: Indices, keys: NDArray[np.uint64]) -> Self:
        order = slots.tolist()
        copies = super().copies(slots, keys)
        copies._games = [self._game(slot).clone() for slot in order]
        copies._movers = [self._movers[slot] for slot in order]
        copies._returns = self._returns[slots]
        copies._rng_keys = np.zeros(len(order), np.uint64)
        copies._draws = [[] for _ in order]
        copies._drawn = [0] * len(order)
        if self.spec.uses_seed:
            copies._seed_chance(np.arange(len(order)), keys)
        return copies

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        """OpenSpiel's own MCTS bot, with one random rollout for each simulation."""
        simulations = Policy.bot(bot).simulations
        moves = np.zeros((len(slots), 1), np.int64)
        for row, (slot, key) in enumerate(zip(slots.tolist(), keys.tolist(), strict=True)):
            state = self._game(slot)
            if not state.is_terminal():
                rollouts = pyspiel.RandomRolloutEvaluator(1, key % 2**31)
                # Its first simulation only visits the root, and leaves no move to choose.
                budget = (max(simulations, 2), _SEARCH_MEGABYTES)
                game = state.get_game()
                seed = key >> 33
                search = pyspiel.MCTSBot(game, rollouts, _UCT_C, *budget, True, seed, False)
                moves[row] = search.step(state)
        return moves

    def observe(self, slots: Indices) -> None:
        for slot in slots.tolist():
            for player in self._players:
                self._look(self._game(slot), player)
                self.frame.observation[slot, player] = self._tensor

    def info(self, slot: int) -> dict[str, Any]:
        """The game's history, once it has ended. Earlier, it would reveal chance's moves."""
        return {"history": self._games[slot].history()} if self.frame.status[slot] else {}

    def seat_info(self, slot: int, seat: int) -> dict[str, Any]:
        """Empty, since the history in `info` holds no metric and is slow to fetch."""
        return {}

    def words(self, slot: int, seat: int) -> SeatWords:
        state = self._game(slot)
        return {} if state.is_terminal() else seat_words(state, seat)

    def render(self, slot: int) -> View:
        return {"text": str(self._game(slot))}

    def close(self) -> None:
        self._games.clear()

    def _seed_chance(self, slots: Indices, keys: NDArray[np.uint64]) -> None:
        self._rng_keys[slots] = keys
        ahead = rng.uniform(keys[:, None], np.arange(_DRAWS, dtype=np.uint64)).tolist()
        for slot, draws in zip(slots.tolist(), ahead, strict=True):
            self._draws[slot] = draws
            self._drawn[slot] = 0

    def _advance(self, slots: Indices, order: list[int], moves: Iterable[Any]) -> list[int]:
        """Play each slot's move, if any, and then chance. Returns the slots that ended.

        It is one loop, so that each state is fetched from memory once.
        """
        states = self._games
        movers = self._movers
        progress = self.progress
        look = self._look
        tensor = self._tensor
        players = self._players
        count = len(players)
        in_turn = self._in_turn
        ended = []
        shown = []
        counts = []
        seen = bytearray()
        legal: list[int] = []
        for slot, move in zip(order, moves, strict=False):
            progress[SLOT] = slot
            state = states[slot]
            mover = movers[slot]
            if mover >= 0:
                _apply(state, move if in_turn else move[mover])
            elif mover == SIMULTANEOUS:
                state.apply_actions(move)
            mover = _mover_of(state)
            if mover == CHANCE:
                mover = self._play_chance(slot, state)
            movers[slot] = mover
            if mover == TERMINAL:
                ended.append(slot)
            for player in (mover,) if mover >= 0 else players:
                look(state, player)
                seen += tensor
                shown.append(slot * count + player)
                if mover == TERMINAL:
                    counts.append(0)
                else:
                    allowed = _legal_in(state) if mover >= 0 else _legal_in(state, player)
                    counts.append(len(allowed))
                    legal += allowed
        self._fill_frame(slots, _indices(shown), seen, _indices(counts), _indices(legal))
        return ended

    def _fill_frame(
        self, slots: Indices, rows: Indices, seen: bytearray, counts: Indices, legal: Indices
    ) -> None:
        """`rows` count through all slots' seats. Each has a tensor, and `counts` legal actions."""
        acting = self.frame.acting
        observation = self.frame.observation
        mask = self.frame.mask
        width = observation.shape[2]
        observation.reshape(-1, width)[rows] = np.frombuffer(seen, np.float32).reshape(-1, width)
        acting[slots] = mask[slots] = False
        acting.reshape(-1)[rows] = counts > 0
        mask.reshape(-1)[np.repeat(rows * mask.shape[2], counts) + legal] = True

    def _play_chance(self, slot: int, state: Any) -> int:
        draws = self._draws[slot]
        drawn = self._drawn[slot]
        mover = CHANCE
        while mover == CHANCE:
            if drawn == len(draws):
                counters = np.arange(drawn, 8 * drawn, dtype=np.uint64)
                draws += rng.uniform(self._rng_keys[slot : slot + 1], counters).tolist()
            left = draws[drawn]
            drawn += 1
            for outcome, probability in _outcomes_of(state):  # noqa: B007
                left -= probability
                if left < 0:
                    break
            _apply(state, outcome)
            mover = _mover_of(state)
        self._drawn[slot] = drawn
        return mover


def _indices(values: list[int]) -> Indices:
    return np.fromiter(values, np.int64, len(values))


def observer(game: Any) -> tuple[Callable[[Any, int], None], memoryview]:
    """A function of a state and a player, and the buffer that it fills with what they see.

    That is the information state where the game has one, as in OpenSpiel's `rl_environment`.
    """
    recall = game.get_type().provides_information_state_tensor
    tensor = np.zeros(tensor_size(game), np.float32)
    if not hasattr(game, "make_py_observer"):
        kind = pyspiel.IIGObservationType(perfect_recall=True) if recall else None
        # This spares a list of Python floats, which costs more than the move itself.
        fast = make_observation(game, kind)
        if fast and fast.tensor is not None and fast.tensor.size == tensor.size:
            return fast.set_from, fast.tensor.data

    def look(state: Any, player: int) -> None:
        tensor[:] = (state.information_state_tensor if recall else state.observation_tensor)(player)

    return look, tensor.data


def tensor_size(game: Any) -> int:
    if game.get_type().provides_information_state_tensor:
        return game.information_state_tensor_size()
    return game.observation_tensor_size()
