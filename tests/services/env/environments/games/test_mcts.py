import numpy as np
import pytest

from scrimmage.services.env.environments.games import mcts
from scrimmage.services.env.environments.games.rules.empire import PLAIN, SOLDIER
from tests.services.env.environments.games.playing import (
    move,
    outcomes,
    play,
    reasons,
    start,
    start_manual,
    turns,
)


def search(table, simulations, rows=1):
    env, keys = table.env, np.arange(rows, dtype=np.uint64)
    return mcts.search(env.game, env.states[[0] * rows], keys, env.spec.mask_size, simulations)


def test_2000_simulations_never_lose_tictactoe_to_random():
    assert not (play("tictactoe", ["mcts:2000", "random"], 500).winner == 1).any()
    assert not (play("tictactoe", ["random", "mcts:2000"], 500).winner == 0).any()


def test_more_simulations_play_better():
    assert (play("connect4", ["random", "mcts:100"], 200).winner == 1).mean() > 0.97
    assert (play("connect4", ["mcts:30", "mcts:500"], 100).winner == 1).mean() > 0.85


def test_a_choice_depends_on_its_key_alone():
    table = start_manual("connect4")
    many = search(table, 20, rows=50).actions
    np.testing.assert_array_equal(search(table, 20, rows=7).actions, many[:7])
    assert len(set(many)) > 3


def test_one_simulation_picks_any_legal_move():
    table = start_manual("tictactoe")
    move(table, 4)
    assert set(search(table, 1, rows=200).actions) == {0, 1, 2, 3, 5, 6, 7, 8}


def test_it_stops_once_it_has_proved_a_win():
    table = start_manual("tictactoe")
    move(table, 0)
    move(table, 1)
    found = search(table, 10**6, rows=5)
    assert set(found.actions) <= {3, 4, 6}
    assert (found.simulations < 10**4).all()


def test_a_full_tree_goes_on_simulating(monkeypatch):
    monkeypatch.setattr(mcts, "MAX_NODES", 20)
    found = search(start_manual("connect4"), 20_000)
    assert (found.simulations[0], found.actions[0]) == (20_000, 3)


@pytest.mark.slow
def test_it_finds_a_win_of_three_moves_in_one_turn():
    table = start("empire", ["mcts:3000", "random"], 3, max_turns=1)
    states = table.env.states
    states["terrain"] = PLAIN
    for cell in (4 * 7 + 5, 5 * 7 + 6, 6 * 7 + 5):
        states["army"][:, cell], states["unit"][:, cell] = 0, SOLDIER
        states["health"][:, cell] = states["ready"][:, cell] = 1
    turn = table.observe(np.arange(3))
    turn.actions[:] = table.spec.action_names.index("north_1_1")
    table.step(turn)
    assert {seat for turn in turns(table) for seat in turn.seat} == {0}
    assert reasons(table) == ["capital_captured"] * 3


@pytest.mark.slow
def test_it_beats_random_at_empire_within_the_turn_limit():
    table = start("empire", ["random", "mcts:40"], 16, max_turns=10)
    assert max(table.frame.turn.max() for _ in turns(table)) == 10
    assert (outcomes(table).winner == 1).mean() >= 0.75


def test_it_always_answers_an_edge_opening_soundly():
    """The hardest position for it: four of the eight replies lose, but only to exact play."""
    table = start_manual("tictactoe")
    move(table, 1)
    assert set(search(table, 2000, rows=500).actions) <= {0, 2, 4, 7}
