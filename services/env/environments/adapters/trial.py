"""Plays a few episodes when an environment is first described, to find how it must be played.

The trial shows whether the environment uses global random state, keeps state between episodes, and
repeats itself. It runs in a forked process, so that it leaves nothing behind. A failure there is
not reported, because the job's own episodes will meet it and name its seed and step.
"""

import hashlib
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection

import numpy as np

from scrimmage.services.env.environments.adapters.batch import AdapterBatch, EnvFactory, clear
from scrimmage.services.env.environments.adapters.global_random import GENERATORS, mentioned
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec, Habits

MAX_STEPS = 200
MIN_STEPS = 3
EPISODE_SECONDS = 0.15
WAITING_SECONDS = 2.0
"""An episode is cut short after this much processor time, or this long a wait for a simulator."""
STAGE_SECONDS = 20.0
"""The trial is given up if one of its stages takes longer than this."""
_SEED = 1
_OTHER_SEED = 2
_SLOT = np.zeros(1, np.int64)

_UNREPEATABLE = (
    "{} gave two different episodes for one seed and the same actions, so its results will not "
    "repeat and its episodes cannot be replayed. Draw all of its chance from the seed."
)
_UNCHECKED = "{} was too slow for a check that its episodes repeat. Run `scrimmage envs check`."

BatchMaker = Callable[[EnvSpec, int, bool], AdapterBatch]
"""Takes the spec, the number of slots, and whether they will be rendered."""


def tried(spec: EnvSpec, make: BatchMaker, choice: EnvChoice, known: bool = False) -> EnvFactory:
    """The environment with its habits: the plan's, or else a trial's.

    There is no trial if the environment is `known` to have none, or if `spec` states them.
    """
    if choice.habits:
        habits = choice.habits
    elif known or "habits" in spec.model_fields_set:
        habits = spec.habits
    elif hasattr(os, "fork"):
        habits = _in_fork(spec, make)
    else:
        habits = _in_this_process(spec, make)
    notes = spec.notes
    if spec.deterministic and not habits.repeats:
        notes += ((_UNCHECKED if habits.repeats is None else _UNREPEATABLE).format(spec.id),)
    deterministic = spec.deterministic and habits.repeats is not False
    found = {"habits": habits, "notes": notes, "deterministic": deterministic}
    found["any_action"] = spec.any_action and not habits.refuses_masked
    spec = spec.model_copy(update=found)
    return EnvFactory(spec, lambda slots, render: make(spec, slots, render))


def _in_fork(spec: EnvSpec, make: BatchMaker) -> Habits:
    receiving, sending = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("fork")
    process = context.Process(target=_report, args=(spec, make, sending))
    process.start()
    sending.close()
    habits = Habits()
    with receiving:
        try:
            while receiving.poll(STAGE_SECONDS):
                habits = Habits.model_validate_json(receiving.recv_bytes())
            habits = habits.model_copy(update={"repeats": None})
        except EOFError:
            pass
    process.kill()
    process.join()
    return habits


def _in_this_process(spec: EnvSpec, make: BatchMaker) -> Habits:
    """The trial on Windows, which cannot fork."""
    found = [Habits()]
    with suppress(Exception):
        found.extend(_findings(spec, make))
    return found[-1]


def _report(spec: EnvSpec, make: BatchMaker, sending: Connection) -> None:
    try:
        for habits in _findings(spec, make):
            sending.send_bytes(habits.model_dump_json().encode())
    finally:
        os._exit(0)


def _findings(spec: EnvSpec, make: BatchMaker) -> Iterator[Habits]:
    """All that is known so far, after each stage."""

    def batch(habits: Habits) -> closing[AdapterBatch]:
        return closing(make(spec.model_copy(update={"habits": habits}), 1, False))

    habits = Habits()
    before = {name: generator.get() for name, generator in GENERATORS.items()}
    with batch(habits) as env:
        first = _play(env, _SEED)
        _play(env, _OTHER_SEED, len(first) // 4)
        again = _play(env, _SEED, len(first))
        used = {name for name, state in before.items() if GENERATORS[name].get() != state}
        used = used.union(*map(mentioned, env.foreign_objects(0)))
    habits = Habits(global_random=tuple(sorted(used)))
    yield habits
    if used:
        with batch(habits) as env:
            first = _play(env, _SEED, len(first))
        # This copy is built under another seed, since its constructor may draw too.
        with batch(habits) as env:
            _play(env, _OTHER_SEED, len(first) // 4)
            again = _play(env, _SEED, len(first))
    if spec.deterministic:
        with batch(habits) as env:
            repeats = _play(env, _SEED, len(first)) == first
        found = {"repeats": repeats, "rebuilt": repeats and again != first}
        habits = habits.model_copy(update=found)
        yield habits
    if spec.masked and spec.any_action:
        # If a masked action ends this process, this is the last report.
        yield habits.model_copy(update={"refuses_masked": True})
        with batch(habits) as env:
            _play(env, _SEED, len(first), legal=False)
        yield habits


def _play(
    env: AdapterBatch, seed: int, steps: int | None = None, legal: bool = True
) -> list[bytes]:
    """A hash of each step of a random episode."""
    frame = env.frame
    spec = env.spec
    rng = np.random.default_rng(seed)
    width, dtype = spec.action_row
    actions = np.zeros((1, len(spec.seat_sides), width), dtype)
    clear(frame, _SLOT)
    env.reset(_SLOT, np.array([seed], np.uint32))
    busy = time.process_time() + EPISODE_SECONDS
    waited = time.monotonic() + WAITING_SECONDS
    trace: list[bytes] = []
    while True:
        acting = frame.acting[0]
        shown = (frame.observation[0, acting], frame.mask[0, acting], frame.reward, frame.status)
        trace.append(hashlib.sha256(b"".join(column.tobytes() for column in shown)).digest())
        is_long = time.process_time() > busy or time.monotonic() > waited
        late = steps is None and len(trace) > MIN_STEPS and is_long
        if late or frame.status[0] or len(trace) >= (steps or min(MAX_STEPS, spec.max_steps + 1)):
            return trace
        for seat in np.flatnonzero(acting):
            space = spec.sides[spec.seat_sides[seat]].action_space
            low, high = space.bounds
            action = rng.uniform(np.clip(-1, low, high), np.clip(1, low, high))
            stops = np.cumsum(space.choices)
            for column in np.flatnonzero(space.choices):
                count = space.choices[column]
                scores = rng.random(count)
                if spec.masked:
                    scores += frame.mask[0, seat, stops[column] - count : stops[column]] == legal
                action[column] = low[column] + scores.argmax()
            actions[0, seat, : space.size] = action
        env.step(_SLOT, actions)
