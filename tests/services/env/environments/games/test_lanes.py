import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrimmage.services.env.environments.games.rules.lanes import BASE, FORWARD, MAP, RESPAWN_TURNS
from tests.services.env.environments.games.playing import (
    move,
    outcomes,
    play,
    reasons,
    start,
    start_manual,
    turns,
)

FIRST_ENEMY = slice(29, 33)


def wait(table):
    move(table, [0, 0])


def placed(episodes=1, **columns):
    """A table with some seats, named as `seat3=x`, standing in the middle lane."""
    table = start_manual("lanes", episodes)
    for name, x in columns.items():
        seat = int(name.removeprefix("seat"))
        table.env.states["x"][:, seat], table.env.states["y"][:, seat] = x, 3
    wait(table)
    return table


def fire(table, targets):
    turn = table.observe(np.flatnonzero(table.slot_state.live))
    turn.actions[:, 1] = [targets.get(seat, 0) for seat in turn.seat]
    table.step(turn)


@pytest.mark.parametrize(("gap", "seen", "in_range"), [(2, 1, 1), (3, 1, 0), (4, 1, 0), (5, 0, 0)])
def test_sight_and_range(gap, seen, in_range):
    frame = placed(seat0=6, seat5=6 + gap).frame
    for seat in (0, 5):
        assert frame.observation[0, seat, FIRST_ENEMY].tolist() == [seen, seen * gap / 16, 0, seen]
        assert frame.mask[0, seat, 6] == in_range


def test_what_is_out_of_sight_leaves_no_trace():
    near, far = placed(seat0=6, seat5=11), placed(seat0=6, seat5=14)
    far.env.states["bases"][:, 1], far.env.states["health"][:, 5] = 3, 1
    wait(near)
    wait(far)
    np.testing.assert_array_equal(near.frame.observation[0, :5], far.frame.observation[0, :5])


def test_forward_leads_to_the_enemy_on_both_sides():
    table = start_manual("lanes")
    move(table, [FORWARD, 0])
    assert table.env.state(0).x.tolist() == [1] * 5 + [15] * 5


def test_shots_are_simultaneous_and_three_in_four_hit():
    table = placed(2000, seat0=7, seat5=9)
    table.env.states["health"][:, [0, 5]] = 1
    fire(table, {0: 1, 5: 1})
    down = table.env.states["health"][:, [0, 5]] == 0
    assert down.mean(axis=0) == pytest.approx([0.75, 0.75], abs=0.035)
    assert down.all(axis=1).mean() == pytest.approx(0.75**2, abs=0.035)
    slot = np.flatnonzero(~down[:, 0] & down[:, 1])[0]
    assert table.env.events(slot) == [{"type": "hero_down", "side": 1, "seat": 5}]
    assert table.frame.reward[slot] == pytest.approx([0.55] + [0.5] * 4 + [-0.5] * 5)


def test_a_fallen_hero_can_only_wait_and_returns_at_its_base():
    table = placed(seat0=7)
    state = table.env.state(0)
    state.health[0] = 0
    for _ in range(RESPAWN_TURNS):
        wait(table)
        assert np.flatnonzero(table.frame.mask[0, 0]).tolist() == [0, 5]
    wait(table)
    assert (state.x[0], state.health[0]) == (0, 6)


def test_a_fallen_base_loses():
    table = placed(seat0=14)
    while table.slot_state.live[0]:
        fire(table, {0: BASE})
    assert table.env.events(0) == [
        {"type": "base_damaged", "side": 1, "health": 0},
        {"type": "base_destroyed", "side": 1},
    ]
    assert (reasons(table), outcomes(table).winner[0]) == (["base_destroyed"], 0)
    assert outcomes(table).returns[0] == pytest.approx([1 + 20 * 0.05 / 5, -1])


@pytest.mark.parametrize(("bases", "winner"), [((20, 20), -1), ((19, 20), 1)])
def test_at_max_turns_the_healthier_base_wins(bases, winner):
    table = start_manual("lanes", max_turns=1)
    table.env.state(0).bases[:] = bases
    wait(table)
    assert (reasons(table), outcomes(table).winner[0]) == (["max_turns"], winner)


def test_the_winner_may_have_the_lower_return():
    ended = play("lanes", ["scripted"] * 2, 500)
    decided = ended.winner >= 0
    assert (ended.winner[decided] != ended.returns[decided].argmax(axis=1)).any()


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 2**32), st.tuples(*[st.sampled_from(["random", "scripted"])] * 2))
def test_heroes_walk_a_cell_at_a_time_and_bases_never_heal(seed, bots):
    table = start("lanes", bots, seed=seed, max_turns=80)
    state = table.env.state(0)
    before = table.env.states.copy()[0]
    for _ in turns(table):
        assert all(
            MAP[y][x] == "." and min(x, y) >= 0 for x, y in zip(state.x, state.y, strict=True)
        )
        walked = abs(state.x - before["x"]) + abs(state.y - before["y"])
        assert (walked[before["health"] > 0] <= 1).all()
        assert ((state.health == 0) == (state.respawn > 0)).all()
        assert (state.bases == before["bases"] - state.base_hits).all()
        before = table.env.states.copy()[0]
