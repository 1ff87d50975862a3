"""Asks a server what it is: its schemas, its tasks, and whether it honours seeds."""

import json
import random
import time
from contextlib import closing
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from scrimmage.services.env.environments.openenv import client
from scrimmage.services.env.environments.openenv.client import (
    NOT_OPENENV,
    ServerSession,
    SocketLost,
)
from scrimmage.services.env.environments.openenv.servers import EnvServer
from scrimmage.services.env.environments.openenv.sessions import ServerSessionPool
from scrimmage.shared.contracts.environments.json_schemas import random_value
from scrimmage.shared.contracts.environments.specs import ServerFacts
from scrimmage.shared.runtime.settings import settings

MAX_TASKS = 256
"""A server that lists more has one task for each split, in which the seed picks the problem."""
MAX_DESCRIPTION = 10_000
TRIAL_STEPS = 20
FEWEST_SEEDS = 3
MOST_SEEDS = 16
ENOUGH_DISTINCT = 6
"""So many different episodes would hardly all be repeated by chance, so no more seeds are tried."""
TRIAL_SECONDS = 10.0
"""After this long, a slow server is tried on no further seeds."""
_PROTOCOL_FIELDS = ("metadata", "done", "reward")
"""Every schema has these, and they tell a player nothing."""


def discover(server: EnvServer, keywords: dict[str, Any]) -> ServerFacts:
    """`keywords` go to each reset. Episodes are tried again only if the schemas have changed."""
    status, schemas = client.fetch(server, "/schema", client.CONNECT_SECONDS)
    if status != HTTPStatus.OK:
        raise server.failure(f"{_meaning_of(status)}: its route /schema gave status {status}.")
    parts = [_field(schemas, name, dict) for name in ("action", "observation")]
    if not all(parts):
        raise server.failure(f"{NOT_OPENENV}: its route /schema gave no schemas.")
    action, observation = (json.dumps(_without_protocol_fields(part)) for part in parts)
    facts = ServerFacts(action_schema=action, observation_schema=observation)
    return _with_findings(server, facts, json.dumps(keywords, sort_keys=True))


def task_names(facts: ServerFacts) -> tuple[str, ...]:
    if _has_too_many_tasks(facts):
        return tuple(split for split, _ in facts.splits)
    return tuple(f"{split}-{index}" for split, count in facts.splits for index in range(count))


def task_keywords(facts: ServerFacts, task: str | None, seed: int) -> dict[str, Any]:
    """What a reset is told of its task, which is one of `task_names`."""
    if task is None:
        return {}
    if _has_too_many_tasks(facts):
        return {"split": task, "index": seed % dict(facts.splits)[task]}
    split, _, index = task.rpartition("-")
    return {"split": split, "index": int(index)}


def _has_too_many_tasks(facts: ServerFacts) -> bool:
    return sum(count for _, count in facts.splits) > MAX_TASKS


@lru_cache(maxsize=256)
def _with_findings(server: EnvServer, facts: ServerFacts, keywords_json: str) -> ServerFacts:
    try:
        seeds = _try_seeds(server, json.loads(facts.action_schema), json.loads(keywords_json))
    except SocketLost as lost:
        raise server.failure(f"failed in a trial of its seeds: {lost}.") from None
    about = client.fetch(server, "/metadata", settings().step_seconds)[1]
    description = _field(about, "description", str)[:MAX_DESCRIPTION]
    found = {"description": description, "splits": _splits(server), "seeds": seeds}
    return facts.model_copy(update=found)


def _splits(server: EnvServer) -> tuple[tuple[str, int], ...]:
    """Most servers list no tasks, and answer these routes with an error."""
    seconds = settings().step_seconds
    names = client.fetch(server, "/list_environments", seconds)[1]
    if not (isinstance(names, list) and names):
        return ()
    prefix = "/" + quote(str(names[0]), safe="")
    splits = client.fetch(server, f"{prefix}/splits", seconds)[1]
    if not isinstance(splits, list):
        return ()
    counts = {}
    for split in splits[:MAX_TASKS]:
        name = _field(split, "name", str)
        counted = client.fetch(server, f"{prefix}/num_tasks", seconds, {"split": name})[1]
        counts[name] = _field(counted, "num_tasks", int)
    return tuple((name, count) for name, count in counts.items() if count > 0)


def _try_seeds(server: EnvServer, action_schema: dict[str, Any], keywords: dict[str, Any]) -> str:
    """A value of `ServerFacts.seeds`.

    A server drops the seed silently if its environment takes none. So each seed is played twice
    with the same random actions, in two sessions and in opposite orders.
    """
    actions = [random_value(action_schema, random.Random(step)) for step in range(TRIAL_STEPS)]
    episodes: dict[int, str] = {}
    with closing(ServerSessionPool(server, settings().step_seconds)) as pool:
        session = pool.wait_for(settings().call_seconds / 2)
        began = time.monotonic()
        for seed in range(1, MOST_SEEDS + 1):
            episodes[seed] = _play(server, session, keywords | {"seed": seed}, actions)
            is_late = seed >= FEWEST_SEEDS and time.monotonic() - began > TRIAL_SECONDS
            if is_late or len(set(episodes.values())) >= ENOUGH_DISTINCT:
                break
        if len(set(episodes.values())) == 1:
            return "unseen"
        pool.discard(session)
        session = pool.wait_for(settings().call_seconds / 2)
        for seed in reversed(episodes):
            if _play(server, session, keywords | {"seed": seed}, actions) != episodes[seed]:
                return "ignored"
    return "honoured"


def _play(
    server: EnvServer, session: ServerSession, keywords: dict[str, Any], actions: list[Any]
) -> str:
    """All that the server says in an episode, as far as it accepts the actions."""
    session.send("reset", keywords)
    reply = session.receive(settings().step_seconds)
    if reply["type"] != "observation":
        raise server.failure(f"could not begin an episode: {client.error_text(reply)}")
    said = [reply["data"]]
    for action in actions:
        session.send("step", action)
        reply = session.receive(settings().step_seconds)
        if reply["type"] == "observation":
            said.append(reply["data"])
        if reply["data"].get("done") or reply["data"].get("code") == "EXECUTION_ERROR":
            break
    return json.dumps(said)


def _meaning_of(status: int) -> str:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return "refuses the user and password in its URL, or needs some"
    if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
        return "redirects, and only a declared address is followed"
    return "is out of order" if status >= HTTPStatus.INTERNAL_SERVER_ERROR else NOT_OPENENV


def _without_protocol_fields(schema: dict[str, Any]) -> dict[str, Any]:
    fields = _field(schema, "properties", dict)
    kept = {name: field for name, field in fields.items() if name not in _PROTOCOL_FIELDS}
    return schema | {"properties": kept}


def _field(document: Any, name: str, kind: type) -> Any:
    """A field of a server's JSON, or an empty value of its `kind` if there is none such."""
    value = document.get(name) if isinstance(document, dict) else None
    return value if isinstance(value, kind) else kind()
