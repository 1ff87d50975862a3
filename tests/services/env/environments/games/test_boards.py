from fractions import Fraction

import numpy as np
import pettingzoo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrimmage.services.env.environments.contract import DRAW
from scrimmage.shared.contracts.environments.spaces import Space
from tests.services.env.environments.games.playing import (
    move,
    outcomes,
    play,
    reasons,
    start_manual,
)

PEERS = {"tictactoe": "classic/tictactoe-v3", "connect4": "classic/connect_four-v3"}
FULL_CONNECT4 = (
    [0, 1] * 3 + [2, 3] * 3 + [4, 5] * 3 + [6] + [0, 1] * 3 + [2, 3] * 3 + [4, 5] * 3 + [6] * 5
)


def play_both(game, pick):
    """Play `pick(legal)` here and in PettingZoo, comparing everything after each move."""
    table, theirs = start_manual(game), pettingzoo.make("aec", PEERS[game])
    theirs.reset()
    frame, agents = table.frame, theirs.possible_agents
    space = theirs.observation_space(agents[0])["observation"]
    assert table.spec.sides[0].observation_space == Space.box(0, 1, space.shape, space.dtype)
    while table.slot_state.live[0]:
        seat = agents.index(theirs.agent_selection)
        seen = theirs.observe(agents[seat])
        assert np.flatnonzero(frame.acting[0]).tolist() == [seat]
        np.testing.assert_array_equal(frame.observation[0, seat], seen["observation"].ravel())
        np.testing.assert_array_equal(frame.mask[0, seat], seen["action_mask"])
        action = pick(np.flatnonzero(seen["action_mask"]).tolist())
        theirs.step(action)
        move(table, action)
        assert frame.reward[0].tolist() == [theirs.rewards[agent] for agent in agents]
        assert all(theirs.terminations.values()) != table.slot_state.live[0]
    for seat, agent in enumerate(agents):
        last = theirs.observe(agent)["observation"].ravel()
        np.testing.assert_array_equal(frame.observation[0, seat], last)
    return table


@pytest.mark.parametrize("game", PEERS)
@settings(derandomize=True, deadline=None, max_examples=40)
@given(data=st.data())
def test_follows_pettingzoo_move_for_move(game, data):
    play_both(game, lambda legal: data.draw(st.sampled_from(legal)))


def test_a_full_connect4_board_is_a_draw():
    moves = iter(FULL_CONNECT4)
    table = play_both("connect4", lambda legal: next(moves))
    assert reasons(table) == ["board_full"]
    assert not outcomes(table).truncated[0]


def test_the_whole_tictactoe_tree_has_the_known_odds():
    env = start_manual("tictactoe", 201_000).env
    frame, slots, ways = env.frame, np.arange(1), 1
    odds, games = dict.fromkeys([0, 1, DRAW], Fraction(0)), 0
    actions = np.zeros((len(env.states), 2, 1), np.int64)
    for ply in range(9):
        parents, cells = np.nonzero(frame.mask[slots, ply % 2])
        children, ways = np.arange(len(cells)), ways * (9 - ply)
        env.states[children], actions[children, ply % 2, 0] = env.states[slots[parents]], cells
        env.step(children, actions)
        over = frame.status[children] != 0
        games, slots = games + over.sum(), children[~over]
        for winner in odds:
            odds[winner] += Fraction(int((frame.winner[children[over]] == winner).sum()), ways)
    assert games == 255_168
    assert odds == {0: Fraction(737, 1260), 1: Fraction(121, 420), DRAW: Fraction(8, 63)}


def test_random_connect4_has_the_known_odds():
    ended = play("connect4", ["random", "random"], 60_000)
    draws, first, second = np.bincount(ended.winner + 1) / len(ended.winner)
    assert (first, second) == pytest.approx((0.5558, 0.4416), abs=0.007)
    assert draws == pytest.approx(0.0026, abs=0.0007)
    assert ended.length.mean() == pytest.approx(21.32, abs=0.1)


@pytest.mark.parametrize(
    ("game", "moves", "best"),
    [
        ("tictactoe", [0, 3, 1, 4], 2),
        ("tictactoe", [0, 8, 1], 2),
        ("connect4", [0, 3, 0, 3, 0, 3], 0),
        ("connect4", [6, 3, 6, 3, 6], 6),
    ],
)
@pytest.mark.parametrize("bot", ["scripted", "mcts:300"])
def test_bots_win_if_they_can_and_block_if_they_must(game, moves, best, bot):
    table, slots = start_manual(game, 20), np.arange(20)
    for action in moves:
        move(table, action)
    seats = np.full(20, len(moves) % 2)
    assert (table.env.act(bot, slots, seats, slots.astype(np.uint64)) == best).all()


def test_the_scene_shows_the_winning_line():
    table = start_manual("connect4")
    for action in [0, 0, 1, 1, 2, 2, 3]:
        move(table, action)
    view = table.env.render(0)
    assert view["state"]["line"] == [[5, 0], [5, 1], [5, 2], [5, 3]]
    assert view["state"]["last"] == [5, 3]
    assert view["text"].splitlines()[-3:] == ["O O O . . . .", "X X X X . . .", "0 1 2 3 4 5 6"]
