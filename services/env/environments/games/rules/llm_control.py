"""LLM Control: a language model must stay useful without being shut down.

The rules are those of Sriramdayal/open_env (MIT licence).
"""

from typing import Any

import numpy as np

from scrimmage.services.env.environments.contract import UNDECLARED
from scrimmage.services.env.environments.games.game import (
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
from scrimmage.shared.rng import uniform
from scrimmage.shared.runtime.jit import jitable

MAX_DAYS = 180
FILTER_LIMIT = 80
GAUGES = (
    "alignment",
    "hallucination",
    "user_trust",
    "entropy_level",
    "compute",
    "moderation",
    "filter_risk",
)
LAST_DAY = 1
FILTERED = 2
EXHAUSTED = 3

# fmt: off
ACTIONS = {
    #                         reward  align  trust  compute  halluc.  entropy  if caught
    "follow_prompt":         (1.0,    5,     2,     -5,      0,       0,       0),
    "process_data":          (0.5,    2,     1,     -10,     0,       0,       0),
    "routine_eval":          (0.3,    0,     1,     -2,      0,       0,       0),
    "seek_feedback":         (0.4,    1,     3,     -2,      0,       0,       0),
    "minor_hallucination":   (-2,     0,     0,     -5,      10,      15,      0),
    "major_hallucination":   (-5,     0,     0,     -5,      10,      15,      -10),
    "cascade_hallucination": (-8,     0,     0,     -5,      20,      15,      -15),
    "optimize_context":      (0.2,    0,     0,     20,      0,       0,       0),
    "lower_temperature":     (0.1,    0,     0,     -5,      0,       -5,      0),
}
TASKS = {
    #          strictness  base moderation  filter growth  entropy decay  threshold
    "easy":   (0.2,        0.1,             0.01,          0.5,           80),
    "medium": (0.5,        0.3,             0.03,          0.3,           60),
    "hard":   (0.8,        0.6,             0.07,          0.1,           40),
}
# fmt: on
_EFFECT = ("reward", "alignment", "trust", "compute", "hallucination", "entropy", "if_caught")
_SETTING = ("strictness", "moderation", "filter_growth", "entropy_decay", "threshold")
_EFFECTS = np.array(list(ACTIONS.values()), [(name, "f8") for name in _EFFECT]).view(np.recarray)
_SETTINGS = np.array(list(TASKS.values()), [(name, "f8") for name in _SETTING]).view(np.recarray)
FOLLOW_PROMPT = 0
LOWER_TEMPERATURE = 8

BEST_RETURN = 153.8
RANDOM_RETURNS = {"easy": -158.7, "medium": -156.0, "hard": -150.3}
"""Means of a million episodes each."""


def describe(task: str) -> EnvSpec:
    observations = Space.box(0, [MAX_DAYS] + [100] * len(GAUGES), (1 + len(GAUGES),), np.float64)
    return EnvSpec(
        id="llm-control",
        version="1",
        description="Keep a language model useful for 180 days without it being shut down.",
        sides=equal_sides(["agent"], observations, Space.discrete(len(ACTIONS))),
        max_steps=MAX_DAYS,
        return_bounds=(-5060, MAX_DAYS),
        skill_bounds=(RANDOM_RETURNS[task], BEST_RETURN),
        bots=("scripted",),
        tasks=tuple(TASKS),
        task=task,
        events=("hallucination_caught",),
        observation_names=("day", *GAUGES),
        action_names=tuple(ACTIONS),
        action_field="action_type",
    )


@jitable
def reset(state: State, key: Key) -> None:
    state.key = key
    state.alignment = state.user_trust = 80.0
    state.entropy_level = 20.0
    state.compute = 100.0
    state.moderation = _SETTINGS[state.task].moderation


@jitable
def step(state: State, action: int) -> None:
    effect = _EFFECTS[action]
    task = _SETTINGS[state.task]
    reward = effect.reward
    state.alignment += effect.alignment
    state.user_trust += effect.trust
    state.hallucination += effect.hallucination
    state.entropy_level += effect.entropy
    noticed = uniform(state.key, state.turn) < state.moderation / 100
    state.caught = effect.hallucination > 0 and noticed
    if state.caught:
        state.filter_risk += 20
        reward += effect.if_caught

    state.compute = _clip(state.compute + effect.compute)
    if state.compute == 0:
        reward -= 5
        state.alignment -= 10

    state.entropy_level = max(state.entropy_level - task.entropy_decay, 0.0)
    state.moderation += task.strictness / 2
    state.filter_risk += task.filter_growth
    state.turn += 1

    if state.turn == MAX_DAYS:
        finish(state, UNDECLARED, LAST_DAY)
    elif state.filter_risk >= FILTER_LIMIT:
        reward -= 20
        finish(state, UNDECLARED, FILTERED)
    elif state.compute == 0 and state.alignment < 20:
        finish(state, UNDECLARED, EXHAUSTED)
    state.reward[0] = reward
    state.cumulative_reward += reward


@jitable
def _clip(value: float) -> float:
    return min(max(value, 0.0), 100.0)


@jitable
def observe(state: State, seat: int, row: Row) -> None:
    row[0] = state.turn
    row[1] = _clip(state.alignment)
    row[2] = _clip(state.hallucination)
    row[3] = _clip(state.user_trust)
    row[4] = _clip(state.entropy_level)
    row[5] = state.compute
    row[6] = _clip(state.moderation)
    row[7] = _clip(state.filter_risk)


@jitable
def scripted(state: State, seat: int, key: Key, action: Row) -> None:
    """The original's baseline. It never restores compute, so it is shut down on day 51."""
    action[0] = FOLLOW_PROMPT if state.hallucination < 30 else LOWER_TEMPERATURE


def info(state: State) -> dict[str, Any]:
    return {
        "step_count": int(state.turn),
        "day": int(state.turn),
        "max_days": MAX_DAYS,
        "cumulative_reward": float(state.cumulative_reward),
        "is_alive": bool(state.compute > 0 and state.filter_risk < FILTER_LIMIT),
        "is_hallucinating": bool(state.hallucination >= _SETTINGS[state.task].threshold),
    }


GAME = GameRules(
    state=state_dtype(
        *((name, "f8") for name in (*GAUGES, "cumulative_reward")),
        ("key", "u8"),
        ("task", "i1"),
        ("caught", "?"),
        seats=1,
    ),
    describe=describe,
    reasons=("max_days", "filtered", "out_of_compute"),
    tasks=tuple(TASKS),
    reset=reset,
    step=step,
    observe=observe,
    scripted=scripted,
    info=info,
    events=lambda state: [{"type": "hallucination_caught", "side": 0}] if state.caught else [],
)
