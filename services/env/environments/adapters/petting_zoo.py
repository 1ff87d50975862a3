"""PettingZoo, turn-based and parallel: each agent is a seat."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import spaces

from scrimmage.services.env.environments.adapters import game
from scrimmage.services.env.environments.adapters.arguments import bad_arguments
from scrimmage.services.env.environments.adapters.batch import (
    EnvFactory,
    missing_dependency,
    render_arguments,
)
from scrimmage.services.env.environments.adapters.game import Game, Step
from scrimmage.services.env.environments.adapters.gym import events_in
from scrimmage.services.env.environments.contract import DRAW
from scrimmage.shared.contracts.environments.gym_spaces import from_gymnasium
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvEntry
from scrimmage.shared.runtime.sources import version_of

# A pattern of ids, the modules that they need, and what provides those.
_REQUIREMENTS = (
    ("atari/", ("multi_agent_ale_py",), "pettingzoo[atari]"),
    ("butterfly/", ("pygame",), "pettingzoo[butterfly]"),
    ("butterfly/pistonball", ("pymunk",), "pettingzoo[butterfly]"),
    ("classic/chess", ("chess",), "pettingzoo[classic]"),
    ("classic/.*holdem", ("rlcard",), "pettingzoo[classic]"),
    ("classic/hanabi", ("shimmy", "pyspiel"), "pettingzoo[classic]"),
    ("sisl/multiwalker", ("Box2D",), "pettingzoo[sisl]"),
    ("mpe/", ("mpe2",), "mpe2"),
)
_BOARD_GAMES = ("classic/chess-", "classic/connect_four-", "classic/go-", "classic/tictactoe-")
_TEAM_FAMILIES = ("butterfly/", "mpe/", "sisl/")
"""Here agents with one name are always a team, even where there is no other."""


def entries() -> list[EnvEntry]:
    _register_mpe()
    kinds = dict.fromkeys(pettingzoo.aec_registry, "turn-based")
    kinds |= dict.fromkeys(pettingzoo.parallel_registry, "parallel")
    return [
        EnvEntry(id=f"pettingzoo:{name}", description=f"PettingZoo: {kind}", missing=_missing(name))
        for name, kind in kinds.items()
    ]


def find(name: str, choice: EnvChoice) -> EnvFactory | None:
    name = re.sub(r"_v(?=\d+$)", "-v", name).replace("mpe2/", "mpe/")
    version = f"pettingzoo {pettingzoo.__version__}"
    if name.startswith("mpe/"):
        if not _register_mpe():
            raise missing_dependency(f"pettingzoo:{name}", "mpe2")
        version += f", mpe2 {import_module('mpe2').__version__}"
    registries = {"parallel": pettingzoo.parallel_registry, "aec": pettingzoo.aec_registry}
    offered = [api for api, registry in registries.items() if name in registry]
    if not offered:
        return None
    if requirement := _missing(name):
        raise missing_dependency(f"pettingzoo:{name}", requirement)
    args = dict(choice.args)
    if (api := args.pop("api", offered[0])) not in offered:
        raise bad_arguments(f"'api' must be {' or '.join(map(repr, offered))}, not {api!r}.")
    grouping = args.pop("sides", "names" if name.startswith(_TEAM_FAMILIES) else None)
    found = registries[api][name]
    if not name.startswith(("atari/", "classic/", *_TEAM_FAMILIES)):
        version += f", {version_of(found.entry_point)}"
    build = partial(found.make, **args)
    facts: dict[str, Any] = {"id": f"pettingzoo:{name}", "version": version}
    facts["description"] = f"PettingZoo: {name}"
    if name.startswith(_BOARD_GAMES):
        facts["return_bounds"] = (-1, 1)
    return adapt(build(), build, grouping, choice, facts)


def adapt(
    sample: Any, build: Callable[..., Any], grouping: Any, choice: EnvChoice, facts: dict[str, Any]
) -> EnvFactory:
    """Describe what `build` makes from a `sample` of it, which it closes."""
    kind = _Parallel if isinstance(sample, pettingzoo.ParallelEnv) else _TurnBased
    sides = _sides(sample, grouping)
    first = kind(sample, sides)
    masked = any(first.given_mask(seat) is not None for seat in first.reset(0).acting)
    drawn = render_arguments(getattr(sample, "metadata", {}))
    return game.adapt(
        first,
        lambda render: kind(build(**drawn if render else {}), sides),
        choice,
        {"masked": masked} | facts,
        first.agents,
    )


class _Agents(Game):
    """Keeps each agent's last observation and info, even after the agent has left."""

    def __init__(self, env: Any, sides: dict[str, list[int]]) -> None:
        self.env = env
        self.sides = sides
        self.agents = list(env.possible_agents)
        self.seats = {agent: seat for seat, agent in enumerate(self.agents)}
        self.side_of = {self.agents[s]: i for i, some in enumerate(sides.values()) for s in some}
        given = [env.observation_space(agent) for agent in self.agents]
        self.nested = [_is_nested(space) for space in given]
        self.shown = [space["observation"] if _is_nested(space) else space for space in given]
        self.observation_space = {name: self.shown[seats[0]] for name, seats in sides.items()}
        self.action_space = {
            name: env.action_space(self.agents[seats[0]]) for name, seats in sides.items()
        }
        self.seen: dict[Any, Any] = {}
        self.infos: dict[Any, Any] = {}

    def observe(self, seat: int) -> Any:
        seen = self.seen.get(self.agents[seat])
        if seen is None:  # The agent has not come into the game.
            space = from_gymnasium(self.shown[seat])
            return space.unpack(np.clip(0, *space.bounds))
        return seen["observation"] if self.nested[seat] else seen

    def given_mask(self, seat: int) -> Any:
        agent = self.agents[seat]
        for holder in (self.seen.get(agent), self.infos.get(agent)):
            if isinstance(holder, Mapping) and "action_mask" in holder:
                return holder["action_mask"]
        return None

    def mask(self, seat: int) -> Any:
        if (mask := self.given_mask(seat)) is not None:
            return mask
        return np.ones(from_gymnasium(self.env.action_space(self.agents[seat])).mask_size, bool)

    def render(self) -> Any:
        return self.env.render() if getattr(self.env, "render_mode", None) else None

    def close(self) -> None:
        self.env.close()

    def report(self, step: Step, infos: Mapping[Any, Any]) -> Step:
        """Add what the agents' newest infos say of events, the turn, the winner and the reason."""
        for agent, info in infos.items():
            if not info or agent not in self.seats:
                continue
            self.infos[agent] = step.info[agent] = info
            own = [{"side": self.side_of[agent]} | event for event in events_in(info)]
            step.events = [*step.events, *own]
            if isinstance(info.get("turn"), int):
                step.turn = info["turn"]
            if isinstance(info.get("reason"), str):
                step.reason = info["reason"]
            if isinstance(winner := info.get("winner"), str) or type(winner) is int:
                named = {"draw": DRAW} | {name: i for i, name in enumerate(self.sides)}
                step.winner = (named | self.side_of).get(winner, step.winner)
        return step


class _Parallel(_Agents):
    def reset(self, seed: int) -> Step:
        seen, infos = self.env.reset(seed=seed)
        self.seen = dict(seen)
        self.infos = dict(infos)
        return self.report(Step(acting=[self.seats[agent] for agent in self.env.agents]), infos)

    def step(self, actions: dict[int, Any]) -> Step:
        moves = {self.agents[seat]: action for seat, action in actions.items()}
        seen, rewards, terminated, truncated, infos = self.env.step(moves)
        self.seen.update(seen)
        self.infos.update(infos)
        left = [a for a in self.env.agents if not (terminated.get(a) or truncated.get(a))]
        cut = not left and any(truncated[a] and not terminated.get(a) for a in truncated)
        step = Step(
            acting=[self.seats[agent] for agent in left],
            rewards=[rewards.get(agent, 0.0) for agent in self.agents],
            terminated=not left and not cut,
            truncated=cut,
        )
        return self.report(step, infos)


class _TurnBased(_Agents):
    """An agent's return is the sum of what `last()` would show it, dead steps included. Each
    reward is passed on at the step that earned it, so a cut-off episode loses none."""

    def reset(self, seed: int) -> Step:
        self.env.reset(seed=seed)
        self.seen = {}
        self.infos = {}
        self.passed_on: dict[Any, float] = {}
        self.mover = None
        return self._advance()

    def step(self, actions: dict[int, Any]) -> Step:
        self.env.step(actions[self.seats[self.mover]])
        self.passed_on[self.mover] = 0.0
        return self._advance()

    def observe(self, seat: int) -> Any:
        agent = self.agents[seat]
        if agent != self.mover and self.mover is not None and agent in self.env.agents:
            self.seen[agent] = self.env.observe(agent)
        return super().observe(seat)

    def _advance(self) -> Step:
        """Take the dead steps of agents that have left, up to the next agent that can act."""
        env = self.env
        rewards = [0.0] * len(self.agents)
        infos = {}
        cut = False
        self.mover = None
        while env.agents:
            # Despite its underscore, PettingZoo's AEC API requires this of every environment.
            for agent, total in env._cumulative_rewards.items():
                rewards[self.seats[agent]] += total - self.passed_on.get(agent, 0.0)
                self.passed_on[agent] = total
            infos.update(env.infos)
            agent = env.agent_selection
            self.seen[agent] = env.observe(agent)
            terminated = env.terminations[agent]
            truncated = env.truncations[agent]
            if not (terminated or truncated):
                self.mover = agent
                break
            cut = cut or not terminated
            env.step(None)
            self.passed_on[agent] = 0.0
        self.infos.update(infos)
        if self.mover is None:
            return self.report(Step(rewards=rewards, terminated=not cut, truncated=cut), infos)
        return self.report(Step(acting=[self.seats[self.mover]], rewards=rewards), infos)


def _is_nested(space: Any) -> bool:
    return isinstance(space, spaces.Dict) and set(space.spaces) == {"observation", "action_mask"}


def _sides(env: Any, grouping: Any) -> dict[str, list[int]]:
    """Each side's seats. By default `red_0` and `red_1` are a side if there is also a `blue_0`."""
    agents = {str(agent): agent for agent in env.possible_agents}
    kinds = {n: (env.observation_space(a), env.action_space(a)) for n, a in agents.items()}
    by_stem: dict[str, list[str]] = {}
    for name in agents:
        by_stem.setdefault(re.sub(r"[_-]?\d+$", "", name) or "agent", []).append(name)
    alone = {name: [name] for name in agents}
    if grouping is None:
        grouping = "names" if len(by_stem) > 1 else "each"
    if grouping == "names":
        groups: dict[str, list[str]] = {}
        for stem, names in by_stem.items():
            alike = all(kinds[name] == kinds[names[0]] for name in names)
            groups |= {stem: names} if alike else {name: [name] for name in names}
    elif grouping in ("each", "all"):
        groups = alone if grouping == "each" else {"team": list(agents)}
    else:
        groups = grouping
    _check_sides(groups, kinds)
    seats = list(agents)
    return {side: [seats.index(name) for name in names] for side, names in groups.items()}


def _check_sides(groups: Any, kinds: dict[str, Any]) -> None:
    lists = isinstance(groups, dict) and all(g and isinstance(g, list) for g in groups.values())
    if not lists or sorted(str(n) for names in groups.values() for n in names) != sorted(kinds):
        raise bad_arguments(
            "'sides' must be 'each', 'all', 'names', or a mapping from each side's name to its "
            f"agents that has each of {list(kinds)} once."
        )
    for side, names in groups.items():
        if any(kinds[name] != kinds[names[0]] for name in names):
            raise bad_arguments(f"one policy cannot play {side!r}: its agents' spaces differ.")


def _register_mpe() -> bool:
    with suppress(ImportError):
        return bool(import_module("mpe2"))
    return False


def _missing(name: str) -> str | None:
    for pattern, modules, requirement in _REQUIREMENTS:
        if re.match(pattern, name) and not all(map(find_spec, modules)):
            return requirement
    return None
