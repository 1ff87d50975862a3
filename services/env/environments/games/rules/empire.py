"""Empire: found cities, raise an army, and take the other side's capital.

Cells are numbered row by row. The map is the same when rotated by 180 degrees. The second side
sees it and acts on it rotated, so each policy finds its own capital at the top left.
"""

from typing import Any

import numpy as np

from scrimmage.services.env.environments.contract import DRAW
from scrimmage.services.env.environments.games.game import (
    Argument,
    GameRules,
    Key,
    Row,
    State,
    equal_sides,
    finish,
    state_dtype,
)
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.rng import fold, uniform
from scrimmage.shared.runtime.jit import jitable

SIZE = 7
CELLS = SIZE * SIZE
CAPITALS = (SIZE + 1, CELLS - SIZE - 2)
PLAIN, FIELD, MOUNTAIN = range(3)
NOBODY = -1
UNITS = ("settler", "soldier")
SETTLER, SOLDIER = range(2)
COST = (4, 5)
HEALTH = (1, 3)
DAMAGE = 2
START_GOLD = (2, 2)
MAX_GOLD = 20
MAX_UNITS = 8

ORDERS = ("north", "east", "south", "west", "found_city", "build_settler", "build_soldier")
DIRECTIONS = 4
FOUND = 4
BUILD = 5
END_TURN = CELLS * len(ORDERS)
PLANES = 9
TOTALS = 4

EVENTS = ("city_founded", "unit_built", "unit_lost", "city_captured")
NO_EVENT, CITY_FOUNDED, UNIT_BUILT, UNIT_LOST, CITY_CAPTURED = range(5)
CAPITAL_CAPTURED = 1
MAX_TURNS = 2

_ROWS, _COLUMNS = np.divmod(np.arange(CELLS), SIZE)
DISTANCE = abs(_ROWS[:, None] - _ROWS) + abs(_COLUMNS[:, None] - _COLUMNS)
_STEPPED = np.arange(CELLS)[:, None] + np.array([-SIZE, 1, SIZE, -1])
NEIGHBOURS = np.where(np.take_along_axis(DISTANCE, _STEPPED % CELLS, 1) == 1, _STEPPED, -1)
"""`[cells, directions]`, with -1 off the map."""


def describe(max_turns: int) -> EnvSpec:
    observations = Space.box(0, 1, (PLANES * CELLS + TOTALS,))
    orders = [f"{order}_{cell // SIZE}_{cell % SIZE}" for cell in range(CELLS) for order in ORDERS]
    return EnvSpec(
        id="empire",
        version="1",
        description="A turn-based strategy duel: found cities, build, move, attack.",
        sides=equal_sides(["blue", "red"], observations, Space.discrete(END_TURN + 1)),
        # In a turn each unit acts once, and each free place in the army is filled once.
        max_steps=max_turns * 2 * (2 * MAX_UNITS + 1),
        masked=True,
        return_bounds=(-1, 1),
        bots=("scripted", "mcts"),
        events=EVENTS,
        action_names=(*orders, "end_turn"),
    )


@jitable
def turned(cell: int, side: int) -> int:
    """Converts between the map's cells and those that `side` sees, either way."""
    return CELLS - 1 - cell if side else cell


@jitable
def reset(state: State, key: Key) -> None:
    while True:
        for cell in range(CELLS // 2 + 1):
            draw = uniform(key, cell) if DISTANCE[cell, CAPITALS[0]] > 1 else 1.0
            terrain = MOUNTAIN if draw < 0.15 else FIELD if draw < 0.35 else PLAIN
            state.terrain[cell] = state.terrain[turned(cell, 1)] = terrain
        if _steps_to(state, CAPITALS[0], 1 << CAPITALS[1]) < CELLS:
            break
        key = fold(key, CELLS)
    for cell in range(CELLS):
        state.city[cell] = state.army[cell] = NOBODY
    for side in range(2):
        state.city[CAPITALS[side]] = side
        state.cities[side] = 1
        state.gold[side] = START_GOLD[side]
        _enlist(state, CAPITALS[side], side, SOLDIER)
        _enlist(state, turned(CAPITALS[0] + 1, side), side, SETTLER)
    _begin_turn(state, 0)


@jitable
def step(state: State, action: int) -> None:
    side = state.mover
    state.event = NO_EVENT
    if action == END_TURN:
        _end_turn(state)
        return
    seen = action // len(ORDERS)
    order = action % len(ORDERS)
    cell = turned(seen, side)
    state.ready[cell] = False
    if order < DIRECTIONS:
        _march(state, cell, turned(NEIGHBOURS[seen, order], side))
    elif order == FOUND:
        _report(state, CITY_FOUNDED, side, cell)
        _disband(state, cell)
        state.city[cell] = side
        state.cities[side] += 1
    else:
        state.gold[side] -= COST[order - BUILD]
        _enlist(state, cell, side, order - BUILD)
        _report(state, UNIT_BUILT, side, cell)


@jitable
def _march(state: State, cell: int, target: int) -> None:
    side = state.mover
    enemy = 1 - state.mover
    if state.army[target] == enemy:
        state.health[target] -= DAMAGE
        if state.health[target] > 0:
            return
        _report(state, UNIT_LOST, enemy, target)
        _disband(state, target)
        return
    state.army[target] = side
    state.army[cell] = NOBODY
    state.unit[target] = state.unit[cell]
    state.health[target] = state.health[cell]
    if state.city[target] == enemy:
        _report(state, CITY_CAPTURED, enemy, target)
        state.city[target] = side
        state.cities[side] += 1
        state.cities[enemy] -= 1
        if target == CAPITALS[enemy]:
            _decide(state, side, CAPITAL_CAPTURED)


@jitable
def _end_turn(state: State) -> None:
    state.turn += state.mover
    if state.turn < state.max_turns:
        _begin_turn(state, 1 - state.mover)
    elif state.cities[0] == state.cities[1]:
        finish(state, DRAW, MAX_TURNS)
    else:
        _decide(state, int(state.cities[1] > state.cities[0]), MAX_TURNS)


@jitable
def _begin_turn(state: State, side: int) -> None:
    state.mover = side
    gold = state.gold[side]
    for cell in range(CELLS):
        state.ready[cell] = state.army[cell] == side
        if state.city[cell] == side:
            gold += 2 if state.terrain[cell] == FIELD else 1
    state.gold[side] = min(gold, MAX_GOLD)


@jitable
def _decide(state: State, winner: int, reason: int) -> None:
    state.reward[winner] = 1.0
    state.reward[1 - winner] = -1.0
    finish(state, winner, reason)


@jitable
def _enlist(state: State, cell: int, side: int, unit: int) -> None:
    state.army[cell] = side
    state.unit[cell] = unit
    state.health[cell] = HEALTH[unit]
    state.units[side] += 1


@jitable
def _disband(state: State, cell: int) -> None:
    state.units[state.army[cell]] -= 1
    state.army[cell] = NOBODY


@jitable
def _report(state: State, event: int, side: int, cell: int) -> None:
    state.event = event
    state.event_side = side
    state.event_cell = cell


@jitable
def _is_site(state: State, cell: int) -> bool:
    """Whether a city could stand here: no other is within two steps."""
    for other in range(CELLS):
        if state.city[other] != NOBODY and DISTANCE[cell, other] <= 2:
            return False
    return state.terrain[cell] != MOUNTAIN


@jitable
def _allowed(state: State, side: int, seen: int, order: int) -> bool:
    cell = turned(seen, side)
    if order >= BUILD:
        affordable = state.gold[side] >= COST[order - BUILD] and state.units[side] < MAX_UNITS
        return affordable and state.city[cell] == side and state.army[cell] == NOBODY
    if not state.ready[cell]:
        return False
    if order == FOUND:
        return state.unit[cell] == SETTLER and _is_site(state, cell)
    target = turned(NEIGHBOURS[seen, order], side)
    if not 0 <= target < CELLS or state.terrain[target] == MOUNTAIN or state.army[target] == side:
        return False
    hostile = state.army[target] != NOBODY or state.city[target] == 1 - side
    return state.unit[cell] == SOLDIER or not hostile


@jitable
def legal(state: State, seat: int, mask: Row) -> None:
    for action in range(END_TURN):
        mask[action] = False
    mask[END_TURN] = True
    for seen in range(CELLS):
        if state.ready[turned(seen, seat)] or state.city[turned(seen, seat)] == seat:
            for order in range(len(ORDERS)):
                mask[seen * len(ORDERS) + order] = _allowed(state, seat, seen, order)


@jitable
def observe(state: State, seat: int, row: Row) -> None:
    for seen in range(CELLS):
        cell = turned(seen, seat)
        row[seen] = state.terrain[cell] == MOUNTAIN
        row[CELLS + seen] = state.terrain[cell] == FIELD
        row[2 * CELLS + seen] = state.ready[cell]
        for side in range(2):
            at = (3 if side == seat else 6) * CELLS + seen
            row[at] = state.city[cell] == side
            row[at + CELLS] = state.army[cell] == side and state.unit[cell] == SETTLER
            soldier = state.army[cell] == side and state.unit[cell] == SOLDIER
            row[at + 2 * CELLS] = state.health[cell] / HEALTH[SOLDIER] if soldier else 0.0
    at = PLANES * CELLS
    row[at] = state.gold[seat] / MAX_GOLD
    row[at + 1] = state.gold[1 - seat] / MAX_GOLD
    row[at + 2] = state.turn / state.max_turns
    row[at + 3] = seat


_NOT_FIRST_COLUMN = sum(1 << cell for cell in range(CELLS) if cell % SIZE)


@jitable
def _steps_to(state: State, start: int, goals: int) -> int:
    """The length of the way round the mountains to the nearest of `goals`, a bit a cell."""
    land = 0
    reached = 1 << start
    for cell in range(CELLS):
        land |= int(state.terrain[cell] != MOUNTAIN) << cell
    for steps in range(CELLS):
        if reached & goals:
            return steps
        sideways = (reached << 1 & _NOT_FIRST_COLUMN) | (reached & _NOT_FIRST_COLUMN) >> 1
        reached |= (sideways | reached << SIZE | reached >> SIZE) & land
    return CELLS


@jitable
def scripted(state: State, seat: int, key: Key, action: Row) -> None:
    """Settle three cities, then build soldiers and march on the nearest enemy city."""
    sites = enemy_cities = settlers = 0
    for cell in range(CELLS):
        sites |= int(_is_site(state, cell)) << cell
        enemy_cities |= int(state.city[cell] == 1 - seat) << cell
        settlers += state.army[cell] == seat and state.unit[cell] == SETTLER
    wanted = SETTLER if sites and not settlers and state.cities[seat] < 3 else SOLDIER
    best = 1.0
    action[0] = END_TURN
    for candidate in range(END_TURN):
        seen = candidate // len(ORDERS)
        order = candidate % len(ORDERS)
        if not _allowed(state, seat, seen, order):
            continue
        if order < DIRECTIONS:
            cell = turned(seen, seat)
            target = turned(NEIGHBOURS[seen, order], seat)
            goals = sites if state.unit[cell] == SETTLER else enemy_cities
            merit = _march_merit(state, cell, target, goals)
        else:
            merit = 5 if order == FOUND else order - BUILD == wanted
        if merit + uniform(key, candidate) > best:
            best = merit + uniform(key, candidate)
            action[0] = candidate


@jitable
def _march_merit(state: State, cell: int, target: int, goals: int) -> int:
    enemy = 1 - state.mover
    if state.army[target] == enemy:
        return 4 if state.health[target] <= DAMAGE else 3
    if state.city[target] == enemy:
        return 6 if target == CAPITALS[enemy] else 5
    return 2 * (_steps_to(state, target, goals) < _steps_to(state, cell, goals))


def events(state: State) -> list[dict[str, Any]]:
    if state.event == NO_EVENT:
        return []
    row, column = divmod(int(state.event_cell), SIZE)
    event = {"type": EVENTS[state.event - 1], "side": int(state.event_side)}
    unit = {"unit": UNITS[state.unit[state.event_cell]]}
    named = state.event in (UNIT_BUILT, UNIT_LOST)
    return [event | {"row": row, "column": column} | (unit if named else {})]


def info(state: State) -> dict[str, Any]:
    totals = {name: state[name].tolist() for name in ("gold", "cities", "units")}
    return {"turn": int(state.turn), "max_turns": int(state.max_turns)} | totals


_LAYERS = ("terrain", "city", "army", "unit", "health", "ready")
GAME = GameRules(
    # `city` and `army` hold the side whose city or unit is in a cell, or NOBODY.
    state=state_dtype(
        *((name, "i1", (CELLS,)) for name in _LAYERS),
        *((name, "i8", (2,)) for name in ("gold", "cities", "units")),
        *((name, "i8") for name in ("max_turns", "event", "event_side", "event_cell")),
        seats=2,
    ),
    describe=describe,
    reasons=("capital_captured", "max_turns"),
    arguments={"max_turns": Argument(default=100, low=1, high=10_000)},
    reset=reset,
    step=step,
    observe=observe,
    legal=legal,
    scripted=scripted,
    info=info,
    events=events,
)
