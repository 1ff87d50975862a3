"""The kinds of policy, and the only code that learns a kind from a name."""

import re
from enum import StrEnum, auto
from typing import Any, NamedTuple


class PolicyKind(StrEnum):
    """Each kind has its `Actor` in the play loop."""

    NETWORK = auto()
    POPULATION = auto()
    CALLER = auto()
    RANDOM = auto()
    BUILTIN_BOT = auto()
    PLUGIN_BOT = auto()
    SEARCH = auto()
    LANGUAGE_MODEL = auto()


class ParsedName(NamedTuple):
    kind: PolicyKind | None
    """None for a league, whose members have kinds of their own."""
    league: str | None = None
    job: str | None = None
    """The job that holds a population's weights."""
    simulations: int = 0
    """For a search. It is 0 if the count is malformed."""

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


def bot_fields(name: str) -> dict[str, Any]:
    """The kind and the number of simulations of a policy that is known not to be a network."""
    kind, _, _, simulations = parse_name(name)
    if kind is PolicyKind.NETWORK:
        kind = PolicyKind.CALLER if name == "caller" else PolicyKind.BUILTIN_BOT
    return {"kind": kind, "simulations": simulations}
