"""The HTTP API as Python methods. Trainers and the smoke test are built on it."""

import asyncio
import json
import logging
import os
import secrets
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, suppress
from pathlib import Path
from typing import Any, TypeVar

from scrimmage.client import candidates, comparisons, watching
from scrimmage.client.comparisons import ComparisonResult, Sweep
from scrimmage.client.downloads import download
from scrimmage.client.http import Event, Http, segment
from scrimmage.client.populations import Columns, packed, read_npz
from scrimmage.client.rankings import Duel, Ranking
from scrimmage.client.replays import Replay
from scrimmage.client.results import Rows, Run, RunFailed
from scrimmage.client.uploads import Uploads, as_list, split_options
from scrimmage.shared.contracts.documents import Document
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs import JobKind
from scrimmage.shared.contracts.rating_results import LeagueListing
from scrimmage.shared.contracts.results import EpisodeRow, JobListing, PopulationDocument
from scrimmage.shared.contracts.service_results import (
    EnvDocument,
    EnvListing,
    PolicyDocument,
    StatusDocument,
)
from scrimmage.shared.contracts.wire import jsonable

Result = TypeVar("Result", bound=Document)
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
    JobKind.POPULATION: PopulationDocument,
}
DELAY_CHECK_SECONDS = 5


class _Default(int):
    """A default that is not sent, since the service lowers it where a language model plays."""


_RUN_EPISODES = _Default(100)


class ApiClient:
    """The base of `AsyncClient`, which connects it."""

    _http: Http
    _uploads: Uploads

    async def run(
        self,
        env: str,
        policies: Sequence[Any] | PathLike,
        *,
        episodes: int = _RUN_EPISODES,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Run:
        """Play and grade episodes, with one policy for each side.

        A policy is a name, a file, a torch module, or a list of them from which one is drawn for
        each environment seed. `options` are the fields of `POST /v1/runs`, such as `seed`, and
        those of `upload`. `progress` is called with the run as it grows.
        """
        options["episodes"] = None if episodes is _RUN_EPISODES else episodes
        body = await self._body(env, policies, options)
        return await self._submit("/v1/runs", Run, body, wait, progress, idempotency_key)

    async def rank(
        self,
        env: str,
        policies: Sequence[Any] | PathLike = (),
        *,
        sides: Mapping[str, Any] | None = None,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Ranking:
        """Rank policies, and the checkpoints in any folders among them.

        `sides` maps a side's name to the folders and policies that keep that side.
        `options` are the fields of `POST /v1/rankings`, such as `precision`, `anchor` and `league`,
        and those of `upload`. Policies are members of a league even before they are rated.
        """
        policies = candidates.with_sides(policies, sides)
        body = await candidates.request(self._uploads, env, policies, options)
        return await self._submit("/v1/rankings", Ranking, body, wait, progress, idempotency_key)

    async def duel(
        self,
        env: str,
        new: Any,
        old: Any,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Duel:
        """Test whether `new` is stronger than `old` or, with `not_worse=MARGIN`, no weaker.

        With `side` and `opponent`, one policy or a list, both play that side and not each other.
        `options` are the fields of `POST /v1/duels`, and those of `upload`.
        """
        opponents = [one for one in as_list(options.pop("opponent", None)) if one is not None]
        body = await self._body(env, [new, old, *opponents], options)
        if opponents:
            body |= {"policies": body["policies"][:2], "opponent": body["policies"][2:]}
        return await self._submit("/v1/duels", Duel, body, wait, progress, idempotency_key)

    async def compare(
        self,
        runs: PathLike | Sequence[Mapping[str, Any]],
        *,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> ComparisonResult:
        """Compare algorithms, with intervals over their training seeds.

        `runs` is a pattern, such as `runs/{algo}/{env}/seed{seed}`, or a mapping for each
        checkpoint, with its `policy`, `algorithm`, `env` and `seed`. `options` are the fields of
        `POST /v1/comparisons`, such as `episodes` and `curves`, and those of `upload`.
        """
        body = await comparisons.request(self._uploads, runs, options)
        path, kind = "/v1/comparisons", ComparisonResult
        return await self._submit(path, kind, body, wait, progress, idempotency_key)

    async def sweep(
        self,
        env: str,
        policies: Sequence[Any] | PathLike,
        sweep: Mapping[str, Sequence[Any]] | None = None,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Sweep:
        """A `run` for each combination of the values in `sweep`, or with `task="all"` each task."""
        body = await self._body(env, policies, options) | {"sweep": jsonable(sweep or {})}
        return await self._submit("/v1/sweeps", Sweep, body, wait, progress, idempotency_key)

    async def watch(
        self,
        env: str,
        policies: Sequence[Any] | PathLike = (),
        *,
        league: str | None = None,
        sides: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> AsyncGenerator[Ranking, None]:
        """Rank checkpoints as they are written to the folders among `policies`.

        It yields the league as it stands, and then its ranking after each addition, without end.
        With one side there is no league: each ranking holds all so far, and replaces the last.
        Where no new file could be read, it yields a ranking with no players, whose `warnings` say
        why.
        """
        choice = {name: options.get(name) for name in ("task", "env_args")}
        if league is None and len((await self.env(env, **choice)).sides) > 1:
            message = f"{env} has several sides, so checkpoints join a league. Add `league=NAME`."
            raise ScrimmageError("bad_option", message, option="league")
        arrivals = candidates.arrivals(candidates.with_sides(policies, sides))
        if league is None:
            yield watching.empty(env)
            async for ranking in watching.rankings(self, self._uploads, env, arrivals, options):
                yield ranking
            return
        rules = {name: options.get(name) for name in candidates.LEAGUE_RULES}
        yield await self.create_league(league, env, **rules)
        async for ready in arrivals:
            try:
                ranking = await self.rank(env, ready, league=league, **options)
            except ScrimmageError as error:
                if error.code != "nothing_to_rank":
                    raise
                ranking = watching.empty(env, error.message)
            yield ranking

    async def create_league(self, name: str, env: str, **options: Any) -> Ranking:
        """An empty league, unless it is there already. `rank(..., league=name)` also makes one."""
        body = {"name": name, "env": env, **split_options(options)[0]}
        return Ranking.of(await self._http.request("POST", "/v1/leagues", json=body))

    async def league(self, name: str) -> Ranking:
        """A league's ranking, and its `members` in the order of joining."""
        return Ranking.of(await self._http.request("GET", f"/v1/leagues/{segment(name)}"))

    async def leagues(self) -> Rows:
        return await self._list("leagues", LeagueListing)

    async def delete_league(self, name: str) -> None:
        await self._http.request("DELETE", f"/v1/leagues/{segment(name)}")

    async def population(
        self,
        env: str,
        weights: Any,
        opponents: Sequence[Any] | PathLike = (),
        *,
        wait: bool = True,
        progress: Progress | None = None,
        **options: Any,
    ) -> PopulationDocument:
        """Play candidates `[candidates, parameters]` on common seeds, for their `mean_returns`.

        `options` are the fields of `POST /v1/populations`, such as `episodes` and `hidden`.
        """
        body = await self._body(env, opponents, options) | {"weights": packed(weights)}
        return await self._submit("/v1/populations", PopulationDocument, body, wait, progress)

    async def get(self, job: JobRef) -> Any:
        """A run, ranking or duel, as it is now."""
        return _result(await self._http.request("GET", _path(job)))

    async def wait(self, job: JobRef, progress: Progress | None = None) -> Any:
        """The job once it has ended. Raises RunFailed if it failed.

        Without `progress`, it logs a warning if the job is held up, as by a full disk.
        """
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
                cause = (await self.get(job)).waiting_for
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

    async def episodes(self, job: JobRef, start: int = 0, limit: int | None = None) -> Rows:
        """A job's committed episodes, a row each."""
        params = {"start": start, "limit": limit}
        async with self._http.open("GET", f"{_path(job)}/episodes", params) as response:
            return Rows([EpisodeRow.of(json.loads(line)) async for line in response.content])

    async def save_episodes(self, job: JobRef, path: PathLike) -> None:
        """Write a job's episodes to a file: `.csv` or `.parquet` by its name, else JSON Lines."""
        suffix = Path(path).suffix.lower()
        params = {"format": suffix[1:] if suffix in (".csv", ".parquet") else "jsonl"}
        await download(self._http, f"{_path(job)}/episodes", params, Path(path))

    async def replay(self, job: JobRef, episode: int | str, **options: Any) -> Replay:
        """Play an episode again, by its number or as `best`, `worst` or `typical`.

        `options` are `look` (`"image"` for a picture in every frame), `frames`, `start` and `stop`.
        """
        path = f"{_path(job)}/episodes/{segment(str(episode))}/replay"
        return Replay.of(await self._http.request("GET", path, options))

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

        `name` is a part of their names, and `policy` a stored policy that played in them.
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

    async def runs(self, limit: int = 50) -> Rows:
        """The newest runs."""
        return await self._list("runs", Run, limit=limit)

    async def upload(self, source: Any, name: str | None = None, **options: Any) -> PolicyDocument:
        """Store a checkpoint file, a Stable-Baselines3 model or a torch module.

        `options` say what the source cannot, such as `vecnormalize`, `frame_stack` or `example`.
        """
        return await self._uploads.upload(source, name, options)

    async def policies(self) -> Rows:
        return await self._list("policies", PolicyDocument)

    async def policy(self, name: str) -> PolicyDocument:
        """A stored policy, by its name or id."""
        return PolicyDocument.of(await self._http.request("GET", f"/v1/policies/{segment(name)}"))

    async def export(self, name: str, path: PathLike) -> None:
        """Write a stored policy to one file, which reads back to the same id."""
        await download(self._http, f"/v1/policies/{segment(name)}/file", {}, Path(path))

    async def envs(self) -> Rows:
        return await self._list("envs", EnvListing)

    async def env(
        self,
        env: str,
        *,
        task: str | None = None,
        env_args: Mapping[str, Any] | None = None,
        wrap: str | None = None,
    ) -> EnvDocument:
        """An environment's sides, spaces, bots and tasks."""
        params = {"task": task, "env_args": json.dumps(env_args or {}), "wrap": wrap}
        path = f"/v1/envs/{segment(env.replace('/', '~'))}"
        return EnvDocument.of(await self._http.request("GET", path, params))

    async def status(self) -> StatusDocument:
        return StatusDocument.of(await self._http.request("GET", "/v1/status"))

    async def _list(self, name: str, kind: type[Document], **params: Any) -> Rows:
        return Rows(map(kind.of, (await self._http.request("GET", f"/v1/{name}", params))[name]))

    async def _body(self, env: str, policies: Any, options: dict[str, Any]) -> dict[str, Any]:
        fields, reading = split_options(options)
        entrants = await self._uploads.entrants(as_list(policies), reading)
        return {"env": env, "policies": entrants, **fields}

    async def _submit(
        self,
        path: str,
        kind: type[Result],
        body: dict[str, Any],
        wait: bool,
        progress: Progress | None,
        idempotency_key: str | None = None,
    ) -> Result:
        """Post a job. It is cancelled if the wait is interrupted, or if `progress` raises."""
        headers = {"Idempotency-Key": segment(idempotency_key or secrets.token_hex())}
        job = kind.of(await self._http.request("POST", path, json=body, headers=headers))
        try:
            return await self.wait(job, progress) if wait else job
        except (RunFailed, Unavailable):
            raise
        except (asyncio.CancelledError, Exception):
            with suppress(ScrimmageError, TimeoutError):
                await asyncio.wait_for(self.cancel(job), 2)
            raise


def _path(job: JobRef) -> str:
    return f"/v1/runs/{segment(job if isinstance(job, str) else job['id'])}"


def _result(document: dict[str, Any]) -> Any:
    return RESULT_TYPES.get(document["kind"], Document).of(document)
