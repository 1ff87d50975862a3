"""A smoke test: a masked random learner plays a frozen opponent, and an Audit checks each step."""

import asyncio
from collections.abc import Awaitable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.client.api import ApiClient
from scrimmage.client.live.audit import Audit
from scrimmage.client.live.sessions import AsyncSession, SessionPool
from scrimmage.client.uploads import split_options
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.live_steps import TimeStep
from scrimmage.shared.contracts.policies.names import parse_name, split_search
from scrimmage.shared.contracts.results.documents import Document

CLOSE_SECONDS = 5


@dataclass
class SmokeLimits:
    steps: int
    max_turns: int
    timeout: float


async def smoke(
    client: ApiClient,
    sessions: SessionPool,
    env: str,
    opponent: Any,
    limits: SmokeLimits,
    options: dict[str, Any],
) -> Document:
    audit = Audit()
    session = None
    fields, reading = split_options({"seed": 0} | options)
    try:
        (entrant,) = await sessions.uploads.entrants([opponent], reading)
        choice = {name: fields.get(name) for name in ("task", "env_args", "wrap")}
        spec = EnvSpec(**await client.env(env, **choice))
        if len(spec.sides) == 1:
            raise ScrimmageError("no_opponent", f"{spec.id} has one side, and so no opponent.")
        alike = spec.interchangeable and len({len(side.seats) for side in spec.sides}) == 1
        fields = {"side": "alternate" if alike else 0} | fields
        session = await sessions.create(env, {"opponent": entrant, **fields})
        named = await _policy_ids(client, entrant)
        await _Learner(session, spec, named, audit, limits).play()
    except ScrimmageError as error:
        audit.fail(error.code, error.message)
    finally:
        if session:
            with suppress(ScrimmageError, TimeoutError):
                await asyncio.wait_for(session.close(), CLOSE_SECONDS)
    return audit.verdict()


async def _policy_ids(client: ApiClient, entrant: Any) -> set[str]:
    """The ids that an opponent's name stands for, found without asking the session under test."""
    if isinstance(entrant, dict):
        return await _policy_ids(client, entrant["policy"])
    if isinstance(entrant, list):
        return {found for member in entrant for found in await _policy_ids(client, member)}
    if (name := parse_name(entrant)).league is not None:
        league = await client.league(name.league)
        return {split_search(each.policy_id)[0] for each in league.members if each.policy_id}
    return {entrant if name.reserved else (await client.policy(split_search(entrant)[0])).id}


class _Learner:
    def __init__(
        self,
        session: AsyncSession,
        spec: EnvSpec,
        named: Collection[str],
        audit: Audit,
        limits: SmokeLimits,
    ) -> None:
        self._session = session
        self._spec = spec
        self._named = named
        self._audit = audit
        self._limits = limits
        self._space = Space.from_json(session.document["action_space"])
        self._random = np.random.default_rng(session.document["seed"])

    async def play(self) -> None:
        audit = self._audit
        try:
            while audit.steps < self._limits.steps:
                await self._episode()
        except _Stop:
            return
        audit.terminal_reason = audit.terminal_reason or "steps"
        audit.conclude(self._spec)

    async def _episode(self) -> None:
        audit = self._audit
        time_step = await self._await(self._session.reset())
        audit.began(time_step)
        while audit.steps < self._limits.steps:
            mask = self._mask(time_step)
            await self._try_masked(mask)
            action = self._space.unpack(self._draw(mask))
            if not (after := await self._step(action)):
                audit.violation(f"The learner's mask allows {action}, which was refused.")
                raise _Stop
            time_step = after
            audit.stepped(time_step)
            if audit.is_stuck:
                raise _Stop
            if time_step.reason or time_step.turn >= self._limits.max_turns:
                audit.terminal_reason = time_step.reason or "max_turns"
                return

    def _mask(self, time_step: TimeStep) -> NDArray[np.bool_]:
        """One flat mask for all the learner's seats. An idle seat may play anything."""
        if time_step.action_mask is None:
            return np.ones(self._space.mask_size, np.bool_)
        mask = np.array(time_step.action_mask, np.bool_)
        if "acting" in time_step:
            mask[~time_step.acting] = True
        return mask.ravel()

    def _draw(self, mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        low, high = self._space.bounds
        row = np.clip(self._random.normal(size=len(low)), low, high)
        for column, allowed in enumerate(self._columns(mask)):
            if allowed.any():
                row[column] = low[column] + self._random.choice(allowed.nonzero()[0])
            elif len(allowed):
                self._audit.violation("The learner must move, and its mask allows nothing.")
                raise _Stop
        for columns, text in self._space.text_parts.values():
            row[columns] = text.pack(text.charset[0] * text.min_length)
        return row

    async def _try_masked(self, mask: NDArray[np.bool_]) -> None:
        """Send a masked move, if there is one, which must be refused."""
        for column, allowed in enumerate(self._columns(mask)):
            if not allowed.all():
                row = self._draw(mask)
                choice = self._random.choice((~allowed).nonzero()[0])
                row[column] = self._space.bounds[0][column] + choice
                if await self._step(action := self._space.unpack(row)):
                    self._audit.violation(f"The learner's mask forbids {action}, which was played.")
                    raise _Stop
                return

    def _columns(self, mask: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
        return np.split(mask, np.cumsum(self._space.choices)[:-1])

    async def _step(self, action: Any) -> TimeStep | None:
        """None if the action is refused as illegal."""
        try:
            return await self._await(self._session.step(action))
        except ScrimmageError as error:
            if error.code != "illegal_action":
                raise
            return None

    async def _await(self, reply: Awaitable[TimeStep]) -> TimeStep:
        try:
            time_step = await asyncio.wait_for(reply, self._limits.timeout)
        except TimeoutError:
            finding = (
                f"No reply came in {self._limits.timeout:g} s, after {self._audit.steps} steps."
            )
            raise ScrimmageError("wedged", finding) from None
        self._audit.opponents_played(self._spec, time_step, self._named)
        return time_step


class _Stop(Exception):
    """A check has failed, and play cannot continue."""
