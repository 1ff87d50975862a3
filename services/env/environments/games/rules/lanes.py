"""Lanes: two teams of five heroes, all acting at once, fight to bring down each other's base.

The second team sees the map and acts on it mirrored, so `forward` always leads to the enemy.
"""

import math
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
from scrimmage.shared.rng import below, fold, uniform
from scrimmage.shared.runtime.jit import jitable

MAP = (
    ".................",
    "...####...####...",
    "...####...####...",
    ".................",
    "...####...####...",
    "...####...####...",
    ".................",
)
HEIGHT = len(MAP)
WIDTH = len(MAP[0])
_OPEN = np.pad([[cell == "." for cell in row] for row in MAP], 1)
BASE_X = (0, WIDTH - 1)
BASE_Y = HEIGHT // 2
YARD = 3
"""The open columns in front of each base."""

TEAM = 5
SEATS = 2 * TEAM
HERO_HEALTH = 6
BASE_HEALTH = 20
RANGE = 2
SIGHT = 4
HIT_CHANCE = 0.75
RESPAWN_TURNS = 20
HIT_REWARD = 0.05
DOWN_REWARD = 0.5
WIN_REWARD = 1.0

MOVES = ("stay", "forward", "back", "up", "down")
STAY, FORWARD, BACK, UP, DOWN = range(5)
_DX = (0, 1, -1, 0, 0)
_DY = (0, 0, 0, -1, 1)
TARGETS = ("hold_fire", *(f"attack_enemy_{enemy}" for enemy in range(TEAM)), "attack_base")
HOLD_FIRE = 0
BASE = 1 + TEAM

OWN_FIELDS = 8 + TEAM
HERO_FIELDS = 4
BASE_DESTROYED = 1
MAX_TURNS = 2


def describe(max_turns: int) -> EnvSpec:
    observations = Space.box(-1, 1, (OWN_FIELDS + (SEATS - 1) * HERO_FIELDS,))
    actions = Space.multi_discrete([len(MOVES), len(TARGETS)])
    stake = WIN_REWARD + DOWN_REWARD * TEAM * math.ceil(max_turns / RESPAWN_TURNS)
    return EnvSpec(
        id="lanes",
        version="1",
        description="Five against five for each other's base: simultaneous moves, partial views.",
        sides=equal_sides(["blue", "red"], observations, actions, seats=TEAM),
        max_steps=max_turns,
        masked=True,
        return_bounds=(-stake, stake + HIT_REWARD * max_turns),
        bots=("scripted",),
        events=("hero_down", "base_damaged", "base_destroyed"),
        action_names=MOVES + TARGETS,
    )


@jitable
def reset(state: State, key: Key) -> None:
    state.key = key
    state.bases[0] = state.bases[1] = BASE_HEALTH
    for seat in range(SEATS):
        _spawn(state, seat)


@jitable
def step(state: State, actions: Row) -> None:
    """Shots are fired from where everyone stands, and only then do the survivors move."""
    state.turn += 1
    state.base_hits[0] = state.base_hits[1] = 0
    for seat in range(SEATS):
        if actions[seat, 1] != HOLD_FIRE and _chance(state, seat) < HIT_CHANCE:
            _hit(state, seat, actions[seat, 1])
    for seat in range(SEATS):
        if state.respawn[seat] > 0:
            state.respawn[seat] -= 1
            if state.respawn[seat] == 0:
                _spawn(state, seat)
        elif state.health[seat] == 0:
            state.respawn[seat] = RESPAWN_TURNS
            _pay(state, 1 - seat // TEAM, DOWN_REWARD)
        else:
            state.x[seat] += _DX[actions[seat, 0]] * _facing(seat)
            state.y[seat] += _DY[actions[seat, 0]]
    if min(state.bases[0], state.bases[1]) == 0:
        _decide(state, BASE_DESTROYED)
    elif state.turn == state.max_turns:
        _decide(state, MAX_TURNS)


@jitable
def _hit(state: State, seat: int, target: int) -> None:
    enemies = 1 - seat // TEAM
    state.reward[seat] = HIT_REWARD
    if target == BASE:
        state.base_hits[enemies] += state.bases[enemies] > 0
        state.bases[enemies] = max(state.bases[enemies] - 1, 0)
    else:
        enemy = _enemy(seat, target)
        state.health[enemy] = max(state.health[enemy] - 1, 0)


@jitable
def _decide(state: State, reason: int) -> None:
    """The healthier base wins, whoever has gathered more reward."""
    if state.bases[0] == state.bases[1]:
        finish(state, DRAW, reason)
        return
    winner = int(state.bases[1] > state.bases[0])
    _pay(state, winner, WIN_REWARD)
    finish(state, winner, reason)


@jitable
def _pay(state: State, side: int, amount: float) -> None:
    """Each seat of `side` gains the amount, and each of the other side's loses it."""
    for seat in range(SEATS):
        state.reward[seat] += amount if seat // TEAM == side else -amount


@jitable
def _spawn(state: State, seat: int) -> None:
    state.health[seat] = HERO_HEALTH
    state.x[seat] = BASE_X[seat // TEAM]
    state.y[seat] = below(fold(state.key, state.turn), SEATS + seat, HEIGHT)


@jitable
def _chance(state: State, seat: int) -> float:
    return uniform(fold(state.key, state.turn), seat)


@jitable
def _facing(seat: int) -> int:
    return 1 if seat < TEAM else -1


@jitable
def _progress(state: State, seat: int) -> int:
    """Columns from the seat's own base."""
    return abs(state.x[seat] - BASE_X[seat // TEAM])


@jitable
def _enemy(seat: int, target: int) -> int:
    return (TEAM if seat < TEAM else 0) + target - 1


@jitable
def _within(state: State, seat: int, target: int, reach: int) -> bool:
    """Whether a living seat has a living target that near, counted along rows and columns."""
    if target == BASE:
        x = BASE_X[1 - seat // TEAM]
        y = BASE_Y
        health = 1
    else:
        enemy = _enemy(seat, target)
        x = state.x[enemy]
        y = state.y[enemy]
        health = state.health[enemy]
    near = abs(x - state.x[seat]) + abs(y - state.y[seat]) <= reach
    return near and health > 0 and state.health[seat] > 0


@jitable
def legal(state: State, seat: int, mask: Row) -> None:
    for move in range(len(MOVES)):
        x = state.x[seat] + _DX[move] * _facing(seat)
        y = state.y[seat] + _DY[move]
        mask[move] = move == STAY or (state.health[seat] > 0 and _OPEN[y + 1, x + 1])
    for target in range(len(TARGETS)):
        mask[len(MOVES) + target] = target == HOLD_FIRE or _within(state, seat, target, RANGE)


@jitable
def observe(state: State, seat: int, row: Row) -> None:
    side = seat // TEAM
    number = seat % TEAM
    sees_base = _within(state, seat, BASE, SIGHT)
    row[0] = _progress(state, seat) / (WIDTH - 1)
    row[1] = state.y[seat] / (HEIGHT - 1)
    row[2] = state.health[seat] / HERO_HEALTH
    row[3] = state.respawn[seat] / RESPAWN_TURNS
    row[4] = state.turn / state.max_turns
    row[5] = state.bases[side] / BASE_HEALTH
    row[6] = sees_base
    row[7] = sees_base * state.bases[1 - side] / BASE_HEALTH
    for index in range(TEAM):
        row[OWN_FIELDS - TEAM + index] = index == number
    for index in range(1, SEATS):
        if index < TEAM:
            other = side * TEAM + (number + index) % TEAM
            seen = state.health[other] > 0
        else:
            other = _enemy(seat, index - TEAM + 1)
            seen = _within(state, seat, index - TEAM + 1, SIGHT)
        at = OWN_FIELDS + (index - 1) * HERO_FIELDS
        row[at] = seen
        row[at + 1] = seen * (state.x[other] - state.x[seat]) * _facing(seat) / (WIDTH - 1)
        row[at + 2] = seen * (state.y[other] - state.y[seat]) / (HEIGHT - 1)
        row[at + 3] = seen * state.health[other] / HERO_HEALTH


_LANE_OF = (0, 0, BASE_Y, HEIGHT - 1, HEIGHT - 1)


@jitable
def scripted(state: State, seat: int, key: Key, action: Row) -> None:
    """Walk a lane, and stop to shoot the base or the weakest enemy. It uses only what it sees."""
    action[0] = STAY
    action[1] = HOLD_FIRE
    weakest = HERO_HEALTH + 1
    for target in range(1, BASE + 1):
        health = 0 if target == BASE else state.health[_enemy(seat, target)]
        if health < weakest and _within(state, seat, target, RANGE):
            weakest = health
            action[1] = target
    if action[1] == HOLD_FIRE and state.health[seat] > 0:
        progress = _progress(state, seat)
        y = state.y[seat]
        lane = _LANE_OF[seat % TEAM]
        goal = lane if progress < YARD else BASE_Y if progress >= WIDTH - YARD else y
        action[0] = FORWARD if y == goal else UP if y > goal else DOWN


def events(state: State) -> list[dict[str, Any]]:
    happened: list[dict[str, Any]] = [
        {"type": "hero_down", "side": seat // TEAM, "seat": seat}
        for seat in np.flatnonzero(state.respawn == RESPAWN_TURNS).tolist()
    ]
    for side in np.flatnonzero(state.base_hits).tolist():
        happened.append({"type": "base_damaged", "side": side, "health": int(state.bases[side])})
        if state.bases[side] == 0:
            happened.append({"type": "base_destroyed", "side": side})
    return happened


GAME = GameRules(
    state=state_dtype(
        *((name, "i8", (SEATS,)) for name in ("x", "y", "health", "respawn")),
        *((name, "i8", (2,)) for name in ("bases", "base_hits")),
        ("max_turns", "i8"),
        ("key", "u8"),
        seats=SEATS,
    ),
    describe=describe,
    reasons=("base_destroyed", "max_turns"),
    arguments={"max_turns": Argument(default=300, low=1, high=10_000)},
    simultaneous=True,
    reset=reset,
    step=step,
    observe=observe,
    legal=legal,
    scripted=scripted,
    info=lambda state: {"turn": int(state.turn), "max_turns": int(state.max_turns)},
    events=events,
)
