"""What plug-ins have registered. It is filled only in child processes, which import them."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

from scrimmage.services.env.environments.plugins.wrappers import WRAPPERS
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.runtime.sources import digest, load, version_of
from scrimmage.shared.scores import MAX_RETURN

Factory = TypeVar("Factory", bound=Callable[..., Any])

_NAME = re.compile(r"\w[\w./-]{0,99}", re.ASCII)


class Registration(NamedTuple):
    factory: Callable[..., Any]
    description: str
    sides: str | dict[str, list[str]] | None
    facts: dict[str, Any]
    """Fields of the environment's spec."""


@dataclass(frozen=True)
class Bot:
    name: str
    envs: Sequence[str]
    """Patterns of the ids that it plays."""
    code: str = field(default="", compare=False)
    """The digest of the plug-in that registered it."""
    deterministic: bool = field(default=True, compare=False)

    def plays(self, env_id: str) -> bool:
        names = {env_id, env_id.removeprefix("gym:")}
        return any(name == p or fnmatchcase(name, p) for name in names for p in self.envs)


ENVIRONMENTS: dict[str, Registration] = {}
BOTS: dict[Bot, Callable[..., Any]] = {}
CODE: dict[str, str] = {}
"""The digest of the plug-in behind each `gym:ID` and `wrap:NAME` that one registered."""
_code = ""
"""The digest of the plug-in that is being loaded."""
_CHEAP_SLOTS = 512
"""A plug-in that allows batches of this many copies is taken to have cheap steps."""


def environment(
    name: str,
    *,
    version: str = "",
    deterministic: bool = True,
    max_steps: int | None = None,
    max_slots: int | None = None,
    return_bounds: tuple[float, float] | None = None,
    tasks: Sequence[str] = (),
    events: Sequence[str] = (),
    sides: str | Mapping[str, Sequence[str]] | None = None,
) -> Callable[[Factory], Factory]:
    """Register a class, or a function that makes a Game or a Gymnasium or PettingZoo environment.

    It is called with the request's `env_args`, and with `task` if it has `tasks`. Without a
    `version`, any edit of its file or package makes a new one. `max_slots` is the most copies that
    one batch holds. `sides` groups a PettingZoo environment's agents.
    """
    _check_name(name)
    if return_bounds and not -MAX_RETURN <= return_bounds[0] < return_bounds[1] <= MAX_RETURN:
        raise ValueError(f"return_bounds are finite, the lower first, and not {return_bounds}")
    if any(count is not None and count < 1 for count in (max_steps, max_slots)):
        raise ValueError("max_steps and max_slots are at least 1")
    if isinstance(tasks, str) or isinstance(events, str):
        raise TypeError("tasks and events are lists of names")
    given = {"max_steps": max_steps, "max_slots": max_slots, "return_bounds": return_bounds}
    facts: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    listed = {"tasks": tuple(tasks), "events": tuple(events)}
    facts |= {key: value for key, value in listed.items() if value}
    facts["deterministic"] = deterministic
    if (max_slots or 0) >= _CHEAP_SLOTS:
        facts["step_cost"] = "cheap"
    groups = {k: list(v) for k, v in sides.items()} if isinstance(sides, Mapping) else sides

    def register(factory: Factory) -> Factory:
        if name in ENVIRONMENTS:
            raise ValueError(f"two environments are named {name!r}")
        named = {"version": version or version_of(factory), "code": {name: _code}}
        summary = inspect.cleandoc(factory.__doc__ or "A plug-in.").partition("\n")[0]
        ENVIRONMENTS[name] = Registration(factory, summary, groups, facts | named)
        return factory

    return register


def bot(
    name: str, *, env: str | Sequence[str] = "*", deterministic: bool = True
) -> Callable[[Factory], Factory]:
    """Register `function(observation, mask, rng) -> action` as the policy `bot:NAME`.

    A class is built for each seat and episode, and its method `act` is that function. Either may be
    `async`. The arguments of `bot:NAME(K=V,...)` go to the class or the function, as keywords.

    `env` is the id of each environment that it plays, in which `*` stands for anything. `mask` is
    None where the environment gives none. All chance must come from `rng`, a numpy Generator.
    A bot that cannot promise that, such as one behind a server, sets `deterministic=False`. Its
    actions are then logged for replays. A class's `close`, if it has one, ends each episode.
    """
    _check_name(name)
    envs = (env,) if isinstance(env, str) else tuple(env)
    entry = Bot(f"bot:{name}", envs, _code, deterministic)

    def register(function: Factory) -> Factory:
        if entry in BOTS:
            raise ValueError(f"two bots for {env!r} are named {name!r}")
        if inspect.isclass(function) and not callable(getattr(function, "act", None)):
            raise TypeError(f"{function.__name__} needs a method act(observation, mask, rng)")
        BOTS[entry] = function
        return function

    return register


def described_bots(bots: Iterable[Bot], spec: EnvSpec) -> dict[str, Any]:
    """The fields of `spec` that name bots, with those of `bots` that play it added."""
    playing = [entry for entry in bots if entry.plays(spec.id)]
    return {
        "bots": (*spec.bots, *dict.fromkeys(entry.name for entry in playing)),
        "logged_bots": tuple(entry.name for entry in playing if not entry.deterministic),
    }


def install(source: str) -> None:
    """Load a plug-in. In `module:function`, a function that is not yet registered is called."""
    global _code
    _code = digest([source])
    before = _gym_registrations()
    named = load(source)
    registered = [*BOTS.values(), *(entry.factory for entry in ENVIRONMENTS.values())]
    if inspect.isfunction(named) and named not in registered:
        named()
    added = (name for name, entry in _gym_registrations().items() if entry is not before.get(name))
    CODE.update(dict.fromkeys(added, _code))


def _gym_registrations() -> dict[str, object]:
    import gymnasium

    found: dict[str, object] = {f"gym:{name}": spec for name, spec in gymnasium.registry.items()}
    return found | {f"wrap:{name}": wrapper for name, wrapper in WRAPPERS.items()}


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(f"give a name of letters, digits and '_-./', not {name!r}")
