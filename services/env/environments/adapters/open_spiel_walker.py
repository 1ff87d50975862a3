"""Walks an OpenSpiel game. Simultaneous moves are made in turn, with the earlier ones unseen."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.batch import MOVES, AdapterBatch
from scrimmage.services.env.environments.adapters.open_spiel_batch import (
    SIMULTANEOUS,
    Type,
    observer,
)
from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.environments.trees import (
    CHANCE,
    ENDED,
    UNLISTED_CHANCE,
    Nodes,
    Walker,
    not_walkable,
)
from scrimmage.shared.contracts.environments.specs import EnvSpec


class SpielWalker(Walker):
    """A state is a pair: OpenSpiel's, and the simultaneous moves that were made in it so far."""

    def __init__(self, spec: EnvSpec, game: Any) -> None:
        if game.get_type().chance_mode == Type.ChanceMode.SAMPLED_STOCHASTIC:
            raise not_walkable(spec, UNLISTED_CHANCE)
        self.spec = spec
        self._game = game
        self._look, self._tensor = observer(game)
        self._knows = _information(game.get_type())

    def root(self) -> NDArray[Any]:
        return np.fromiter([(self._game.new_initial_state(), ())], object)

    def after(self, states: NDArray[Any], actions: Indices) -> NDArray[Any]:
        return np.fromiter(map(self._child, states, actions.tolist()), object, len(states))

    def describe(self, states: NDArray[Any]) -> Nodes:
        AdapterBatch.progress[MOVES] += 1  # The worker's deadline is for a batch.
        movers = []
        counts = []
        information = []
        returns = []
        seen = bytearray()
        actions: list[int] = []
        chances: list[float] = []
        for state, made in states:
            mover = state.current_player()
            if mover == ENDED:
                legal: Any = []
                returns.append(state.returns())
            elif mover == CHANCE:
                legal, odds = zip(*state.chance_outcomes(), strict=True)
                chances += odds
            else:
                mover = len(made) if mover == SIMULTANEOUS else mover
                # A player who sits a simultaneous move out is given action 0, as in play.
                legal = state.legal_actions(mover) or [0]
                chances += [1.0] * len(legal)
                self._look(state, mover)
                seen += self._tensor
                information.append(self._knows(state, mover))
            movers.append(mover)
            counts.append(len(legal))
            actions += legal
        return Nodes(
            mover=np.array(movers, np.int64),
            counts=np.array(counts, np.int64),
            actions=np.array(actions, np.int64),
            chances=np.array(chances),
            observations=np.frombuffer(seen, np.float32).reshape(-1, len(self._tensor)),
            information=information,
            returns=np.array(returns).reshape(-1, len(self.spec.sides)),
        )

    def _child(self, pair: tuple[Any, tuple[int, ...]], action: int) -> tuple[Any, tuple[int, ...]]:
        state, made = pair
        if not state.is_simultaneous_node():
            return state.child(action), ()
        if len(made := (*made, action)) < len(self.spec.sides):
            return state, made
        state = state.clone()
        state.apply_actions(made)
        return state, ()


def _information(kind: Any) -> Callable[[Any, int], str]:
    """What a player knows in a state, which may be more than a policy's tensor holds."""
    if kind.provides_information_state_string:
        return lambda state, player: state.information_state_string(player)
    if kind.information == Type.Information.PERFECT_INFORMATION:
        return lambda state, player: state.history_str()
    return lambda state, player: ""
