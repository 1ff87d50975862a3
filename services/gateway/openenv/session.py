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
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.environments.wrappers import Wrap
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.live_steps import TimeStep
from scrimmage.shared.contracts.requests.runs import Count, Name, Request
from scrimmage.shared.contracts.requests.sessions import (
    EnvSeed,
    ResetRequest,
    SessionRequest,
    StateRequest,
    StepRequest,
)
from scrimmage.shared.store.sessions.openenv import (
    EpisodeProgress,
    NameKind,
    OpenEnvDirectory,
    OpenEnvEpisode,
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
    wrap: Wrap = None
    max_steps: Count | None = None


class Channel(Enum):
    """The way in which a client reaches its episode."""

    SOCKET = auto()
    MCP = auto()
    TASK_ROUTES = auto()


class OpenEnvSession:
    """A socket keeps one for its whole life. Other channels rebuild it for each request."""

    def __init__(self, gateway: Context, spec: EnvSpec, channel: Channel) -> None:
        self.gateway, self.spec, self.channel = gateway, spec, channel
        self.directory = OpenEnvDirectory(gateway.node.store, spec.id)
        self.episode: OpenEnvEpisode | None = None
        self.handle: str | None = None
        """The MCP session that it belongs to, through which others may reset it too."""
        self.client = ""
        """The cookie of the client that resets it through the task routes."""
        self._is_stored = False

    async def resume(self, kind: NameKind, name: str) -> bool:
        """Load the episode that has this name. Returns whether the name is known."""
        if (episode_id := await self.directory.find(kind, name)) is None:
            return False
        self.episode = await self.directory.load(episode_id)
        self._is_stored = self.episode is not None
        return self._is_stored or kind is NameKind.HANDLE

    async def attach(self, handle: str) -> None:
        """Load an MCP session's current episode."""
        if not await self.resume(NameKind.HANDLE, handle):
            message = f"There is no MCP session {handle!r:.60}: it was closed, or has expired."
            raise ScrimmageError("unknown_session", f"{message} Create another.", 404)
        self.handle = handle

    async def share(self) -> str:
        """Make it an MCP session, and return that one's id."""
        if not self.handle:
            self.handle = secrets.token_hex(16)
            await self.directory.reserve(NameKind.HANDLE, self.handle)
            if self.episode:
                await self._save(self.episode)
        return self.handle

    async def reset(self, wanted: NewEpisode) -> TimeStep:
        """Begin an episode. If that fails, the one in progress goes on."""
        fields = wanted.model_dump(exclude={"seed", "episode_id"}, exclude_none=True)
        if wanted.task == ONLY_TASK and not self.spec.tasks:
            del fields["task"]
        request = validate(SessionRequest, {"env": self.spec.id, **fields})
        setup = hashlib.sha256(wire.pack(fields)).hexdigest()
        reset, episode_id = ResetRequest(seed=wanted.seed), secrets.token_hex(16)
        names = {"id": episode_id, "label": wanted.episode_id or episode_id, "setup": setup}

        if (
            self.episode
            and self.episode.setup == setup
            and (time_step := await self._reset_same_session(reset))
        ):
            self.episode = self.episode.model_copy(update=names | {"began": time_step.seq})
        else:
            time_step = await self._reset_new_session(request, reset, names)
        self._is_stored = False
        # Most episodes on a socket are never asked for by name, and leave no record.
        if wanted.episode_id or self.handle or self.channel is Channel.TASK_ROUTES:
            await self._save(self._current())
        return time_step

    async def step(self, action: Any) -> TimeStep:
        episode = self._current()
        if episode.last:
            raise _needs_reset("The episode has ended.")
        request = StepRequest(action=codec.read_action(self.spec, action))
        return await self.gateway.sessions.play(episode.session, request)

    async def time_step(self) -> TimeStep:
        return await self.gateway.sessions.play(self._current().session, StateRequest())

    async def progress(self, time_step: TimeStep | None = None) -> EpisodeProgress:
        """Pass `time_step` if it is known to be the latest, to save a call."""
        episode = self._current()
        if episode.last:
            return episode.last
        time_step = time_step or await self.time_step()
        total = float(time_step["return"])
        ours = {"episode_id": episode.label, "step_count": time_step.seq - episode.began}
        state = wire.jsonable(time_step.info) | ours | {"cumulative_reward": total}
        return EpisodeProgress(
            state=state, total=total, finished=time_step.terminated or time_step.truncated
        )

    async def state(self) -> dict[str, Any]:
        """The state. The episode is saved, so that the task routes know its `episode_id`."""
        progress = await self.progress()
        if not self._is_stored:
            await self._save(self._current())
        return progress.state

    async def close(self, time_step: TimeStep | None = None) -> None:
        """Close the session, which abandons an unfinished episode. Its record stays."""
        if self.episode and not self.episode.last:
            with _ignoring_closed_session():
                await self._save_progress(time_step)
                await self.gateway.sessions.close(self.episode.session)
        self.episode = None

    async def _reset_same_session(self, reset: ResetRequest) -> TimeStep | None:
        """Returns None if the session was closed or has expired."""
        episode = self._current()
        with _ignoring_closed_session():
            await self._save_progress()
            try:
                return await self.gateway.sessions.play(episode.session, reset)
            except ScrimmageError:
                if self._is_stored:
                    await self.directory.save(episode)
                raise
        return None

    async def _reset_new_session(
        self, request: SessionRequest, reset: ResetRequest, names: dict[str, Any]
    ) -> TimeStep:
        sessions = self.gateway.sessions
        spec = await self.gateway.catalogs.describe(request.choice)
        session = (await sessions.create(request)).id
        try:
            time_step = await sessions.play(session, reset)
            await self.close()
        except ScrimmageError:
            with suppress(ScrimmageError):
                await sessions.close(session)
            raise
        self.episode = OpenEnvEpisode(
            session=session,
            began=time_step.seq,
            return_bounds=spec.return_bounds,
            skill_bounds=spec.skill_bounds,
            **names,
        )
        return time_step

    async def _save(self, episode: OpenEnvEpisode) -> None:
        names = [self._label(episode)]
        if self.channel is Channel.TASK_ROUTES:
            names += [(NameKind.LATEST, ""), (NameKind.LATEST, self.client)]
        if self.handle:
            names.append((NameKind.HANDLE, self.handle))
        await self.directory.save(episode, *names)
        self._is_stored = True

    async def _save_progress(self, time_step: TimeStep | None = None) -> None:
        """Save the episode's progress in its record, before its session moves on or closes."""
        if not self._is_stored:
            return
        try:
            episode = self._current().model_copy(update={"last": await self.progress(time_step)})
        except ScrimmageError as error:
            if error.code != "needs_reset":
                raise
            await self.directory.discard(self._current())  # Its session could not replay it.
        else:
            await self.directory.save(episode, self._label(episode), overwrite=False)

    def _label(self, episode: OpenEnvEpisode) -> tuple[NameKind, str]:
        return (
            NameKind.LABEL if self.channel is Channel.TASK_ROUTES else NameKind.WATCH,
            episode.label,
        )

    def _current(self) -> OpenEnvEpisode:
        if not self.episode:
            raise _needs_reset("No episode has begun.")
        return self.episode


def _needs_reset(cause: str) -> ScrimmageError:
    return ScrimmageError("needs_reset", f"{cause} Reset first.", 409)


@contextmanager
def _ignoring_closed_session() -> Iterator[None]:
    try:
        yield
    except ScrimmageError as error:
        if error.code != "unknown_session":
            raise
