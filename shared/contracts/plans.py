"""A job's request after admission: every name resolved, so that its episodes are fixed."""

from scrimmage.shared.contracts.environments import EnvChoice, EnvSpec, Record
from scrimmage.shared.contracts.errors import ScrimmageError

LIGHT_SLOTS = 512
"""An environment that asks for batches this large says that its steps are cheap."""


class Policy(Record):
    """What the play loop needs to know of a policy."""

    id: str
    """A bot's name (`random`, `mcts:100`, `bot:NAME`) or a stored network's hash."""
    network: bool = False
    state_bytes: int = 0
    """The size of the memory that it carries through an episode, for each seat."""
    uses_chance: bool = True
    """False if, in this plan, the same observations always give the same actions."""
    episodes_each: int = 0
    """For a population, how many episodes in a row each of its candidates plays."""
    notes: tuple[str, ...] = ()
    """What is in doubt about how its checkpoint was read."""


CALLER = Policy(id="caller")
"""Stands for whoever holds the table, who fills in these rows' actions."""


class Player(Record):
    """An entrant: one policy, or a pool from which one is drawn for each environment seed."""

    name: str
    policies: tuple[int, ...]
    """Indices into `Plan.policies`."""
    step: int | None = None
    """The training step."""


class LeagueEntry(Record):
    """A job's part in a league, whose members are the job's players."""

    name: str
    id: str
    number: int
    """No other job of the league has it, so none plays on the same counters."""
    members: tuple[int, ...]
    """The players that it was asked to rate."""


class Roster(Record):
    """What a ranking knows of its players, beyond who they are."""

    anchor: int | None = None
    skipped: tuple[tuple[str, str], ...] = ()
    """Who was left out, and why."""
    league: LeagueEntry | None = None

    def skipped_json(self) -> list[dict[str, str]]:
        return [{"policy": name, "reason": reason} for name, reason in self.skipped]


class Plan(Record):
    env: EnvChoice
    spec: EnvSpec
    seed: int
    greedy: bool
    max_steps: int
    openings: int = 0
    """How many first steps are random, drawn from the environment seed."""
    rotation: int = 1
    """How many neighbouring episodes share an environment seed while the players rotate sides."""
    bounds: tuple[float, float] | None = None
    players: tuple[Player, ...]
    policies: tuple[Policy, ...]
    pairings_vary: bool = False
    """Whether an episode's positions may be other than all the players, in order."""
    record: bool = False
    roster: Roster = Roster()

    def policy_id(self, player: int) -> str | None:
        """The id of a player's policy, or None for a pool."""
        first, *others = self.players[player].policies
        return None if others else self.policies[first].id

    def objection_to(self, spec: EnvSpec) -> ScrimmageError | None:
        """Why a worker whose environment is `spec` would not play it as it was admitted."""
        if spec.version != self.spec.version:
            message = f"It needs {spec.id} {self.spec.version}, and the worker has {spec.version}."
            return ScrimmageError("other_version", message, 409)
        needed = {"mcts" if bot.startswith("mcts:") else bot for bot in self.bots}
        if missing := ", ".join(sorted(needed - {*spec.bots})):
            return ScrimmageError("unknown_policy", f"The worker lacks {missing}.", 404)
        return None

    def warnings(self) -> list[str]:
        """Each of the policies' notes once, after the players that it is about."""
        about: dict[str, dict[str, None]] = {}
        for player in self.players:
            for index in player.policies:
                for note in self.policies[index].notes:
                    about.setdefault(note, {})[player.name] = None
        return [f"{_listed(list(names))}: {note}" for note, names in about.items()]

    @property
    def bots(self) -> set[str]:
        """The bots that the environment must bring."""
        return {policy.id for policy in self.policies if not policy.network} - {"random", CALLER.id}

    @property
    def simulations(self) -> int:
        """The most simulations that a search makes for one move."""
        return max((int(bot[5:]) for bot in self.bots if bot.startswith("mcts:")), default=0)

    @property
    def quick(self) -> bool:
        """Whether a step costs about a microsecond, with no search or foreign code."""
        return self.spec.builtin and self.bots <= {"scripted"}

    @property
    def light(self) -> bool:
        """Whether its steps are foreign code, yet cheaper than handling small batches or shards."""
        return (self.spec.max_slots or 0) >= LIGHT_SLOTS and not self.bots


def _listed(names: list[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
