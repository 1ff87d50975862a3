from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import label

from scrimmage.services.env.environments.games.rules.empire import MOUNTAIN, NOBODY, PLAIN, SOLDIER
from tests.services.env.environments.games.playing import (
    move,
    outcomes,
    reasons,
    start,
    start_manual,
    turns,
)


def order(table, *names):
    for name in names:
        move(table, table.spec.action_names.index(name))


def offered(table):
    mask = table.frame.mask[0, table.frame.acting[0]][0]
    return {table.spec.action_names[action] for action in np.flatnonzero(mask)}


def flat_map(**args):
    table = start_manual("empire", **args)
    table.env.state(0).terrain[:] = PLAIN
    table.env.game.legal(table.env.state(0), 0, table.frame.mask[0, 0])
    return table


def test_maps_are_symmetric_varied_and_passable():
    maps = start("empire", ["random"] * 2, 1000).env.states["terrain"].reshape(-1, 7, 7)
    assert (maps == maps[:, ::-1, ::-1]).all()
    assert len(np.unique(maps, axis=0)) > 990
    for terrain in maps:
        regions, _ = label(terrain != MOUNTAIN)
        assert regions[1, 1] == regions[5, 5] != 0


def test_both_sides_open_with_the_same_view_and_moves():
    table = start_manual("empire")
    view, moves = table.frame.observation[0, 0].copy(), offered(table)
    order(table, "end_turn")
    assert offered(table) == moves
    np.testing.assert_array_equal(table.frame.observation[0, 1, : 9 * 49], view[: 9 * 49])


def test_a_settler_founds_a_city_three_steps_from_any_other():
    table = flat_map()
    order(table, "east_1_2")
    assert not any(name.endswith("_1_3") for name in offered(table))
    order(table, "end_turn", "end_turn")
    assert "found_city_1_3" not in offered(table)
    order(table, "east_1_3", "end_turn", "end_turn", "found_city_1_4")
    assert table.env.events(0) == [{"type": "city_founded", "side": 0, "row": 1, "column": 4}]
    assert table.env.info(0) == {
        "turn": 2,
        "max_turns": 100,
        "gold": [5, 4],
        "cities": [2, 1],
        "units": [1, 2],
    }
    order(table, "build_soldier_1_4", "end_turn", "end_turn")
    assert table.env.info(0)["gold"][0] == 2


def test_two_blows_kill_the_garrison_and_a_third_soldier_takes_the_capital():
    table = flat_map()
    state = table.env.state(0)
    for cell in (4 * 7 + 5, 5 * 7 + 6, 6 * 7 + 5):
        state.army[cell], state.unit[cell], state.health[cell] = 0, SOLDIER, 3
    order(table, "end_turn", "end_turn", "south_4_5")
    assert table.env.events(0) == []
    order(table, "west_5_6")
    where = {"side": 1, "row": 5, "column": 5}
    assert table.env.events(0) == [{"type": "unit_lost", "unit": "soldier"} | where]
    order(table, "north_6_5")
    assert table.env.events(0) == [{"type": "city_captured"} | where]
    assert reasons(table) == ["capital_captured"]
    assert outcomes(table).returns.tolist() == [[1, -1]]


@pytest.mark.parametrize(("founding", "winner"), [([], -1), (["found_city_1_4"], 1)])
def test_at_max_turns_more_cities_win(founding, winner):
    table = flat_map(max_turns=3)
    order(table, "end_turn", "east_1_2", "end_turn", "end_turn", "east_1_3", "end_turn")
    order(table, "end_turn", *founding, "end_turn")
    assert (reasons(table), table.frame.turn[0]) == (["max_turns"], 3)
    assert outcomes(table).winner[0] == winner


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.integers(0, 2**32), st.tuples(*[st.sampled_from(["random", "scripted"])] * 2))
def test_events_account_for_every_city_and_unit(seed, bots):
    table = start("empire", bots, seed=seed, max_turns=25)
    state, count = table.env.state(0), Counter()
    for _ in turns(table):
        count.update((event["type"], event["side"]) for event in table.env.events(0))
        for side in range(2):
            founded = count["city_founded", side]
            cities = 1 + founded + count["city_captured", 1 - side] - count["city_captured", side]
            units = 2 + count["unit_built", side] - count["unit_lost", side] - founded
            assert (state.city == side).sum() == state.cities[side] == cities
            assert (state.army == side).sum() == state.units[side] == units <= 8
            assert 0 <= state.gold[side] <= 20
        occupied = state.army != NOBODY
        assert (state.health[occupied] > 0).all()
        assert (state.terrain[occupied] != MOUNTAIN).all()
        assert (state.army[state.ready == 1] == state.mover).all()
    assert not outcomes(table).truncated[0]
