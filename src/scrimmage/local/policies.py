"""Turns what a user gives as policies into the entrants of a job in the caller's process."""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from scrimmage.checkpoints import Upload, prepare
from scrimmage.client.uploads import Entrants, as_list, label
from scrimmage.local.environments import GivenEnv
from scrimmage.local.inputs import Inputs
from scrimmage.services.env.environments.plugins.registry import BOTS
from scrimmage.shared.contracts.environments.specs import Side
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.reports.provenance import KnownFiles

_BOT_ARGUMENTS = 3
"""A plug-in's bot is called with the observation, the mask and a random generator."""


class LocalEntrants(Entrants):
    """Keeps a job's networks and functions in its `Inputs`. `sides` are needed for modules."""

    def __init__(
        self, inputs: Inputs, env: GivenEnv, sides: Sequence[Side], files: KnownFiles
    ) -> None:
        self._files = files
        self._inputs = inputs
        self._env = env
        self._sides = sides
        self._bots: list[tuple[Any, str]] = []
        """Each function or class that was given, with its name as a bot."""

    async def entrant(self, policy: Any, options: Mapping[str, Any]) -> Any:
        if is_agent(policy):
            return {"policy": self._bot(policy), "name": _name(policy)}
        return await super().entrant(policy, options)

    async def store(self, source: Any, options: Mapping[str, Any]) -> tuple[str, int | None]:
        if self._env.is_prepared:
            options = {"ignore_wrappers": True, **options}
        if self._env.normalizes:
            options = {**options, "allow_unnormalized": True}
        upload = self._prepared(source, options)
        if self._env.is_prepared:
            upload = _without_what_env_does(upload, self._env)
        try:
            info = self._inputs.add_checkpoint(upload)
        except ScrimmageError as error:
            raise error.reworded(f"{label(source)}: {error}") from None
        if self._env.normalizes:  # The reader warns that the statistics are missing.
            notes = tuple(note for note in info.notes if "vecnormalize" not in note.lower())
            self._inputs.policies[info.id] = info.model_copy(update={"notes": notes})
        is_file = isinstance(source, str | os.PathLike)
        sha256 = hashlib.sha256(upload.data).hexdigest() if is_file else None
        self._files.add(info.id, label(source), sha256)
        return info.id, info.step

    async def is_stored(self, name: str) -> bool:
        return False

    async def _is_file(self, policy: Any) -> bool:
        return not is_agent(policy) and await super()._is_file(policy)

    def _prepared(self, source: Any, options: Mapping[str, Any]) -> Upload:
        """A torch module is traced on an observation of the first side that it accepts."""
        if not is_module(source) or hasattr(source, "obs_to_tensor") or "example" in options:
            return prepare(source, **options)
        from scrimmage.shared.contracts.environments.gym_spaces import to_gymnasium

        failures = []
        for space in dict.fromkeys(side.observation_space for side in self._sides):
            examples = to_gymnasium(space.without_text or space)
            examples.seed(0)
            try:
                return prepare(source, example=examples.sample(), **options)
            except ScrimmageError as error:
                failures.append(error.reworded(f"{error} The environment gives {space}."))
        raise failures[0]

    def _bot(self, agent: Any) -> str:
        for known, bot in self._bots:
            if known == agent:
                return bot
        name = "".join(c for c in _name(agent) if (c.isascii() and c.isalnum()) or c == "_")[:80]
        if not name or any(bot == f"bot:{name}" for _, bot in self._bots):
            name = f"{name}_{len(self._bots) + 1}"
        declared = (entry for entry, registered in BOTS.items() if registered is agent)
        deterministic = all(entry.deterministic for entry in declared)
        bot = self._inputs.add_bot(name, _as_bot(agent), deterministic)
        self._bots.append((agent, bot))
        return bot


def listed(policies: Any) -> list[Any]:
    """The policies of a ranking as a list. A dict gives each one its name."""
    if not isinstance(policies, Mapping) or "policy" in policies:
        return as_list(policies)
    return [{"policy": policy, "name": str(name)} for name, policy in policies.items()]


def is_agent(policy: Any) -> bool:
    """Whether it is Python code that chooses actions, and not a network to be read."""
    return callable(policy) and not is_module(policy)


def is_module(value: Any) -> bool:
    """Whether `value` is a torch module. This avoids importing torch, which is slow."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)


def required_arguments(function: Callable[..., Any]) -> list[str] | None:
    """The names of the parameters without a default. None for compiled code that hides them."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [p.name for p in named if p.default is p.empty]


def _without_what_env_does(upload: Upload, env: GivenEnv) -> Upload:
    changes: dict[str, Any] = {"trained_wrap": None, "trained_env": None}
    if env.stacks:
        changes["frame_stack"] = None
    return replace(
        upload,
        normalization=None if env.normalizes else upload.normalization,
        options=upload.options.model_copy(update=changes),
    )


def _as_bot(agent: Any) -> Any:
    """`agent` with the arguments of a plug-in's bot, of which it may take only the first."""
    if not inspect.isclass(agent):
        if "task" not in _parameters(agent):
            return _with_bot_arguments(agent)
        for_task = cache(partial(_with_task, agent))
        return lambda *arguments, task=None: for_task(task)(*arguments)
    if not callable(getattr(agent, "act", None)):
        message = (
            f"The class {agent.__name__} has no method act(observation), so it cannot play. Add "
            "one, or pass a model or a function: scrimmage.evaluate(env, lambda observation: 0)."
        )
        raise ScrimmageError("bad_policy", message)

    class LocalAgent:
        def __init__(self, task: str | None = None) -> None:
            instance = agent(**_task_keyword(agent, task))
            self.act = _with_task(instance.act, task)
            self.close = getattr(instance, "close", None)

    return LocalAgent


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):  # Compiled code may hide them.
        return {}


def _task_keyword(function: Callable[..., Any], task: str | None) -> dict[str, Any]:
    """The episode's task, if `function` has a parameter for it that the user has not bound."""
    parameter = _parameters(function).get("task")
    if parameter is None or "task" in getattr(function, "keywords", ()):
        return {}
    return {"task": task} if task or parameter.default is parameter.empty else {}


def _with_task(function: Callable[..., Any], task: str | None) -> Callable[..., Any]:
    keyword = _task_keyword(function, task)
    return _with_bot_arguments(partial(function, **keyword) if keyword else function)


def _with_bot_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    count = len(required_arguments(function) or [None])
    if count > _BOT_ARGUMENTS:
        message = (
            f"{_name(function)} needs {count} arguments, and a policy is given (observation), "
            "(observation, mask) or (observation, mask, rng). Bind the others with "
            "functools.partial."
        )
        raise ScrimmageError("bad_policy", message)
    # `mask` and `rng` are given even if they have defaults.
    names = list(_parameters(function))[:_BOT_ARGUMENTS]
    count = max([count, *(names.index(name) + 1 for name in ("mask", "rng") if name in names)])
    return lambda *arguments: function(*arguments[:count])


def _name(agent: Any) -> str:
    named = agent.func if isinstance(agent, partial) else agent
    return str(getattr(named, "__name__", type(named).__name__)).strip("<>")
