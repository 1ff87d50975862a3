"""A league's rules and members, and how members become the players of a plan."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import model_validator

from scrimmage.shared.contracts import migrations
from scrimmage.shared.contracts.environments.specs import EnvChoice, Record
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Plan, Player, Policy
from scrimmage.shared.contracts.jobs.settings import POLICY_SETTINGS, PlaySettings

MAX_PLAYERS = 2500
"""The most in a ranking or a league, because the fit's memory grows with its square."""


class LeagueRules(Record):
    """The settings that all games of one league must share."""

    env: EnvChoice
    version: str
    settings: PlaySettings

    _migrate = model_validator(mode="before")(migrations.gather_play_settings)

    @staticmethod
    def of(plan: Plan) -> "LeagueRules":
        shared = plan.settings.without(*POLICY_SETTINGS)
        return LeagueRules(env=plan.env, version=plan.spec.version, settings=shared)

    def fields(self) -> dict[str, Any]:
        """The rules, under the field names of requests and documents."""
        return {
            "env": self.env.id,
            "env_version": self.version,
            "task": self.env.task,
            "env_args": self.env.args,
            "wrap": self.env.wrap,
            **self.settings.model_dump(exclude=POLICY_SETTINGS),
        }


class League(Record):
    id: str
    """Part of its Redis keys, so that a new league with a deleted one's name starts empty."""
    name: str
    rules: LeagueRules
    anchor: str | None
    """A policy's id."""
    created: str

    def check(self, rules: LeagueRules) -> None:
        asked = rules.fields()
        for field, own in self.rules.fields().items():
            if own != asked[field]:
                message = (
                    f"League {self.name!r} is played with {field} {own!r}, not {asked[field]!r}. "
                    f"Its ratings hold only for that. Use another league, and give "
                    f"`league:{self.name}` as a policy to enter the same members."
                )
                raise ScrimmageError("league_mismatch", message, 409)


class LeagueMember(Record):
    policy: Policy
    """The policy, fitted to the league's rules."""
    name: str
    step: int | None = None
    side: str | None = None
    """The name of the side that it keeps, or None if it takes each in turn."""

    @property
    def key(self) -> str:
        """Unique in a league, where one policy may be a member on each side."""
        return self.policy.key if self.side is None else f"{self.policy.key}@{self.side}"


def with_unique_names(members: Iterable[LeagueMember]) -> list[LeagueMember]:
    """Number a side's repeated names, since a trainer may give every checkpoint the same."""
    by_name: dict[tuple[str | None, str], LeagueMember] = {}
    for place, member in enumerate(members):
        name = member.name
        while (member.side, name) in by_name:
            name = f"{name} #{place}"
        by_name[member.side, name] = member.model_copy(update={"name": name})
    return list(by_name.values())


def members_of(plan: Plan) -> list[LeagueMember]:
    """The reverse of `with_players`."""
    return [
        LeagueMember(policy=policy, name=player.name, step=player.step, side=plan.side_name(player))
        for player, policy in zip(plan.players, plan.policies, strict=True)
    ]


def with_players(plan: Plan, members: Sequence[LeagueMember]) -> Plan:
    """`plan` with `members` as its players."""
    sides = {side.name: index for index, side in enumerate(plan.spec.sides)}
    players = (
        Player(name=m.name, policies=(i,), step=m.step, side=sides.get(m.side or ""))
        for i, m in enumerate(members)
    )
    policies = tuple(member.policy for member in members)
    return plan.model_copy(update={"players": tuple(players), "policies": policies})


def joined(name: str, members: list[LeagueMember], own: list[LeagueMember]) -> list[LeagueMember]:
    """A league's members once `own` have joined. Refuses more than it can hold."""
    known = {member.key for member in members}
    everyone = [*members, *(member for member in own if member.key not in known)]
    if len({member.side is None for member in everyone}) > 1:
        rule = "take each side in turn" if members[0].side is None else "each keep a side"
        message = f"The members of league {name!r} {rule}, and so must these. Use another league."
        raise ScrimmageError("league_mismatch", message, 409)
    if len(everyone) > MAX_PLAYERS:
        message = f"League {name!r} can hold {MAX_PLAYERS:,} members. Start another."
        raise ScrimmageError("too_many_players", message, 409)
    return with_unique_names(everyone)


def place_of(policy_id: str | None, members: list[LeagueMember]) -> int | None:
    return next((i for i, member in enumerate(members) if member.policy.key == policy_id), None)
