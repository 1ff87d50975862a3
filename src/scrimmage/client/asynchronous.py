"""The asyncio client."""

import asyncio
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, Self, Unpack

from scrimmage.client.api import ApiClient
from scrimmage.client.exploits import Exploits
from scrimmage.client.holds import HeldUploads
from scrimmage.client.housekeeping import Housekeeping
from scrimmage.client.http import Http
from scrimmage.client.jobs import PathLike, Progress
from scrimmage.client.live.sessions import AsyncSession, SessionPool
from scrimmage.client.live.smoke import SmokeLimits, smoke
from scrimmage.client.training.results import Training
from scrimmage.client.training.trainer import train
from scrimmage.client.uploads import Uploads
from scrimmage.launcher.local import Access, LocalStack, destination
from scrimmage.shared.contracts.options import SessionKeywords, SmokeKeywords, TrainKeywords
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.networks.loaders.installed import Reference


class AsyncClient(ApiClient, Exploits, Housekeeping):
    """Made by `connect_async`. Use it in `async with`, or await it and later `close` it."""

    def __init__(self, where: Access | LocalStack) -> None:
        self._where = where
        self._open = False

    async def __aenter__(self) -> Self:
        if not self._open:
            access = self._where
            try:
                if isinstance(access, LocalStack):
                    stack = access
                    access = await asyncio.to_thread(stack.join)
                    self._job_keys = stack.job_keys
            except BaseException:
                await self.close()
                raise
            self._http = Http(*access)
            self._uploads = Uploads(self._http)
            self._sessions = SessionPool(self._http, self._uploads)
            self._open = True
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def url(self) -> str:
        return str(self._http.url)

    async def close(self) -> None:
        """Disconnect. A stack that was started for this client stops, if no other uses it."""
        if self._open:
            self._open = False
            await self._sessions.close()
            await self._http.session.close()
        if isinstance(self._where, LocalStack):
            self._where.leave()

    async def train(
        self,
        env: str,
        method: str = "hill-climb",
        *,
        opponent: Any = None,
        out: PathLike | None = None,
        progress: Progress | None = None,
        **options: Unpack[TrainKeywords],
    ) -> Training:
        """Train a small policy by `random-search`, `hill-climb` or `reinforce`.

        `options` are those of `scrimmage train`, such as `target`, `budget` and `seed`. However it
        ends, the best policy so far is stored and is in the file `out`. `progress` is called with
        the training after each generation, and at its end.
        """
        file = Path(out) if out else None
        async with HeldUploads(self._http) as uploads:
            return await train(self, uploads, env, method, opponent, file, progress, options)

    async def session(self, env: str, **options: Unpack[SessionKeywords]) -> AsyncSession:
        """Open a live session, in which you play one side.

        `options` are the fields of `POST /v1/sessions`, such as `opponent`, `side` and `num_envs`,
        and those of `upload`. An opponent is anything that `run` takes as a policy.
        """
        return await self._sessions.create(env, dict(options))

    async def smoke(
        self,
        env: str,
        opponent: Any,
        *,
        steps: int = 400,
        max_turns: int = 200,
        timeout: float = 60,
        **options: Unpack[SmokeKeywords],
    ) -> Document:
        """Check an environment and a frozen opponent, by playing it with random legal moves.

        Gives `passed`, `reasons` and `details`; a bad model is a reason, and raises nothing.
        `options` are those of `session` that say how to play.
        """
        limits = SmokeLimits(steps, max_turns, timeout)
        return await smoke(self, self._sessions, env, opponent, limits, dict(options))


def connect_async(
    url: str | None = None,
    *,
    token: str | None = None,
    data: PathLike | None = None,
    plugins: Sequence[str] = (),
    device: str | None = None,
    workers: int | None = None,
    ephemeral: bool = False,
    models: Sequence[str] = (),
    loaders: Sequence[Reference] = (),
    env_servers: Sequence[str] = (),
    slurm: bool = False,
) -> AsyncClient:
    """Like `connect`, for asyncio."""
    return AsyncClient(
        destination(
            url,
            token,
            data,
            plugins,
            device,
            workers,
            ephemeral,
            models,
            loaders,
            env_servers,
            slurm,
        )
    )
