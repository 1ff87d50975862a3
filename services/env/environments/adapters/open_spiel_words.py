"""An OpenSpiel state in words, as one player may know it."""

from typing import Any

import pyspiel

from scrimmage.services.env.environments.contract import SeatWords

Type = pyspiel.GameType

_RULES = {
    "kuhn_poker": (
        "Each player antes 1 chip and is dealt one card, from a deck numbered upwards from 0 that "
        "has one card more than there are players. In turn, each may Pass or Bet 1 chip. After a "
        "bet, Bet calls and Pass folds. The highest card that has not folded takes the pot. Your "
        "view is your card's number, followed by the moves so far: p for Pass and b for Bet."
    ),
    "leduc_poker": (
        "Each player antes 1 chip and gets one private card. Cards are numbered from 0, and each "
        "two in a row (0 and 1, 2 and 3, and so on) have the same rank. There is a round of "
        "betting with raises of 2, a public card, and a round with raises of 4; each round allows "
        "two raises. A pair with the public card wins, and otherwise the higher rank."
    ),
    "tic_tac_toe": "Three of your marks in a line win. Player 0 is x, and cells are (row,column).",
    "connect_four": "A piece drops down its column, and four in a line win. Player 0 is x.",
}
"""OpenSpiel has no text of a game's rules. For other games, a model must know them by name."""


def seat_words(state: Any, player: int) -> SeatWords:
    game = state.get_game()
    kind = game.get_type()
    count = game.num_players()
    players = f"{count} players" if count > 1 else "one player"
    rules = [
        f"The game is {kind.long_name} (OpenSpiel's {game}), for {players}.",
        _RULES.get(kind.short_name, ""),
        "Play for the highest payoff.",
    ]
    words = SeatWords(
        rules=" ".join(filter(None, rules)),
        legal=[
            state.action_to_string(player, each).strip() for each in state.legal_actions(player)
        ],
    )
    if view := _view(state, kind, player):
        words["view"] = f"You are player {player}. Your view:\n{view}"
    return words


def _view(state: Any, kind: Any, player: int) -> str | None:
    """What the player knows, as text. `str(state)` is never used, since it shows hidden cards."""
    hidden = kind.information != Type.Information.PERFECT_INFORMATION
    # With nothing hidden, the information state is a bare list of moves, and the other is a board.
    if kind.provides_information_state_string and (hidden or not kind.provides_observation_string):
        return state.information_state_string(player)
    return state.observation_string(player) if kind.provides_observation_string else None
