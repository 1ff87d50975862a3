"""A job's request after admission: every name resolved, so that its episodes are fixed."""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

from pydantic import Field, model_validator

from scrimmage.shared.contracts import migrations
from scrimmage.shared.contracts.arguments import name_of
from scrimmage.shared.contracts.environments.metrics import RETURN, SUCCESS, Metric, Objective
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec, Record, StepCost
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.settings import PlaySettings
from scrimmage.shared.contracts.policies.names import (
    TRAITS,
    TRAITS_WITH_SEARCH,
    PolicyKind,
    Traits,
    bot_fields,
    join_search,
)
from scrimmage.shared.limits import RATE, Limits
from scrimmage.shared.wording import listed

NO_VALUE = "It gives no value, so its search scores positions by random rollouts."


class Policy(Record):
    """What the play loop needs to know of a policy."""

    id: str
    """A bot's name (`random`, `bot:NAME(K=V)`), a language model's, or a stored network's hash."""
    kind: PolicyKind
    state_bytes: int = 0
    """The size of the memory that it carries through an episode, for each seat."""
    uses_chance: bool = True
    """False if, in this plan, the same observations always give the same actions."""
    deterministic: bool = True
    """False for an agent whose chance does not come from the seed. Its actions are logged."""
    episodes_each: int = 0
    """For a population, how many episodes in a row each of its candidates plays."""
    simulations: int = 0
    """For `mcts:N` or a network with search, how many simulations it makes for each move."""
    own_search: bool = False
    """Whether a network's name set another number of simulations than the job's."""
    samples_visits: bool = False
    """Whether a network's search draws its move by visits, and does not play the most visited."""
    model: str = ""
    """For a language model, what its server calls it."""
    has_loader: bool = False
    """Whether a user's loader makes its model, which may depend on more than its id covers."""
    unmasked: bool = False
    """Whether it chooses among all actions, although the environment gives masks."""
    counts_overrides: bool = False
    """Whether to count the steps in which the mask rules out its first choice."""
    warns_of_overrides: bool = False
    ignores_start: bool = False
    """Whether its discrete actions are played from 0, whatever their space's start."""
    notes: tuple[str, ...] = ()
    """Warnings about how its checkpoint was read."""

    @property
    def network(self) -> bool:
        """Whether the policy service acts for it."""
        return TRAITS[self.kind].actor == "network"

    @property
    def key(self) -> str:
        """What tells it from other players, since one network may play with several searches."""
        return join_search(self.id, self.simulations) if self.own_search else self.id

    @property
    def traits(self) -> Traits:
        return (TRAITS_WITH_SEARCH if self.simulations else TRAITS)[self.kind]

    @staticmethod
    @lru_cache(maxsize=1024)
    def bot(name: str) -> "Policy":
        """The bot of this name. A search with a malformed count has 0 `simulations`."""
        return Policy(id=name, **bot_fields(name))

    _migrate = model_validator(mode="before")(migrations.add_policy_kind)


RANDOM = Policy.bot("random")
CALLER = Policy.bot("caller")


def is_restartable(spec: EnvSpec, policies: Iterable[Policy]) -> bool:
    """Whether a server holds a part of each episode's state, which cannot be restored."""
    return spec.remote or not all(policy.deterministic for policy in policies)


class Player(Record):
    """An entrant: one policy, or a pool from which one is drawn for each environment seed."""

    name: str
    policies: tuple[int, ...]
    """Indices into `Plan.policies`."""
    step: int | None = None
    """The training step."""
    side: int | None = None
    """The side that it keeps in a ranking or a duel, or None where players take each in turn."""


class LeagueEntry(Record):
    """A job's part in a league, whose members are the job's players."""

    name: str
    id: str
    number: int
    """Unique within the league, so that no two of its jobs play the same episodes."""
    members: tuple[int, ...]
    """The players that it was asked to rate."""
    follows: tuple[tuple[int, str], ...] = ()
    """Those of them that an earlier job was asked to rate, each with the latest such job."""


class Roster(Record):
    """A ranking's anchor, the policies that it skipped, and its league."""

    anchor: int | None = None
    skipped: tuple[tuple[str, str], ...] = ()
    """Who was left out, and why."""
    league: LeagueEntry | None = None
    race: bool = False
    """Whether it looks only for the best player, and drops the others as soon as it can."""


class Reuse(StrEnum):
    """Whether a job takes episodes from earlier ones. Later jobs can take its own unless OFF."""

    OFF = "off"
    FRESH = "fresh"
    ON = "on"


def random_mean_key(name: str, task: str) -> str:
    """Where `Plan.random_means` has the mean of `name` in one task of a suite."""
    return f"{name} in the task {task}"


class Plan(Record):
    env: EnvChoice
    spec: EnvSpec
    seed: int
    settings: PlaySettings
    """With `actions` and `max_steps` filled in for this environment."""
    rotation: int = 1
    """How many neighbouring episodes share an environment seed while the players rotate sides."""
    bounds: tuple[float, float] | None = None
    random_means: dict[str, float] = Field(default={})
    """Random play's mean return, length and metrics, by name, where an interval needs them."""
    players: tuple[Player, ...]
    policies: tuple[Policy, ...]
    pairings_vary: bool = False
    """Whether a pairing may be other than all the players, in order."""
    record: bool = False
    metrics: tuple[Metric, ...] = ()
    """Those that were asked for. `kept_metrics` adds `success`."""
    objective: Objective | None = None
    reuse: Reuse = Reuse.OFF
    parent: str | None = None
    """The comparison or sweep that it is a part of."""
    roster: Roster = Roster()
    notes: tuple[str, ...] = ()
    """Admission's warnings about the whole job. Those about a policy are in its own `notes`."""

    _migrate = model_validator(mode="before")(migrations.gather_play_settings)

    @property
    def greedy(self) -> bool:
        return self.settings.actions == "greedy"

    @property
    def max_steps(self) -> int:
        return self.settings.max_steps

    def policy_id(self, player: int) -> str | None:
        """The id of a player's policy, or None for a pool."""
        first, *others = self.players[player].policies
        return None if others else self.policies[first].key

    def limits(self, name: str = RETURN) -> Limits:
        """What is known beforehand of the return, or of the metric of this name."""
        bounds = {RETURN: self.bounds, SUCCESS: RATE.bounds}.get(name)
        keys = (random_mean_key(name, task) for task in self.spec.suite)
        tasks = tuple(Limits(bounds, self.random_means.get(key)) for key in keys)
        return Limits(bounds, self.random_means.get(name), tasks)

    def side_name(self, player: Player) -> str | None:
        return None if player.side is None else self.spec.sides[player.side].name

    def objection_to(self, spec: EnvSpec) -> ScrimmageError | None:
        """Why a worker whose environment is `spec` would not play it as it was admitted."""
        if spec.version != self.spec.version:
            message = f"It needs {spec.id} {self.spec.version}, and the worker has {spec.version}."
            return ScrimmageError("other_version", message, 409)
        if (simulator := self.spec.simulator) not in ("", spec.simulator):
            message = f"It needs {simulator}, and the worker has {spec.simulator or 'another'}."
            return ScrimmageError("other_version", message, 409)
        if missing := ", ".join(sorted(self.bots - {*spec.bots})):
            return ScrimmageError("unknown_policy", f"The worker lacks {missing}.", 404)
        if edited := [name for name, code in self.code.items() if spec.code.get(name) != code]:
            message = (
                f"It needs {edited[0]} from the plug-in whose digest is {self.code[edited[0]]}, "
                "and the worker has other code by that name."
            )
            return ScrimmageError("other_code", message, 409)
        if self.workspaces and spec.workspaces.get(spec.id, "") not in self.workspaces:
            message = (
                "It needs the folder and environment variables of the command that started it. "
                "Connect again from there, with the same plug-ins."
            )
            return ScrimmageError("other_workspace", message, 409)
        return None

    def warnings(self) -> list[str]:
        """The plan's notes, then each of the policies' notes once, with the players' names."""
        about: dict[str, dict[str, None]] = {}
        for player in self.players:
            for index in player.policies:
                for note in self.policies[index].notes:
                    about.setdefault(note, {})[player.name] = None
        named = (f"{listed(list(names))}: {note}" for note, names in about.items())
        return [*dict.fromkeys(self.notes), *named]

    @property
    def keeps_sides(self) -> bool:
        return any(player.side is not None for player in self.players)

    @property
    def uses_networks(self) -> bool:
        return any(policy.network for policy in self.policies)

    @property
    def uses_models(self) -> bool:
        """Whether a language model plays, so that episodes cost money and cannot be recomputed."""
        return any(policy.traits.logged for policy in self.policies)

    @property
    def repeats(self) -> bool:
        """Whether the environment and the agents play an episode alike whenever it starts."""
        return self.spec.deterministic and all(policy.deterministic for policy in self.policies)

    @property
    def restartable(self) -> bool:
        return is_restartable(self.spec, self.policies)

    @property
    def bots(self) -> set[str]:
        """The bots that the environment must bring, named as in `EnvSpec.bots`."""
        bots = (policy for policy in self.policies if policy.traits.actor == "bot")
        return {"mcts" if policy.traits.searches else name_of(policy.id) for policy in bots}

    @property
    def code(self) -> dict[str, str]:
        """The digest of the plug-in behind each name that it plays."""
        wrappers = (name for name in self.spec.code if name.startswith("wrap:"))
        played = {self.spec.id, *self.bots, *wrappers}
        return {name: code for name, code in self.spec.code.items() if name in played}

    @property
    def workspaces(self) -> set[str]:
        """Whose workers may play it, with "" for those of no command. If empty, anyone's may."""
        names = self.bots & self.code.keys() or ([] if self.spec.trusted else [self.spec.id])
        return {self.spec.workspaces.get(name, "") for name in names}

    @property
    def simulations(self) -> int:
        """The most simulations that a search makes for one move."""
        return max((policy.simulations for policy in self.policies), default=0)

    @property
    def step_cost(self) -> StepCost:
        """What a step costs in the environment, together with the choice of its actions."""
        has_slow_policy = any(policy.traits.slow for policy in self.policies)
        return "costly" if has_slow_policy else self.spec.step_cost
