"""Finds the environment that an id names, among plug-ins, servers and installed libraries."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from scrimmage.services.env.environments import suites
from scrimmage.services.env.environments.adapters.arguments import (
    bad_arguments,
    check_arguments,
    unknown_task,
)
from scrimmage.services.env.environments.adapters.batch import EnvFactory, missing_dependency
from scrimmage.services.env.environments.adapters.mujoco_log import leaving_no_file
from scrimmage.services.env.environments.adapters.step_limits import fallback_limit
from scrimmage.services.env.environments.contract import Environment
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins.registry import ENVIRONMENTS, Registration
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvEntry, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, suggest

# For each prefix: our adapter, the library's module, and the library's name.
_LIBRARIES = {
    "gym": ("gym", "gymnasium", "Gymnasium"),
    "pettingzoo": ("petting_zoo", "pettingzoo", "PettingZoo"),
    "openspiel": ("open_spiel", "pyspiel", "OpenSpiel"),
}
_NO_WRAPPERS = "wrappers are for Gymnasium's environments. Leave out `wrap=NAME`."
_UNDECLARED = (
    " Whoever starts the workers declares a server, with --env-server NAME=URL or, in Python, "
    "env_servers=[...]."
)
_EXTRA = "scrimmage[games]"


def entries() -> list[EnvEntry]:
    found = [EnvEntry(id=name, description=r.description) for name, r in ENVIRONMENTS.items()]
    found += [EnvEntry(id=name, description="On an OpenEnv server") for name in servers.declared()]
    for prefix, (_, module, title) in _LIBRARIES.items():
        if find_spec(module):
            found += _adapter(prefix).entries()
        else:
            found.append(EnvEntry(id=f"{prefix}:*", description=title, missing=_EXTRA))
    return found


def find(
    choice: EnvChoice,
    plugins: Mapping[str, Registration] = ENVIRONMENTS,
    env_servers: servers.EnvServers | None = None,
) -> EnvFactory | None:
    """Only ids that are registered are found: nothing in an id is ever imported."""
    if choice.id.startswith(servers.PREFIX):
        server = (env_servers or servers.declared()).get(choice.id)
        return _on_server(server, choice) if server else None
    prefix, colon, name = choice.id.partition(":")
    if not colon:
        prefix = "gym"
        name = choice.id
    if prefix not in _LIBRARIES:
        return None
    if not find_spec(_LIBRARIES[prefix][1]):
        raise missing_dependency(choice.id, _EXTRA)
    if prefix != "openspiel":  # Its adapter does this once it has parsed nested games.
        check_arguments(choice.args)
    if choice.id in plugins:
        with leaving_no_file():
            registration = plugins[choice.id]
            tasks = registration.facts.get("tasks", ())
            return suites.find(choice, tasks, partial(_from_plugin, registration))
    with leaving_no_file():
        found = _adapter(prefix).find(name, choice)
    if found and choice.task is not None:
        raise bad_arguments(f"{found.spec.id} has no tasks. Leave the task out.")
    if found and choice.wrap and prefix != "gym":
        raise bad_arguments(_NO_WRAPPERS)
    return found


def unknown_env(env_id: str, offered: list[EnvEntry]) -> ScrimmageError:
    ids = [entry.id for entry in offered]
    prefix, colon, _ = env_id.partition(":")
    same_name = [known for known in ids if env_id in _short_names(known)]
    if same_name:
        hint = f" Did you mean {' or '.join(map(repr, same_name))}?"
    elif env_id.startswith(servers.PREFIX):
        hint = suggest(env_id, ids) or _UNDECLARED
    elif not colon:
        hint = suggest(env_id, (known.removeprefix("gym:") for known in ids))
    elif env_id.count(":") == 1 and any(known.startswith(f"{prefix}:") for known in ids):
        hint = suggest(env_id, ids)
    else:
        hint = " An id never imports a module: start the workers with --plugin MODULE."
    message = f"There is no environment {env_id!r:.200}.{hint} `scrimmage envs` lists them all."
    return ScrimmageError("unknown_env", message, 404)


def _short_names(env_id: str) -> set[str]:
    """An id without its library, its family or its version."""
    name = env_id.partition(":")[2]
    return {short for n in (name, name.rpartition("/")[2]) for short in (n, n.rpartition("-v")[0])}


def _on_server(server: servers.EnvServer, choice: EnvChoice) -> EnvFactory:
    from scrimmage.services.env.environments.openenv import batch

    check_arguments(choice.args)
    if choice.wrap:
        raise bad_arguments(_NO_WRAPPERS)
    return batch.find(server, choice)


def _from_plugin(registration: Registration, choice: EnvChoice) -> EnvFactory:
    import gymnasium

    from scrimmage.services.env.environments.adapters import game, gym, old_gym

    facts = registration.facts | {"id": choice.id, "description": registration.description}
    if "max_steps" in facts:
        facts["declares_limit"] = True
    args = dict(choice.args)
    tasks = facts.get("tasks", ())
    if choice.task is not None and choice.task not in tasks:
        raise unknown_task(choice.id, choice.task, tasks)
    if tasks:
        facts["task"] = args["task"] = choice.task or tasks[0]
    factory: Any = registration.factory
    if isinstance(factory, type) and issubclass(factory, Environment):
        return _batched(factory, args, facts)
    build = partial(factory, **args)
    sample = build()
    if isinstance(sample, gymnasium.Env) or old_gym.is_gym(sample):
        return gym.adapt(
            old_gym.ported(sample),
            lambda **rendering: old_gym.ported(_built(build, **rendering)),
            choice,
            facts,
        )
    if choice.wrap:
        raise bad_arguments(_NO_WRAPPERS)
    if isinstance(sample, game.Game):
        return game.adapt(sample, lambda render: build(), choice, facts)
    if hasattr(sample, "possible_agents"):
        adapt = _adapter("pettingzoo").adapt
        return adapt(sample, partial(_built, build), registration.sides, choice, facts)
    if isinstance(sample, gymnasium.vector.VectorEnv):
        raise TypeError("it made a vector environment. Return one copy: Scrimmage makes the batch")
    raise TypeError(
        f"it made {sample!r:.80}, which is no Gymnasium or PettingZoo environment and no Game"
    )


def _batched(kind: Any, args: dict[str, Any], facts: dict[str, Any]) -> EnvFactory:
    if not hasattr(kind, "describe"):
        raise TypeError(f"{kind.__name__} needs a static method describe() that gives its sides")
    described = kind.describe(**args)
    limit = {} if "max_steps" in described else fallback_limit(kind)
    spec = EnvSpec(**limit | described | facts)
    return EnvFactory(spec, lambda slots, render: kind(spec, slots, **args))


def _built(build: partial[Any], **rendering: str) -> Any:
    """A plug-in's factory need not take `render_mode`."""
    try:
        return build(**rendering)
    except TypeError as error:
        if rendering and "render_mode" in str(error):
            return build()
        raise


def _adapter(prefix: str) -> ModuleType:
    return import_module(f"{__package__}.{_LIBRARIES[prefix][0]}")
