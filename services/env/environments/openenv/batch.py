"""An OpenEnv server as an environment: one seat, and a session of the server in each slot."""

import hashlib
import json
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.arguments import bad_arguments, unknown_task
from scrimmage.services.env.environments.adapters.batch import (
    EnvFactory,
    action_values,
    observation_rows,
    reward_rows,
)
from scrimmage.services.env.environments.contract import (
    TERMINATED,
    ActionsRefused,
    Environment,
    Indices,
    Refusal,
    SeatWords,
    SlotError,
    View,
)
from scrimmage.services.env.environments.openenv import discovery
from scrimmage.services.env.environments.openenv.client import (
    NOT_OPENENV,
    Message,
    ServerSession,
    SocketLost,
    error_text,
)
from scrimmage.services.env.environments.openenv.servers import EnvServer
from scrimmage.services.env.environments.openenv.sessions import RETRY_SECONDS, ServerSessionPool
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec, Habits, Side
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.suites import named_tasks, task_indices

OPENING_SECONDS = 0.5
"""Sessions are opened for this long at a time, so that episodes begin while more are made."""
_SEED_NOTES = {
    "ignored": "{} gave two different episodes for one seed and the same actions",
    "unseen": "{} gave the same episode for every seed that was tried, and so may ignore seeds",
}
_UNSEEDED = (
    ". Policies are not paired on common episodes, no episode is reused, and the results may not "
    "repeat. Replays show the server's logged replies."
)
_RULES = """{description}
Earn all the reward you can. Each observation is a JSON object with this schema:
{observation}
Reply with your action alone, as one JSON object with this schema:
{action}"""
_NO_OBJECT: Message = {
    "type": "error",
    "data": {"code": "VALIDATION_ERROR", "message": "An action must be one JSON object"},
}


def find(server: EnvServer, choice: EnvChoice) -> EnvFactory:
    """The environment's arguments are keywords of each reset."""
    if "seed" in choice.args:
        raise bad_arguments("'seed' is set by Scrimmage. Leave it out.")
    known = choice.habits and choice.habits.server
    facts = known or discovery.discover(server, choice.args)
    tasks = discovery.task_names(facts)
    suite = named_tasks(choice.task, tasks)
    if choice.task is not None and choice.task not in tasks and not suite:
        raise unknown_task(server.id, choice.task, tasks)
    schemas = facts.action_schema + facts.observation_schema
    note = _SEED_NOTES.get(facts.seeds)
    side = Side(
        name="agent",
        seats=(0,),
        observation_space=Space.of_json(facts.observation_schema),
        action_space=Space.of_json(facts.action_schema),
    )
    spec = EnvSpec(
        id=server.id,
        version=f"schemas {hashlib.sha256(schemas.encode()).hexdigest()[:12]}",
        description=facts.description,
        sides=(side,),
        declares_limit=False,
        habits=Habits(server=facts),
        notes=(note.format(server.id) + _UNSEEDED,) if note else (),
        deterministic=note is None,
        remote=True,
        code={server.id: server.digest},
        tasks=tasks,
        task=suite[0] if len(suite) == 1 else choice.task,
        suite=tuple(suite) if len(suite) > 1 else (),
    )
    return EnvFactory(spec, lambda slots, render: ServerBatch(spec, slots, server, choice.args))


class ServerBatch(Environment):
    """It sends the requests of all slots before it awaits a reply, so the server works on all."""

    def __init__(
        self, spec: EnvSpec, slots: int, server: EnvServer, keywords: dict[str, Any]
    ) -> None:
        super().__init__(spec, slots)
        assert spec.habits.server
        self._facts = spec.habits.server
        self._side = spec.sides[0]
        self._server = server
        self._keywords = keywords
        # Half of a step's deadline leaves time to report, before the worker would end its child.
        self._seconds = settings().step_seconds / 2
        self._pool = ServerSessionPool(server, self._seconds)
        self._seeds = np.zeros(slots, np.uint32)
        self._sessions: dict[int, ServerSession] = {}
        self._deadlines: dict[int, float] = {}
        """For each slot that awaits a reply, the `time.monotonic()` by which it must come."""
        self._replies: dict[int, Message] = {}
        """Each slot's last reply, which may be a refusal."""
        self._results: dict[int, dict[str, Any]] = {}
        """The data of each slot's last observation frame."""
        self._logged: deque[Message] | None = None

    def reserve(self, slots: Indices) -> Indices:
        began = time.monotonic()
        for slot in slots.tolist():
            session = self._sessions.get(slot) or self._pool.take()
            if session is None:
                break
            self._sessions[slot] = session
            if time.monotonic() - began > OPENING_SECONDS:
                break
        if not self._sessions:  # There is nothing to play, so the caller would only ask again.
            time.sleep(RETRY_SECONDS / 4)
        return slots[np.isin(slots, list(self._sessions))]

    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        self._seeds[slots] = seeds
        requests = {}
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            if self._logged is None and slot not in self._sessions:
                self._sessions[slot] = self._pool.wait_for(self._seconds)
            task = discovery.task_keywords(self._facts, self.task_name(slot), seed)
            requests[slot] = self._keywords | task | {"seed": seed}
        for slot, reply in self._exchange("reset", requests).items():
            self._replies[slot] = reply
            self._show(slot, reply)

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        chosen = action_values(self._side.action_space, actions[slots, 0])
        requests = dict(zip(slots.tolist(), chosen, strict=True))
        refused = {}
        for slot, reply in self._exchange("step", requests).items():
            if _is_refusal(reply):
                cause = f"The action was refused: {error_text(reply)}"
                refused[slot] = Refusal(cause, is_repeated=_is_refusal(self._replies[slot]))
            else:
                self._show(slot, reply)
                self.frame.reward[slot] = reward_rows([slot], [reply["data"].get("reward") or 0], 1)
                self.frame.turn[slot] += 1
            self._replies[slot] = reply
        if refused:
            raise ActionsRefused(refused)

    def begin_step(self, slots: Indices, actions: NDArray[Any]) -> bool:
        if not self._deadlines.keys() & slots.tolist():
            chosen = action_values(self._side.action_space, actions)
            self._send("step", dict(zip(slots.tolist(), chosen, strict=True)))
        return all(
            self._sessions[slot].has_reply or time.monotonic() > self._deadlines[slot]
            for slot in self._deadlines.keys() & slots.tolist()
        )

    def finish(self, slots: Indices) -> None:
        for slot in self._sessions.keys() & slots.tolist():
            self._pool.give_back(self._sessions.pop(slot))

    def received(self, slots: Indices) -> list[bytes]:
        return [json.dumps(self._replies[slot]).encode() for slot in slots.tolist()]

    def follow(self, received: Sequence[bytes]) -> None:
        self._logged = deque(map(json.loads, received))

    def task_name(self, slot: int) -> str | None:
        """It plays a suite by itself, since all tasks share the server's sessions."""
        suite = self.spec.suite
        return suite[task_indices(self._seeds[slot], len(suite))] if suite else self.spec.task

    def info(self, slot: int) -> dict[str, Any]:
        """The fields of the observation and of its metadata, any of which can be a metric."""
        result = self._results[slot]
        metadata = result.get("metadata") or result["observation"].get("metadata")
        return result["observation"] | (metadata if isinstance(metadata, dict) else {})

    def words(self, slot: int, seat: int) -> SeatWords:
        rules = _RULES.format(
            description=self._facts.description,
            observation=self._facts.observation_schema,
            action=self._facts.action_schema,
        )
        view = self._observation_text(slot)
        if _is_refusal(self._replies[slot]):
            view = f"Your action was refused: {error_text(self._replies[slot])}\n{view}"
        return {"rules": rules.strip(), "view": view}

    def render(self, slot: int) -> View:
        return {"text": self._observation_text(slot)}

    def close(self) -> None:
        self._pool.close()

    def _send(self, kind: str, requests: dict[int, Any]) -> None:
        for slot, data in requests.items():
            if isinstance(data, dict) and slot not in self._deadlines:
                self._sessions[slot].send(kind, data)
                self._deadlines[slot] = time.monotonic() + self._seconds

    def _exchange(self, kind: str, requests: dict[int, Any]) -> dict[int, Message]:
        """Each slot's reply to its request. A slot that has lost its session is left out."""
        if self._logged is not None:
            if not self._logged:
                raise SlotError(0, "the replay went on for longer than the server's logged replies")
            return {0: self._logged.popleft()}
        replies = {
            slot: _NO_OBJECT for slot, data in requests.items() if not isinstance(data, dict)
        }
        self._send(kind, requests)
        for slot in requests.keys() - replies.keys():
            deadline = self._deadlines.pop(slot)
            try:
                replies[slot] = self._sessions[slot].receive(max(deadline - time.monotonic(), 0))
            except SocketLost as lost:
                self._pool.discard(self._sessions.pop(slot))
                self.interrupted[slot] = f"its session at {self._server.address} was lost: {lost}"
        return replies

    def _show(self, slot: int, reply: Message) -> None:
        result = reply["data"]
        if reply["type"] == "error":
            raise SlotError(slot, f"its server at {self._server.address} said {error_text(reply)}")
        if not isinstance(result.get("observation"), dict):
            raise self._server.failure(f"{NOT_OPENENV}: it sent {reply!r:.80}.")
        self._results[slot] = result
        space = self._side.observation_space
        self.frame.observation[slot] = observation_rows(space, [slot], [result["observation"]])
        self.frame.acting[slot] = not result.get("done")
        if result.get("done"):  # The protocol does not tell truncation from termination.
            self.frame.status[slot] = TERMINATED

    def _observation_text(self, slot: int) -> str:
        fields = self._results[slot]["observation"].items()
        shown = {name: value for name, value in fields if value or name != "metadata"}
        return json.dumps(shown, ensure_ascii=False)


def _is_refusal(reply: Message) -> bool:
    return reply["type"] == "error" and reply["data"].get("code") == "VALIDATION_ERROR"
