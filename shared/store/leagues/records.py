"""Leagues in the store: their rules, members and standings."""

import asyncio
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError, suggest
from scrimmage.shared.contracts.jobs.leagues import (
    League,
    LeagueMember,
    LeagueRules,
    with_unique_names,
)
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.runtime.redis_client import RedisClient
from scrimmage.shared.runtime.scripts import Scripts
from scrimmage.shared.store import keys

_SCRIPTS = Scripts(__file__)


class LeagueStore:
    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis

    async def all(self) -> list[League]:
        records = await self._redis.call("HVALS", keys.LEAGUES)
        return sorted((wire.load(League, data) for data in records), key=lambda one: one.created)

    async def find(self, name: str) -> League | None:
        data = await self._redis.call("HGET", keys.LEAGUES, name)
        return wire.load(League, data) if data else None

    async def get(self, name: str) -> League:
        if league := await self.find(name):
            return league
        near = suggest(name, [league.name for league in await self.all()])
        advice = near or " A ranking with `league=NAME` starts one."
        raise ScrimmageError(
            "unknown_league", f"There is no league {name!r}.{advice}", 404, "league"
        )

    async def ensure(self, name: str, rules: LeagueRules) -> League:
        """The league of this name, made if it is new. Refuses one with other rules."""
        created = datetime.now(UTC).isoformat()
        new = League(id=secrets.token_hex(8), name=name, rules=rules, anchor=None, created=created)
        await self._redis.call("HSETNX", keys.LEAGUES, name, wire.dump(new))
        league = await self.get(name)
        league.check(rules)
        return league

    async def members(self, league: League) -> list[LeagueMember]:
        """In the order of joining. Their places do not change while a job of the league plays."""
        records = await self._redis.call("LRANGE", keys.league(league.id).members, 0, -1)
        return with_unique_names(wire.load(LeagueMember, data) for data in records)

    async def pool(self, name: str, side: str | None = None) -> list[LeagueMember]:
        """A league's members, or those that may play `side`. It is an error if there are none."""
        members = await self.members(await self.get(name))
        if able := [member for member in members if side is None or member.side in (None, side)]:
            return able
        if members:
            raise ScrimmageError("empty_league", f"League {name!r} has nobody on side {side}.", 409)
        message = f"League {name!r} is empty. A ranking with `league=NAME` adds to it."
        raise ScrimmageError("empty_league", message, 409, "league")

    async def entries(
        self, league: League, members: Sequence[LeagueMember]
    ) -> tuple[int, list[str]]:
        """How many jobs have entered, and for each member the latest that named it, or ""."""
        fields = [f"job:{member.key}" for member in members]
        state = keys.league(league.id).state
        number, *jobs = await self._redis.call("HMGET", state, "admitted", *fields)
        return int(number or 0), [(job_id or b"").decode() for job_id in jobs]

    async def join(
        self,
        league: League,
        job_id: str,
        plan: Plan,
        size: int,
        members: Sequence[LeagueMember],
        anchor: str | None,
    ) -> bool:
        """Add a job's members and store its plan, which was made for a league of `size`.

        Returns False if the plan is outdated. An `anchor`, a member's id, replaces the league's.
        """
        assert plan.roster.league
        pairs = [part for member in members for part in (member.key, wire.dump(member))]
        anchored = wire.dump(league.model_copy(update={"anchor": anchor})) if anchor else ""
        entry = (job_id, plan.roster.league.number, size, wire.dump(plan), anchored)
        return bool(await self._run("join", league, *entry, *pairs, job_id=job_id))

    async def standings(self, league: League) -> dict[str, Any]:
        data = await self._redis.call("HGET", keys.league(league.id).state, "standings")
        return wire.load(dict, data) if data else {}

    async def jobs(self, league: League) -> list[str]:
        """The ids of the jobs whose games were counted, oldest first."""
        counted = await self._redis.call("ZRANGE", keys.league(league.id).jobs, 0, -1)
        return [job_id.decode() for job_id in counted]

    async def history(self, league: League, job_id: str) -> tuple[bytes | None, int, bool]:
        """The grader's record of all games, its revision, and whether it has this job's."""
        league_keys = keys.league(league.id)
        (data, revision), counted_in = await asyncio.gather(
            self._redis.call("HMGET", league_keys.state, "history", "revision"),
            self._redis.call("ZSCORE", league_keys.jobs, job_id),
        )
        revision = int(revision or 0)
        return data, revision, counted_in is not None and float(counted_in) <= revision

    async def record(
        self, league: League, job_id: str, revision: int, history: bytes, standings: dict[str, Any]
    ) -> bool:
        """Save a history that includes this job. Returns False if `revision` is outdated."""
        packed = wire.pack({"format": wire.FORMAT, **standings})
        entry = (job_id, revision, history, packed)
        return bool(await self._run("record", league, *entry, job_id=job_id))

    async def replace_members(
        self,
        league: League,
        admitted: int,
        revision: int,
        members: Sequence[LeagueMember],
        history: bytes,
        standings: dict[str, Any],
    ) -> bool:
        """Returns False if `admitted` or `revision` is outdated. `history` may be empty."""
        pairs = [part for member in members for part in (member.key, wire.dump(member))]
        packed = wire.pack({"format": wire.FORMAT, **standings})
        return bool(await self._run("leave", league, admitted, revision, history, packed, *pairs))

    async def rate_anew(self, league: League, revision: int, standings: dict[str, Any]) -> None:
        """Save other standings for the same games. Those of a later `revision` stay."""
        packed = wire.pack({"format": wire.FORMAT, **standings})
        await self._run("rate_anew", league, revision, packed)

    async def delete(self, league: League) -> None:
        await self._run("delete", league)

    async def _run(self, script: str, league: League, *args: Any, job_id: str = "") -> Any:
        used = [keys.LEAGUES, *keys.league(league.id), keys.job(job_id).record]
        reply = await _SCRIPTS.run(self._redis, script, used, league.name, league.id, *args)
        if reply is None:
            raise deleted(league.name)
        return reply


def deleted(name: str) -> ScrimmageError:
    return ScrimmageError("unknown_league", f"League {name!r} has been deleted.", 404)
