"""Finds and describes OpenSpiel's games, in which each player is a side."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
import pyspiel

from scrimmage.services.env.environments.adapters.arguments import (
    bad_arguments,
    check_arguments,
    file_argument,
)
from scrimmage.services.env.environments.adapters.batch import EnvFactory
from scrimmage.services.env.environments.adapters.open_spiel_batch import SpielBatch, tensor_size
from scrimmage.services.env.environments.adapters.open_spiel_walker import SpielWalker
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvEntry, EnvSpec, Side
from scrimmage.shared.contracts.errors import ScrimmageError

Type = pyspiel.GameType
_NESTED_GAMES = ("game", "stage_game", "universal_poker_game_string")


def entries() -> list[EnvEntry]:
    return [
        EnvEntry(id=f"openspiel:{kind.short_name}", description=f"OpenSpiel: {kind.long_name}")
        for kind in pyspiel.registered_games()
        if _obstacle(kind) is None and "filename" not in kind.parameter_specification
    ]


def find(name: str, choice: EnvChoice) -> EnvFactory | None:
    if name.partition("(")[0] not in pyspiel.registered_names():
        return None
    written = _parsed(name)
    if twice := written.keys() & choice.args.keys():
        raise bad_arguments(f"{min(twice)!r} is set by the id {name!r:.100} already.")
    parameters = _parameters(choice.args | written)
    try:
        game = _load(parameters)
    except (pyspiel.SpielError, TypeError) as error:
        raise bad_arguments(f"OpenSpiel refused them for {name}: {error!s:.600}") from None
    if obstacle := _obstacle(game.get_type()):
        raise ScrimmageError("unsupported_env", f"openspiel:{name} cannot be played: {obstacle}.")
    spec = _describe(f"openspiel:{name}", game)
    reload = partial(_seeded, parameters) if _is_reseeded(game) else None
    walker = partial(SpielWalker, spec, game)
    return EnvFactory(spec, lambda slots, render: SpielBatch(spec, slots, game, reload), walker)


def _describe(env_id: str, game: Any) -> EnvSpec:
    kind = game.get_type()
    spaces = {
        "observation_space": Space.box(-np.inf, np.inf, (tensor_size(game),)),
        "action_space": Space.discrete(game.num_distinct_actions()),
    }
    sampled = kind.chance_mode == Type.ChanceMode.SAMPLED_STOCHASTIC
    # A search from the true state would see hidden cards.
    information = _information(kind)
    searchable = (
        information == "perfect" and kind.reward_model == Type.RewardModel.TERMINAL and not sampled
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
        max_slots=1024,
        step_cost="cheap",
        copyable=not sampled,  # A copy would share the generator of a game that draws for itself.
        information=information,
        masked=True,
        uses_seed=kind.chance_mode != Type.ChanceMode.DETERMINISTIC,
        deterministic=not sampled or _is_reseeded(game),
        return_bounds=bounds if np.isfinite(bounds).all() and bounds[0] < bounds[1] else None,
        bots=("mcts",) if searchable else (),
    )


def _information(kind: Any) -> Literal["perfect", "hidden", "simultaneous"]:
    if kind.dynamics != Type.Dynamics.SEQUENTIAL:
        return "simultaneous"
    return "perfect" if kind.information == Type.Information.PERFECT_INFORMATION else "hidden"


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


def _seeded(parameters: dict[str, Any], seed: int) -> Any:
    return _load(parameters | {"rng_seed": seed % 2**31})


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
