"""Starting jobs, and what they play. Trainers and the smoke test are built on it."""

import asyncio
import json
import secrets
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, Unpack

from scrimmage.client import bodies, candidates, comparisons, watching
from scrimmage.client.comparisons import ComparisonResult, Sweep
from scrimmage.client.downloads import download
from scrimmage.client.encoding import encode
from scrimmage.client.holds import HeldUploads
from scrimmage.client.http import segment
from scrimmage.client.jobs import Jobs, PathLike, Progress
from scrimmage.client.populations import packed
from scrimmage.client.rankings import Duel, Ranking
from scrimmage.client.results import Reported, Rows, Run, RunFailed
from scrimmage.client.uploads import Uploads, split_options
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.options import (
    CompareKeywords,
    DuelKeywords,
    EnvOptions,
    LeagueKeywords,
    PopulationKeywords,
    RankKeywords,
    ReadingKeywords,
    RunKeywords,
    SweepKeywords,
    declared,
)
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.contracts.results.ratings import LeagueListing
from scrimmage.shared.contracts.results.runs import PopulationDocument
from scrimmage.shared.contracts.results.services import (
    EnvDocument,
    EnvListing,
    PolicyDocument,
    StatusDocument,
)
from scrimmage.shared.contracts.wire import jsonable
from scrimmage.shared.reports.provenance import python_call

Result = TypeVar("Result", bound=Document)


class ApiClient(Jobs):
    """The base of `AsyncClient`, which connects it."""

    _uploads: Uploads
    _job_keys: Callable[[bytes], str] | None = None
    """Gives a request its idempotency key, where a requeued process must find its jobs again."""

    async def run(
        self,
        env: str,
        policies: Sequence[Any] | PathLike,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[RunKeywords],
    ) -> Run:
        """Play and grade episodes, with one policy for each side, or any number on one side.

        A policy is a name, a file, a torch module, or a list of them from which one is drawn for
        each environment seed. `options` are the fields of `POST /v1/runs`, such as `episodes`
        and `seed`, and those of `upload`. `progress` is called with the run as it grows.
        """
        body = await bodies.job(self._uploads, env, policies, options)
        call = python_call("client.run", env, policies, **options)
        return await self._submit("/v1/runs", Run, body, wait, progress, idempotency_key, call)

    async def rank(
        self,
        env: str,
        policies: Sequence[Any] | PathLike = (),
        *,
        sides: Mapping[str, Any] | None = None,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[RankKeywords],
    ) -> Ranking:
        """Rank policies, and the checkpoints in any folders among them.

        `sides` maps a side's name to the folders and policies that keep that side.
        `options` are the fields of `POST /v1/rankings`, such as `precision`, `anchor` and `league`,
        and those of `upload`. Policies are members of a league even before they are rated.
        """
        call = python_call("client.rank", env, policies, sides=sides, **options)
        policies = candidates.with_sides(policies, sides)
        body = await candidates.request(self._uploads, env, policies, options)
        path = "/v1/rankings"
        return await self._submit(path, Ranking, body, wait, progress, idempotency_key, call)

    async def duel(
        self,
        env: str,
        new: Any,
        old: Any,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[DuelKeywords],
    ) -> Duel:
        """Test whether `new` is stronger than `old` or, with `not_worse=MARGIN`, no weaker.

        With `side` and `opponent`, one policy or a list, both play that side and not each other.
        `options` are the fields of `POST /v1/duels`, and those of `upload`.
        """
        body = await bodies.duel(self._uploads, env, new, old, options)
        call = python_call("client.duel", env, new, old, **options)
        return await self._submit("/v1/duels", Duel, body, wait, progress, idempotency_key, call)

    async def compare(
        self,
        runs: PathLike | Sequence[Mapping[str, Any]],
        *,
        env: str | None = None,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[CompareKeywords],
    ) -> ComparisonResult:
        """Compare algorithms, with intervals over their training seeds.

        `runs` is a pattern, such as `runs/{algo}/{env}/seed{seed}`, or a mapping for each
        checkpoint, with its `policy`, `algorithm`, `env` and `seed`. `options` are the fields of
        `POST /v1/comparisons`, such as `episodes` and `curves`, and those of `upload`.
        """
        body = await comparisons.request(self._uploads, runs, {"env": env, **options})
        path = "/v1/comparisons"
        kind = ComparisonResult
        call = python_call("client.compare", runs, env=env, **options)
        return await self._submit(path, kind, body, wait, progress, idempotency_key, call)

    async def sweep(
        self,
        env: str,
        policies: Sequence[Any] | PathLike,
        sweep: Mapping[str, Sequence[Any]] | None = None,
        *,
        wait: bool = True,
        progress: Progress | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[SweepKeywords],
    ) -> Sweep:
        """A `run` for each combination of the values in `sweep`."""
        body = await bodies.job(self._uploads, env, policies, options) | {
            "sweep": jsonable(sweep or {})
        }
        call = python_call("client.sweep", env, policies, body["sweep"], **options)
        return await self._submit("/v1/sweeps", Sweep, body, wait, progress, idempotency_key, call)

    async def watch(
        self,
        env: str,
        policies: Sequence[Any] | PathLike = (),
        *,
        sides: Mapping[str, Any] | None = None,
        **options: Unpack[RankKeywords],
    ) -> AsyncGenerator[Ranking, None]:
        """Rank checkpoints as they are written to the folders among `policies`.

        It yields the league as it stands, and then its ranking after each addition, without end.
        With one side there is no league: each ranking holds all so far, and replaces the last.
        Where no new file could be read, it yields a ranking with no players, whose `warnings` say
        why.
        """
        league = options.get("league")
        choice = _among(options, EnvOptions)
        if league is None and len((await self.env(env, **choice)).sides) > 1:
            message = f"{env} has several sides, so checkpoints join a league. Add `league=NAME`."
            raise ScrimmageError("bad_option", message, option="league")
        arrivals = candidates.arrivals(candidates.with_sides(policies, sides))
        if league is None:
            yield watching.empty(env)
            async with HeldUploads(self._http) as uploads:
                each = watching.rankings(
                    self.rank, self.delete, uploads, env, arrivals, dict(options)
                )
                call = python_call("client.rank", env, policies, sides=sides, **options)
                async for ranking in each:
                    ranking.provenance.command = call
                    yield ranking
            return
        yield await self.create_league(league, env, **_among(options, LeagueKeywords))
        async for ready in arrivals:
            try:
                ranking = await self.rank(env, ready, **options)
            except ScrimmageError as error:
                if error.code != "nothing_to_rank":
                    raise
                ranking = watching.empty(env, error.message)
            yield ranking

    async def create_league(
        self, name: str, env: str, **options: Unpack[LeagueKeywords]
    ) -> Ranking:
        """An empty league, unless it is there already. `rank(..., league=name)` also makes one."""
        body = {"name": name, "env": env, **split_options(options)[0]}
        return Ranking.of(await self._http.request("POST", "/v1/leagues", json=body))

    async def league(self, name: str) -> Ranking:
        """A league's ranking, and its `members` in the order of joining."""
        league = Ranking.of(await self._http.request("GET", f"/v1/leagues/{segment(name)}"))
        league.provenance.command = python_call("client.league", name)
        league.provenance.files = await self._uploads.files_of(league)
        return league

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
        **options: Unpack[PopulationKeywords],
    ) -> PopulationDocument:
        """Play candidates `[candidates, parameters]` on common seeds, for their `mean_returns`.

        `options` are the fields of `POST /v1/populations`, such as `episodes` and `hidden`.
        """
        body = await bodies.job(self._uploads, env, opponents, options) | {
            "weights": packed(weights)
        }
        key = secrets.token_hex()  # Populations are many and soon deleted, so none is resumed.
        return await self._submit("/v1/populations", PopulationDocument, body, wait, progress, key)

    async def upload(
        self, source: Any, name: str | None = None, **options: Unpack[ReadingKeywords]
    ) -> PolicyDocument:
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
        wrap: str | Sequence[str] | None = None,
    ) -> EnvDocument:
        """An environment's sides, spaces, bots and tasks."""
        if wrap and not isinstance(wrap, str):
            wrap = ",".join(wrap)
        params = {"task": task, "env_args": json.dumps(env_args or {}), "wrap": wrap or None}
        path = f"/v1/envs/{segment(env.replace('/', '~'))}"
        return EnvDocument.of(await self._http.request("GET", path, params))

    async def status(self) -> StatusDocument:
        return StatusDocument.of(await self._http.request("GET", "/v1/status"))

    async def _submit(
        self,
        path: str,
        kind: type[Result],
        body: dict[str, Any],
        wait: bool,
        progress: Progress | None,
        idempotency_key: str | None = None,
        call: str | None = None,
    ) -> Result:
        """Post a job. It is cancelled if the wait is interrupted, or if `progress` raises.

        `call` is what the job's report gives as the way to repeat it.
        """
        posting = asyncio.create_task(self._post(path, body, idempotency_key))
        try:
            job = kind.of(await asyncio.shield(posting))
        except asyncio.CancelledError:
            # The job may already be running, while the gateway waits for the disk to answer.
            with suppress(ScrimmageError, TimeoutError):
                async with asyncio.timeout(2):
                    await self.cancel(kind.of(await posting))
            raise
        try:
            result = await self._ended(job, progress) if wait else job
            if isinstance(result, Reported):
                result.provenance.files = await self._uploads.files_of(body, result)
                result.provenance.command = call
            return result
        except (RunFailed, Unavailable):
            raise
        except (asyncio.CancelledError, Exception):
            with suppress(ScrimmageError, TimeoutError):
                await asyncio.wait_for(self.cancel(job), 2)
            raise

    async def _post(self, path: str, body: dict[str, Any], key: str | None) -> Any:
        if key or not self._job_keys:
            headers = {"Idempotency-Key": segment(key or secrets.token_hex())}
            return await self._http.request("POST", path, json=body, headers=headers)
        while True:  # What failed or was cancelled before a requeue is started anew.
            job = await self._post(path, body, self._job_keys(encode([path, body])))
            if job["status"] not in ("failed", "cancelled"):
                return job


def _among(options: Mapping[str, Any], group: type) -> dict[str, Any]:
    """Those of `options` that belong to one of the groups in `contracts/options/`."""
    return {name: options[name] for name in options.keys() & declared(group).keys()}
