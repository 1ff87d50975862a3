"""OpenSpiel: each player is a side. Chance nodes are played here, from the episode's seed."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pyspiel
from numpy.typing import NDArray

from scrimmage.services.env.adapters.arguments import bad_arguments, check_arguments, file_argument
from scrimmage.services.env.adapters.batch import MOVES, SLOT, Batch, Blueprint
from scrimmage.services.env.contract import TERMINATED, Indices, View
from scrimmage.shared import rng
from scrimmage.shared.environments import EnvChoice, EnvEntry, EnvSpec, Side
from scrimmage.shared.errors import ScrimmageError
from scrimmage.shared.spaces import Space

Type = pyspiel.GameType
CHANCE, SIMULTANEOUS, TERMINAL = (
    int(getattr(pyspiel.PlayerId, name)) for name in ("CHANCE", "SIMULTANEOUS", "TERMINAL")
)
# Binding a method for each call would cost a tenth of a cheap game's step.
_mover_of, _legal_in = pyspiel.State.current_player, pyspiel.State.legal_actions
_apply, _outcomes_of = pyspiel.State.apply_action, pyspiel.State.chance_outcomes
_NESTED_GAMES = ("game", "stage_game", "universal_poker_game_string")
_DRAWS = 4
"""How many of an episode's random numbers are drawn ahead at its start."""
_UCT_C, _SEARCH_MEGABYTES = 2.0, 500


def entries() -> list[EnvEntry]:
    return [
        EnvEntry(id=f"openspiel:{kind.short_name}", description=f"OpenSpiel: {kind.long_name}")
        for kind in pyspiel.registered_games()
        if _obstacle(kind) is None and "filename" not in kind.parameter_specification
    ]


def find(name: str, choice: EnvChoice) -> Blueprint | None:
    if name.partition("(")[0] not in pyspiel.registered_names():
        return None
    parameters = _parameters(choice.args | _parsed(name))
    try:
        game = _load(parameters)
    except (pyspiel.SpielError, TypeError) as error:
        raise bad_arguments(f"OpenSpiel refused them for {name}: {error!s:.600}") from None
    if obstacle := _obstacle(game.get_type()):
        raise ScrimmageError("unsupported_env", f"openspiel:{name} cannot be played: {obstacle}.")
    spec = _describe(f"openspiel:{name}", game)
    return Blueprint(spec, lambda slots, render: SpielBatch(spec, slots, game, parameters))


class SpielBatch(Batch):
    def __init__(self, spec: EnvSpec, slots: int, game: Any, parameters: dict[str, Any]) -> None:
        super().__init__(spec, slots, game.new_initial_state)
        kind = game.get_type()
        self._parameters = parameters if _is_reseeded(game) else None
        self._rewards_on_the_way = kind.reward_model == Type.RewardModel.REWARDS
        self._players = range(game.num_players())
        self._returns = np.zeros_like(self.frame.reward)
        self._look, self._tensor = _observer(game)
        self._cells = [row.data for seats in self.frame.observation for row in seats]
        self._in_turn = kind.dynamics == Type.Dynamics.SEQUENTIAL
        self._keys = np.zeros(slots, np.uint64)
        self._draws: list[list[float]] = [[] for _ in range(slots)]
        self._drawn = [0] * slots
        self._movers = [TERMINAL] * slots

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        order, states, progress = slots.tolist(), self._games, self.progress
        self._returns[slots] = 0
        if self.spec.uses_seed:
            self._keys[slots] = keys = rng.fold(seeds.astype(np.uint64), np.zeros(1, np.uint64))
            ahead = rng.uniform(keys[:, None], np.arange(_DRAWS, dtype=np.uint64)).tolist()
            for slot, draws in zip(order, ahead, strict=True):
                self._draws[slot], self._drawn[slot] = draws, 0
        for slot, seed in zip(order, seeds.tolist(), strict=True):
            progress[SLOT] = slot
            states[slot] = self._build() if self._parameters is None else self._reseeded(seed)
        # Chance alone may end a game. An episode needs a step, so the first player gets a pass.
        if ended := self._show(slots, order):
            self.frame.acting[ended, 0] = self.frame.mask[ended, 0, 0] = True

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        order, frame = slots.tolist(), self.frame
        states, movers, progress = self._games, self._movers, self.progress
        moves = actions.take(slots, axis=0)[..., 0] * frame.acting.take(slots, axis=0)
        in_turn = self._in_turn
        for slot, move in zip(order, (moves.sum(1) if in_turn else moves).tolist(), strict=True):
            progress[SLOT] = slot
            mover = movers[slot]
            if mover >= 0:
                _apply(states[slot], move if in_turn else move[mover])
            elif mover == SIMULTANEOUS:
                states[slot].apply_actions(move)
        ended = self._show(slots, order)
        frame.turn[slots] += 1
        frame.reward[slots] = 0
        frame.status[ended] = TERMINATED
        if scored := order if self._rewards_on_the_way else ended:
            totals = chain.from_iterable([states[slot].returns() for slot in scored])
            returns = np.fromiter(totals, np.float64).reshape(len(scored), -1)
            where = np.array(scored)
            frame.reward[where] = returns - self._returns[where]
            self._returns[where] = returns

    def act(
        self, bot: str, slots: Indices, seats: Indices, keys: NDArray[np.uint64]
    ) -> NDArray[Any]:
        """OpenSpiel's own MCTS bot, with one random rollout for each simulation."""
        simulations = int(bot.removeprefix("mcts:"))
        moves = np.zeros((len(slots), 1), np.int64)
        for row, (slot, key) in enumerate(zip(slots.tolist(), keys.tolist(), strict=True)):
            state = self._game(slot)
            self.progress[MOVES] += 1
            if not state.is_terminal():
                rollouts = pyspiel.RandomRolloutEvaluator(1, key % 2**31)
                # Its first simulation only visits the root, and leaves no move to choose.
                budget = (max(simulations, 2), _SEARCH_MEGABYTES)
                game, seed = state.get_game(), key >> 33
                search = pyspiel.MCTSBot(game, rollouts, _UCT_C, *budget, True, seed, False)
                moves[row] = search.step(state)
        return moves

    def observe(self, slots: Indices) -> None:
        for slot in slots.tolist():
            for player in self._players:
                self._look(self._game(slot), player)
                self.frame.observation[slot, player] = self._tensor

    def info(self, slot: int) -> dict[str, Any]:
        """The history holds chance's moves too, so it is kept hidden until the end."""
        return {"history": self._games[slot].history()} if self.frame.status[slot] else {}

    def render(self, slot: int) -> View:
        return {"text": str(self._game(slot))}

    def close(self) -> None:
        self._games.clear()

    def _show(self, slots: Indices, order: list[int]) -> list[int]:
        """Play chance, and copy out what the players see next. Returns the slots that ended."""
        states, movers, progress = self._games, self._movers, self.progress
        look, tensor, cells = self._look, self._tensor, self._cells
        players, count = self._players, len(self._players)
        ended, rows, legal = [], [], []
        for slot in order:
            progress[SLOT] = slot
            state = states[slot]
            mover = _mover_of(state)
            if mover == CHANCE:
                mover = self._play_chance(slot, state)
            movers[slot] = mover
            if mover >= 0:
                rows.append(row := slot * count + mover)
                legal.append(_legal_in(state))
                look(state, mover)
                cells[row][:] = tensor
                continue
            if mover == TERMINAL:
                ended.append(slot)
            for player in players:
                look(state, player)
                cells[row := slot * count + player][:] = tensor
                if mover == SIMULTANEOUS and (allowed := state.legal_actions(player)):
                    rows.append(row)
                    legal.append(allowed)
        self._mark(slots, np.array(rows, np.int64), legal)
        return ended

    def _mark(self, slots: Indices, rows: Indices, legal: list[list[int]]) -> None:
        """Mark the acting seats, which are `rows` of all slots' seats, and their legal actions."""
        acting, mask = self.frame.acting, self.frame.mask
        acting[slots] = mask[slots] = False
        acting.reshape(-1)[rows] = True
        starts = np.repeat(rows * mask.shape[2], np.fromiter(map(len, legal), np.int64, len(legal)))
        mask.reshape(-1)[starts + np.fromiter(chain.from_iterable(legal), np.int64, len(starts))] = True

    def _play_chance(self, slot: int, state: Any) -> int:
        draws, drawn, mover = self._draws[slot], self._drawn[slot], CHANCE
        while mover == CHANCE:
            if drawn == len(draws):
                counters = np.arange(drawn, 8 * drawn, dtype=np.uint64)
                draws += rng.uniform(self._keys[slot : slot + 1], counters).tolist()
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

    def _reseeded(self, seed: int) -> Any:
        parameters = {**(self._parameters or {}), "rng_seed": seed % 2**31}
        return _load(parameters).new_initial_state()


def _observer(game: Any) -> tuple[Callable[[Any, int], None], memoryview]:
    """A function of a state and a player, and the buffer that it fills with what they see.

    That is the information state where the game has one, as in OpenSpiel's `rl_environment`.
    """
    recall = game.get_type().provides_information_state_tensor
    tensor = np.zeros(_tensor_size(game), np.float32)
    if not hasattr(game, "make_py_observer"):
        kind = (pyspiel.IIGObservationType(perfect_recall=True),) if recall else ()
        # This spares a list of Python floats, which costs more than the move itself.
        if (observer := game.make_observer(*kind, {})) is not None:
            fast = pyspiel._Observation(game, observer)
            if fast.has_tensor() and memoryview(fast).nbytes == tensor.nbytes:
                return fast.set_from, np.frombuffer(fast, np.float32).data

    def look(state: Any, player: int) -> None:
        tensor[:] = (state.information_state_tensor if recall else state.observation_tensor)(player)

    return look, tensor.data


def _tensor_size(game: Any) -> int:
    if game.get_type().provides_information_state_tensor:
        return game.information_state_tensor_size()
    return game.observation_tensor_size()


def _describe(env_id: str, game: Any) -> EnvSpec:
    kind = game.get_type()
    spaces = {
        "observation_space": Space.box(-np.inf, np.inf, (_tensor_size(game),)),
        "action_space": Space.discrete(game.num_distinct_actions()),
    }
    sampled = kind.chance_mode == Type.ChanceMode.SAMPLED_STOCHASTIC
    # A search from the true state would see hidden cards.
    searchable = (
        kind.dynamics == Type.Dynamics.SEQUENTIAL
        and kind.information == Type.Information.PERFECT_INFORMATION
        and kind.reward_model == Type.RewardModel.TERMINAL
        and not sampled
    )
    bounds = game.min_utility(), game.max_utility()
    return EnvSpec(
        id=env_id,
        version=f"open_spiel {pyspiel.__version__}",
        description=f"OpenSpiel: {kind.long_name}",
        sides=tuple(
            Side(name=f"player_{player}", seats=(player,), **spaces)
            for player in range(game.num_players())
        ),
        max_steps=max(game.max_game_length(), 1),
        max_slots=1024,  # States are small and steps cheap, so large batches pay.
        masked=True,
        uses_seed=kind.chance_mode != Type.ChanceMode.DETERMINISTIC,
        deterministic=not sampled or _is_reseeded(game),
        return_bounds=bounds if np.isfinite(bounds).all() and bounds[0] < bounds[1] else None,
        bots=("mcts",) if searchable else (),
    )


def _is_reseeded(game: Any) -> bool:
    """Whether the game draws its own chance, so that each episode must load it with its seed."""
    return "rng_seed" in game.get_type().parameter_specification and (
        game.get_type().chance_mode == Type.ChanceMode.SAMPLED_STOCHASTIC
    )


def _obstacle(kind: Any) -> str | None:
    if kind.dynamics == Type.Dynamics.MEAN_FIELD:
        return "it is a mean-field game"
    if not (kind.provides_information_state_tensor or kind.provides_observation_tensor):
        return "it gives no tensor for a policy to see"
    return None


def _load(parameters: dict[str, Any]) -> Any:
    settings = dict(parameters)
    return pyspiel.load_game(settings.pop("name"), settings)


def _parsed(game_string: str) -> dict[str, Any]:
    try:
        return pyspiel.game_parameters_from_string(game_string)
    except (pyspiel.SpielError, ValueError, IndexError):
        raise bad_arguments(f"{game_string!r:.100} is not an OpenSpiel game string.") from None


def _parameters(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, with nested game strings parsed so that their parameters are checked too."""
    parameters = {}
    for name, value in given.items():
        if name in _NESTED_GAMES and isinstance(value, str):
            value = _parsed(value)
        if isinstance(value, Mapping):
            value = _parameters(value)
        elif isinstance(value, str) and "=" in value:  # It may be parsed again, as parameters.
            raise file_argument(name)
        parameters[name] = value
    check_arguments(parameters)
    return parameters
