"""Answering many questions with one forward pass for each policy."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from json import loads
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.policy.cache import Actor
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages import InferenceReply, InferenceRequest
from scrimmage.shared.contracts.spaces import Space
from scrimmage.shared.runtime.rpc import explained


class PendingRequest:
    """A question, and its answer as that is filled in."""

    def __init__(self, question: InferenceRequest) -> None:
        self.question = question
        space = _space(question.action_space)
        actions = np.empty((len(question.observations), space.size), space.row_dtype)
        self.answer = InferenceReply(actions, [None] * len(question.policies))
        self.error: ScrimmageError | None = None


class Part(NamedTuple):
    """The rows of one sheet that one of its policies answers."""

    sheet: PendingRequest
    group: int
    rows: slice


class Pass(NamedTuple):
    """What rows must share to go through a network together."""

    policy: str
    observation_space: str
    action_space: str
    masked: bool
    greedy: bool


def passes_of(sheets: Sequence[PendingRequest]) -> dict[Pass, list[Part]]:
    passes: dict[Pass, list[Part]] = defaultdict(list)
    for sheet in sheets:
        asked, start = sheet.question, 0
        spaces = (asked.observation_space, asked.action_space)
        for group, (policy, count) in enumerate(zip(asked.policies, asked.counts, strict=True)):
            key = Pass(policy, *spaces, asked.masks is not None, asked.keys is None)
            passes[key].append(Part(sheet, group, slice(start, start + count)))
            start += count
    return passes


def answer(network: Actor, key: Pass, parts: Sequence[Part]) -> None:
    """Fill in the parts' rows, or the error of each sheet whose own rows cause one."""
    try:
        actions, states = network.act(
            _space(key.observation_space),
            _space(key.action_space),
            _joined([p.sheet.question.observations[p.rows] for p in parts]),
            _column(parts, "masks"),
            _column(parts, "keys"),
            _joined([p.sheet.question.states[p.group] for p in parts]),
        )
    except Exception as error:
        if len(parts) == 1:
            return fail(key, parts, error)
        for part in parts:
            answer(network, key, [part])
        return None
    start = 0
    for sheet, group, rows in parts:
        own = slice(start, start := start + rows.stop - rows.start)
        sheet.answer.actions[rows] = actions[own]
        sheet.answer.states[group] = None if states is None else states[own]
    return None


def fail(key: Pass, parts: Sequence[Part], error: Exception) -> None:
    cause = explained(error)
    for part in parts:
        part.sheet.error = type(cause)(cause.code, f"Policy {key.policy}: {cause}", cause.status)


def _column(parts: Sequence[Part], name: str) -> NDArray[Any] | None:
    if getattr(parts[0].sheet.question, name) is None:
        return None
    return _joined([getattr(part.sheet.question, name)[part.rows] for part in parts])


def _joined(arrays: Sequence[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 or arrays[0] is None else np.concatenate(arrays)


@lru_cache(maxsize=64)
def _space(text: str) -> Space:
    return Space.from_json(loads(text))
