"""Following, reading and ending a job of any kind."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from pathlib import Path
from typing import Any, Unpack

from scrimmage.client.comparisons import ComparisonResult, Sweep
from scrimmage.client.downloads import download
from scrimmage.client.http import Event, Http, segment
from scrimmage.client.populations import Columns, read_npz
from scrimmage.client.rankings import Duel, Ranking
from scrimmage.client.replays import Replay
from scrimmage.client.results import PopulationResult, Rows, Run, RunFailed
from scrimmage.client.videos import VideoTarget
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.kinds import JobKind
from scrimmage.shared.contracts.options import FrameOptions
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.contracts.results.runs import EpisodeRow, JobListing
from scrimmage.shared.reports.provenance import CheckpointFile, Provenance
from scrimmage.shared.reports.videos import MAX_FRAMES

Progress = Callable[[Any], object]
PathLike = str | os.PathLike[str]
JobRef = str | Mapping[str, Any]
"""A job's id, or its document."""

JOBS_PER_PAGE = 2000
RESULT_TYPES: dict[str, type[Document]] = {
    JobKind.RUN: Run,
    JobKind.RANKING: Ranking,
    JobKind.DUEL: Duel,
    JobKind.COMPARISON: ComparisonResult,
    JobKind.SWEEP: Sweep,
    JobKind.POPULATION: PopulationResult,
}
DELAY_CHECK_SECONDS = 5


class Jobs:
    _http: Http

    async def get(self, job: JobRef) -> Any:
        """A job of any kind, as it is now."""
        return await self._with_provenance(_result(await self._http.request("GET", _path(job))))

    async def wait(self, job: JobRef, progress: Progress | None = None) -> Any:
        """The job once it has ended. Raises RunFailed if it failed.

        Without `progress`, it logs a warning if the job is held up, as by a full disk.
        """
        return await self._with_provenance(await self._ended(job, progress))

    async def _with_provenance(self, result: Any) -> Any:
        """Add what its HTML report needs, for a job that another call has started."""
        with suppress(ScrimmageError):  # The job may have been deleted since.
            found = await self._http.request("GET", f"{_path(result)}/provenance")
            files = [CheckpointFile(**file) for file in found["files"]]
            vars(result)["provenance"] = Provenance(found["command"], files)
        return result

    async def _ended(self, job: JobRef, progress: Progress | None) -> Any:
        async with AsyncExitStack() as stack:
            if not progress:
                stack.callback(asyncio.create_task(self._log_delays(job)).cancel)
            events = self.results(job, ["summary", "end"] if progress else ["end"])
            async for event in await stack.enter_async_context(aclosing(events)):
                result = _result(event.data)
                if progress:
                    progress(result)
        if result.status == "failed":
            raise RunFailed(result)
        return result

    async def _log_delays(self, job: JobRef) -> None:
        said = None
        while True:
            await asyncio.sleep(DELAY_CHECK_SECONDS)
            try:
                cause = (await self._http.request("GET", _path(job)))["waiting_for"]
            except ScrimmageError as error:
                cause = error.message
            if cause not in (None, said):
                logging.getLogger(__name__).warning("Waiting. %s", cause)
            said = cause

    async def results(
        self,
        job: JobRef,
        events: Sequence[str] = ("episodes", "summary", "end"),
        last_event_id: str | None = None,
    ) -> AsyncGenerator[Event, None]:
        """A job's events, each `(id, kind, data)`, until its end."""
        events = events.split(",") if isinstance(events, str) else events
        params = {"events": ",".join({*events, "end"})}
        async with aclosing(
            self._http.events(f"{_path(job)}/results", params, last_event_id)
        ) as stream:
            async for event in stream:
                if event.kind in events:
                    yield event

    async def episodes(
        self,
        job: JobRef,
        start: int = 0,
        limit: int | None = None,
        *,
        player: str | None = None,
        task: str | None = None,
        failures: bool = False,
    ) -> Rows:
        """A job's committed episodes, a row each, or only those of the `player` with that name.

        `task` keeps those of one task of a suite. `failures` keeps those that had no success or,
        where none is reported, were lost.
        """
        params = {"start": start, "limit": limit, "player": player, "task": task}
        params["failures"] = "true" if failures else None
        async with self._http.open("GET", f"{_path(job)}/episodes", params) as response:
            return Rows([EpisodeRow.of(json.loads(line)) async for line in response.content])

    async def save_episodes(self, job: JobRef, path: PathLike) -> None:
        """Write a job's episodes to a file: `.csv` or `.parquet` by its name, else JSON Lines."""
        suffix = Path(path).suffix.lower()
        params = {"format": suffix[1:] if suffix in (".csv", ".parquet") else "jsonl"}
        await download(self._http, f"{_path(job)}/episodes", params, Path(path))

    async def replay(
        self, job: JobRef, episode: int | str, **options: Unpack[FrameOptions]
    ) -> Replay:
        """Play an episode again, by its number or as `best`, `worst` or `typical`.

        `options` are `look` (`"image"` for a picture in every frame), `frames`, `start` and `stop`.
        """
        path = f"{_path(job)}/episodes/{segment(str(episode))}/replay"
        return Replay.of(await self._http.request("GET", path, dict(options)))

    async def save_videos(
        self,
        job: JobRef,
        episodes: Iterable[int | str | Mapping[str, Any]],
        path: PathLike,
        *,
        fps: float | None = None,
        progress: Callable[[Replay, Path], object] | None = None,
        **options: Unpack[FrameOptions],
    ) -> list[Path]:
        """Write a video of each of `episodes`, which are rows or what `replay` takes.

        `path` is a folder, or a file such as `fall.gif`, to whose name each episode's number is
        added. `options` are those of `replay`. `progress` is called with each replay and its file.
        Without it, a replay that differs from its stored episode is logged as a warning.
        """
        target = VideoTarget(path)
        options = FrameOptions(look="image", frames=MAX_FRAMES) | options
        files = []
        for episode in episodes:
            number = episode["episode"] if isinstance(episode, Mapping) else episode
            replay = await self.replay(job, number, **options)
            file = target.file(replay["episode"], replay["task"], one_of_many=True)
            await asyncio.to_thread(replay.save, file, fps)
            files.append(file)
            if progress:
                progress(replay, file)
            elif replay.warning:
                logging.getLogger(__name__).warning("%s", replay.warning)
        return files

    async def trajectories(self, job: JobRef) -> Columns:
        """The arrays of a job that was played with `record=True`, a row for each decision."""
        return await read_npz(self._http, f"{_path(job)}/trajectories")

    async def save_trajectories(self, job: JobRef, path: PathLike) -> None:
        """Write those arrays to a .npz file."""
        await download(self._http, f"{_path(job)}/trajectories", {}, Path(path))

    async def cancel(self, job: JobRef) -> Any:
        return _result(await self._http.request("POST", f"{_path(job)}/cancel"))

    async def delete(self, job: JobRef) -> None:
        await self._http.request("DELETE", _path(job))

    async def jobs(
        self,
        *,
        kind: str | None = None,
        env: str | None = None,
        name: str | None = None,
        status: str | None = None,
        policy: str | None = None,
        limit: int | None = 50,
    ) -> Rows:
        """The newest jobs of every kind, or with `limit=None` all.

        `env` is a part of their environment's id. `name` has words of their names, or of the rest
        that a list shows. `policy` is a stored policy that played in them.
        """
        params = {"kind": kind, "env": env, "name": name, "status": status, "policy": policy}
        found = Rows()
        while True:
            size = JOBS_PER_PAGE if limit is None else min(limit - len(found), JOBS_PER_PAGE)
            page = await self._http.request("GET", "/v1/jobs", params | {"limit": size})
            found += map(JobListing.of, page["jobs"])
            if page["next"] is None or len(found) == limit:
                return found
            params["before"] = page["next"]

    async def _list(self, name: str, kind: type[Document]) -> Rows:
        return Rows(map(kind.of, (await self._http.request("GET", f"/v1/{name}"))[name]))


def _path(job: JobRef) -> str:
    return f"/v1/jobs/{segment(job if isinstance(job, str) else job['id'])}"


def _result(document: dict[str, Any]) -> Any:
    return RESULT_TYPES.get(document["kind"], Document).of(document)
