"""One client's episodes in one environment, played one at a time in a session."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from typing import Any, Literal

from pydantic import JsonValue

from scrimmage.services.gateway.bodies import validate
from scrimmage.services.gateway.context import Context
from scrimmage.services.gateway.openenv import codec
from scrimmage.services.gateway.openenv.codec import Position
from scrimmage.services.gateway.openenv.directory import Directory, Episode, Kind, Standing
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.requests import Count, Name, Request
from scrimmage.shared.contracts.session_requests import (
    EnvSeed,
    ResetRequest,
    SessionRequest,
    StateRequest,
    StepRequest,
)

ONLY_TASK = "default"
"""What the task routes call the one task of an environment that has no others."""


class NewEpisode(Request):
    task: Name | None = None
    """By default, the environment's first."""
    seed: EnvSeed | None = None
    episode_id: Name | None = None
    """A label, which comes back in the state."""
    opponent: Name | None = None
    """A policy or a league. By default, `random`."""
    side: int | Name | None = None
    """A side's index or name, or `alternate`. By default, the first."""
    actions: Literal["greedy", "sample"] | None = None
    """How the opponent picks its actions."""
    env_args: dict[str, JsonValue] | None = None
    wrap: Literal["atari"] | None = None
    max_steps: Count | None = None


class Way(Enum):
    """How a client has come."""

    SOCKET = auto()
    MCP = auto()
    TASK_ROUTES = auto()


class OpenEnvSession:
    """A socket's lasts as long as the socket. Any other is put together again for each request."""

    def __init__(self, gateway: Context, spec: EnvSpec, way: Way) -> None:
        self.gateway, self.spec, self.way = gateway, spec, way
        self.directory = Directory(gateway.node.store, spec.id)
        self.episode: Episode | None = None
        self.handle: str | None = None
        """The MCP session that it belongs to, through which others may reset it too."""
        self._is_stored = False

    async def resume(self, kind: Kind, name: str) -> bool:
        """Take up the episode that a name leads to. Returns whether the name is known."""
        if (episode_id := await self.directory.find(kind, name)) is None:
            return False
        self.episode = await self.directory.load(episode_id)
        self._is_stored = self.episode is not None
        return self._is_stored or kind is Kind.HANDLE

    async def attach(self, handle: str) -> None:
        """Take up an MCP session, as it is now."""
        if not await self.resume(Kind.HANDLE, handle):
            message = f"There is no MCP session {handle!r:.60}: it was closed, or has expired."
            raise ScrimmageError("unknown_session", f"{message} Create another.", 404)
        self.handle = handle

    async def share(self) -> str:
        """Make it an MCP session, and return that one's id."""
        if not self.handle:
            self.handle = secrets.token_hex(16)
            await self.directory.reserve(Kind.HANDLE, self.handle)
            if self.episode:
                await self._store(self.episode)
        return self.handle

    async def reset(self, wanted: NewEpisode) -> Position:
        """Begin an episode. If that fails, the one in progress goes on."""
        fields = wanted.model_dump(exclude={"seed", "episode_id"}, exclude_none=True)
        if wanted.task == ONLY_TASK and not self.spec.tasks:
            del fields["task"]
        request = validate(SessionRequest, {"env": self.spec.id, **fields})
        setup = hashlib.sha256(wire.pack(fields)).hexdigest()
        reset, episode_id = ResetRequest(seed=wanted.seed), secrets.token_hex(16)
        names = {"id": episode_id, "label": wanted.episode_id or episode_id, "setup": setup}

        if self.episode and self.episode.setup == setup and (position := await self._again(reset)):
            self.episode = self.episode.model_copy(update=names | {"began": position["seq"]})
        else:
            position = await self._afresh(request, reset, names)
        self._is_stored = False
        # Most episodes on a socket are never asked for by name, and leave no record.
        if wanted.episode_id or self.handle or self.way is Way.TASK_ROUTES:
            await self._store(self._current())
        return position

    async def step(self, action: Any) -> Position:
        episode = self._current()
        if episode.last:
            raise _needs_reset("The episode has ended.")
        request = StepRequest(action=codec.read_action(self.spec, action))
        return await self.gateway.sessions.step(episode.session, request)

    async def position(self) -> Position:
        return await self.gateway.sessions.state(self._current().session, StateRequest())

    async def standing(self, position: Position | None = None) -> Standing:
        """At `position`, if that is known to be the latest."""
        episode = self._current()
        if episode.last:
            return episode.last
        position = position or await self.position()
        total = float(position["return"])
        ours = {"episode_id": episode.label, "step_count": position["seq"] - episode.began}
        state = wire.jsonable(position["info"]) | ours | {"cumulative_reward": total}
        return Standing(state=state, total=total, finished=codec.is_done(position))

    async def state(self) -> dict[str, Any]:
        """The state, after which the task routes know the `episode_id` in it."""
        standing = await self.standing()
        if not self._is_stored:
            await self._store(self._current())
        return standing.state

    async def leave(self, position: Position | None = None) -> None:
        """Close the session, which abandons an unfinished episode. Its record stays."""
        if self.episode and not self.episode.last:
            with _unless_gone():
                await self._freeze(position)
                await self.gateway.sessions.close(self.episode.session)
        self.episode = None

    async def _again(self, reset: ResetRequest) -> Position | None:
        """Reset the same session, unless it has gone."""
        episode = self._current()
        with _unless_gone():
            await self._freeze()
            try:
                return await self.gateway.sessions.reset(episode.session, reset)
            except ScrimmageError:
                if self._is_stored:
                    await self.directory.save(episode)
                raise
        return None

    async def _afresh(
        self, request: SessionRequest, reset: ResetRequest, names: dict[str, Any]
    ) -> Position:
        sessions = self.gateway.sessions
        spec = await self.gateway.catalogs.describe(request.choice)
        session = (await sessions.create(request))["id"]
        try:
            position = await sessions.reset(session, reset)
            await self.leave()
        except ScrimmageError:
            with suppress(ScrimmageError):
                await sessions.close(session)
            raise
        self.episode = Episode(
            session=session,
            began=position["seq"],
            return_bounds=spec.return_bounds,
            skill_bounds=spec.skill_bounds,
            **names,
        )
        return position

    async def _store(self, episode: Episode) -> None:
        names = [self._label(episode)]
        if self.way is Way.TASK_ROUTES:
            names.append((Kind.LATEST, ""))
        if self.handle:
            names.append((Kind.HANDLE, self.handle))
        await self.directory.save(episode, *names)
        self._is_stored = True

    async def _freeze(self, position: Position | None = None) -> None:
        """Note in the episode's record what its session is about to forget."""
        if not self._is_stored:
            return
        try:
            episode = self._current().model_copy(update={"last": await self.standing(position)})
        except ScrimmageError as error:
            if error.code != "needs_reset":
                raise
            await self.directory.discard(self._current())  # Its session could not replay it.
        else:
            await self.directory.save(episode, self._label(episode), take=False)

    def _label(self, episode: Episode) -> tuple[Kind, str]:
        return Kind.LABEL if self.way is Way.TASK_ROUTES else Kind.WATCH, episode.label

    def _current(self) -> Episode:
        if not self.episode:
            raise _needs_reset("No episode has begun.")
        return self.episode


def _needs_reset(cause: str) -> ScrimmageError:
    return ScrimmageError("needs_reset", f"{cause} Reset first.", 409)


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except ScrimmageError as error:
        if error.code != "unknown_session":
            raise
