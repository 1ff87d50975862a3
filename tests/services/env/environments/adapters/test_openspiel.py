from collections import Counter
from contextlib import closing

import numpy as np
import pyspiel
import pytest
from open_spiel.python.rl_environment import Environment

from scrimmage.services.env.environments.catalog import Catalog
from tests.services.env.environments.adapters.playing import choose, play


@pytest.mark.parametrize(
    "name",
    [
        "kuhn_poker",
        "kuhn_poker(players=3)",
        "leduc_poker",
        "connect_four",
        "goofspiel(num_cards=4,players=3)",
        "cliff_walking",
        "blackjack",
        "misere(game=tic_tac_toe())",
    ],
)
def test_recorded_actions_replay_in_openspiel(catalog, name):
    game = pyspiel.load_game(name)
    tensor = "information_state" if Environment(game).use_observation is False else "observation"
    for episode in play(catalog, f"openspiel:{name}", range(12)):
        state, history = game.new_initial_state(), episode.info["history"]

        def deal(state=state, history=history):
            while state.is_chance_node():
                state.apply_action(history[len(state.history())])

        for step, actions in enumerate(episode.actions):
            deal()
            if state.is_terminal():
                assert episode.length == 1
                break
            for player, seen in episode.observations[step].items():
                assert seen.tolist() == getattr(state, f"{tensor}_tensor")(player)
                assert episode.masks[step][player] == state.legal_actions_mask(player)
            if state.is_simultaneous_node():
                state.apply_actions([actions[player] for player in sorted(actions)])
            else:
                state.apply_action(actions[state.current_player()])
        deal()
        assert state.is_terminal() and not episode.truncated
        assert episode.returns == state.returns()


def test_chance_is_fair_and_follows_the_seed(catalog):
    episodes = play(catalog, "openspiel:kuhn_poker", range(1200), slots=200)
    deals = Counter(tuple(episode.info["history"][:2]) for episode in episodes)
    assert len(deals) == 6 and all(150 < count < 250 for count in deals.values())
    again = play(catalog, "openspiel:kuhn_poker", range(30), slots=1)
    assert [e.info for e in again] == [e.info for e in episodes[:30]]


def test_a_game_that_draws_its_own_chance_is_seeded_too(catalog):
    one, same, other = play(catalog, "openspiel:negotiation", [1, 1, 2], max_steps=1)
    assert np.array_equal(one.observations[0][0], same.observations[0][0])
    assert not np.array_equal(one.observations[0][0], other.observations[0][0])


@pytest.mark.slow
def test_a_game_written_in_python_comes_as_a_plugin():
    with closing(Catalog(["open_spiel.python.games.kuhn_poker"])) as catalog:
        ported = play(catalog, "openspiel:python_kuhn_poker", range(20))
        original = play(catalog, "openspiel:kuhn_poker", range(20))
    assert [(e.info, e.returns) for e in ported] == [(e.info, e.returns) for e in original]


def test_mcts_plays_only_where_it_cannot_peek(catalog):
    assert "mcts" not in catalog.describe(choose("openspiel:kuhn_poker")).bots
    games = play(catalog, "openspiel:tic_tac_toe", range(20), ["mcts:300", "random"])
    winners = Counter(game.winner for game in games)
    assert winners[1] == 0 and winners[0] >= 17
    assert play(catalog, "openspiel:tic_tac_toe", [0], ["mcts:1", "mcts:1"])[0].length >= 5
