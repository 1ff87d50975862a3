"""The kinds of policy: their names, and what the rest of the code may ask about each.

A new kind takes an entry in `PolicyKind`, `TRAITS` and `parse_name` here, and an actor in
`services/env/play/actors.py`. Other code asks for a trait, and does not test the kind.
"""

import re
from enum import StrEnum, auto
from typing import Any, Literal, NamedTuple

EXAMPLE_BOTS = ("random", "scripted", "mcts:100")
"""The names that an error offers in place of a misspelt policy."""


class PolicyKind(StrEnum):
    NETWORK = auto()
    POPULATION = auto()
    CALLER = auto()
    RANDOM = auto()
    BUILTIN_BOT = auto()
    PLUGIN_BOT = auto()
    SEARCH = auto()
    LANGUAGE_MODEL = auto()


ActorName = Literal["network", "search", "bot", "random", "model", "caller"]


class Traits(NamedTuple):
    """How the policies of one kind behave."""

    actor: ActorName
    """The actor that decides their rows in the play loop."""
    stored: bool = False
    """Whether their weights are in the store of policies."""
    pure: bool = False
    """Whether their ids and their seeds fix their actions, so that episodes can be reused."""
    foreign: bool = False
    """Whether they are a user's code, which runs in a child process and may keep hidden state."""
    logged: bool = False
    """Whether a paid server answers for them. Answers cannot be computed again, and are logged."""
    slow: bool = False
    """Whether an action may cost far more than a step of a compiled game."""
    searches: bool = False
    """Whether they play out copies of the environment's state."""
    takes_arguments: bool = False
    """Whether their names may end in arguments, as in `bot:NAME(K=V)`."""
    on_illegal: Literal["fail", "forfeit"] = "fail"
    """What an illegal action leads to, unless the job has a rule of its own."""


TRAITS = {
    PolicyKind.NETWORK: Traits("network", stored=True, pure=True),
    PolicyKind.POPULATION: Traits("network"),
    PolicyKind.CALLER: Traits("caller"),
    PolicyKind.RANDOM: Traits("random", pure=True),
    PolicyKind.BUILTIN_BOT: Traits("bot", pure=True),
    PolicyKind.PLUGIN_BOT: Traits("bot", foreign=True, slow=True, takes_arguments=True),
    PolicyKind.SEARCH: Traits("bot", pure=True, slow=True, searches=True),
    PolicyKind.LANGUAGE_MODEL: Traits(
        "model", logged=True, slow=True, takes_arguments=True, on_illegal="forfeit"
    ),
}

TRAITS_WITH_SEARCH = TRAITS | {
    PolicyKind.NETWORK: TRAITS[PolicyKind.NETWORK]._replace(
        actor="search", slow=True, searches=True
    ),
}
"""The traits of a policy that has simulations. A network then plays through a search."""


class ParsedName(NamedTuple):
    kind: PolicyKind | None
    """None for a league, whose members have kinds of their own."""
    league: str | None = None
    job: str | None = None
    """The job that holds a population's weights."""
    simulations: int = 0
    """For a search. It is 0 if the count is malformed."""

    @property
    def traits(self) -> Traits:
        """A league's name counts as a network's, since each member is resolved by itself."""
        return TRAITS[self.kind or PolicyKind.NETWORK]

    @property
    def reserved(self) -> bool:
        """Whether it can be no file's or stored policy's name."""
        return self.kind is not PolicyKind.NETWORK


def parse_name(name: str) -> ParsedName:
    match name.partition(":"):
        case "random", "", _:
            return ParsedName(PolicyKind.RANDOM)
        case "scripted", "", _:
            return ParsedName(PolicyKind.BUILTIN_BOT)
        case "bot", ":", _:
            return ParsedName(PolicyKind.PLUGIN_BOT)
        case "llm", ":", _:
            return ParsedName(PolicyKind.LANGUAGE_MODEL)
        case "mcts", ":", count:
            valid = re.fullmatch(r"[1-9][0-9]{0,11}", count)
            return ParsedName(PolicyKind.SEARCH, simulations=int(count) if valid else 0)
        case "population", ":", job_and_hash:
            return ParsedName(PolicyKind.POPULATION, job=job_and_hash.partition(":")[0])
        case "league", ":", league:
            return ParsedName(None, league=league)
    return ParsedName(PolicyKind.NETWORK)


def split_search(name: str) -> tuple[str, int | None]:
    """The network in a name such as `best.onnx(search=400)`, and its own number of simulations."""
    found = re.fullmatch(r"(.+)\(search=([0-9]{1,12})\)", name, re.DOTALL)
    if not found or parse_name(found[1]).traits.takes_arguments:
        return name, None
    return found[1], int(found[2])


def join_search(name: str, simulations: object) -> str:
    """The reverse of `split_search`."""
    return name if simulations is None else f"{name}(search={simulations})"


def bot_fields(name: str) -> dict[str, Any]:
    """The kind and the number of simulations of a policy that is known not to be a network."""
    kind, _, _, simulations = parse_name(name)
    if kind is PolicyKind.NETWORK:
        kind = PolicyKind.CALLER if name == "caller" else PolicyKind.BUILTIN_BOT
    return {"kind": kind, "simulations": simulations}
