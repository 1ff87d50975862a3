"""The episodes of a job or a session, as rows in a file."""

import asyncio
from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any, Literal

from aiohttp import web
from pydantic import Field

from scrimmage.services.gateway.bodies import query
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.parent_episodes import runs_of
from scrimmage.services.gateway.presentation import failures, rows
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.requests.parents import ParentRequest
from scrimmage.shared.contracts.requests.runs import Name, Request
from scrimmage.shared.store.jobs.records import Job
from scrimmage.shared.store.results import ResultLog
from scrimmage.shared.store.sessions.records import SessionRecord

Table = dict[str, list[Any]]

ROW_FORMATS = {
    "jsonl": "application/x-ndjson; charset=utf-8",
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
}
ROW_TYPES = [content_type.partition(";")[0] for content_type in ROW_FORMATS.values()]


class RowsQuery(Request):
    format: Literal["jsonl", "csv", "parquet"] | None = None
    """By default JSON Lines, unless the request accepts `text/csv`."""
    start: int = Field(0, ge=0, lt=2**62)
    limit: int | None = Field(None, ge=1, lt=2**62)
    player: Name | None = None
    """Only the episodes of the player with this name."""
    opponent: Name | None = None
    """Only those in which this one played too."""
    side: Name | None = None
    """The side of `player`, in a ranking whose players keep to sides and may share a name."""
    opponent_side: Name | None = None
    """The same for `opponent`."""
    task: Name | None = None
    """Only the episodes of this task."""
    failures: bool = False
    """Only those in which `player` had no success or, where none is reported, lost. Without
    `player`, that is any player if there is one side, and else the first."""


async def send_rows(request: web.Request, job: Job | SessionRecord) -> web.StreamResponse:
    wanted = query(request, RowsQuery)
    if isinstance(job, SessionRecord):
        wanted = wanted.model_copy(update={"start": max(wanted.start, job.first_row)})
    name = wanted.format or ("csv" if "text/csv" in request.headers.get("Accept", "") else "jsonl")
    response = web.StreamResponse(headers={"Content-Type": ROW_FORMATS[name]})
    gateway = context(request)
    if isinstance(job, Job) and isinstance(job.request, ParentRequest):
        tables = _parent_tables(gateway, job, wanted, same_columns=name != "jsonl")
    else:
        tables = _tables(gateway.results, job, wanted)
    # The headers wait for the first piece, so that an archive that is out of reach gives a 503.
    async for piece in _pieces(name, tables):
        await response.prepare(request)
        await response.write(piece)
    return response


async def _pieces(name: str, tables: AsyncIterator[Table]) -> AsyncIterator[bytes]:
    if name == "parquet":
        parquet_rows = await asyncio.to_thread(import_module, f"{rows.__package__}.parquet_rows")
        async for piece in parquet_rows.pieces(tables):
            yield piece
        return
    lines = rows.csv_lines if name == "csv" else rows.json_lines
    first = True
    async for table in tables:
        yield (await asyncio.to_thread(lines, table, first)).encode()
        first = False


async def _tables(
    log: ResultLog, job: Job | SessionRecord, wanted: RowsQuery
) -> AsyncIterator[Table]:
    if (plan := job.plan) is None:
        return
    named = [(wanted.player, wanted.side), (wanted.opponent, wanted.opponent_side)]
    players = [_players_named(plan, name, side) for name, side in named if name]
    metrics = rows.metric_names(job.summary)
    left = wanted.limit or job.episodes_done
    is_filtered = bool(players or wanted.task) or wanted.failures
    stop = job.episodes_done if is_filtered else min(job.episodes_done, wanted.start + left)
    can_tell_failures = []
    async for shard in log.episodes(job.id, wanted.start, stop if all(players) else 0):
        chosen = rows.played_by(shard, players)
        if wanted.task:
            chosen &= rows.of_task(shard, plan, wanted.task)
        if wanted.failures:
            can_tell_failures.append(failures.can_tell(shard))
            chosen &= failures.failed(shard, players[0] if wanted.player else None)
        skipped = max(wanted.start - shard.start, 0)
        places = chosen[skipped:].nonzero()[0][:left]
        if len(places):
            low, high = shard.start + skipped + places[[0, -1]]
            table = rows.columns(shard, plan, low, high + 1, metrics)
            yield rows.only(table, (places - places[0]).tolist()) if is_filtered else table
        left -= len(places)
        if not left:
            return
    if can_tell_failures and not any(can_tell_failures):
        raise ScrimmageError("no_success", failures.NO_FAILURES, 409)


def _players_named(plan: Plan, name: str, side: str | None) -> list[int]:
    return [
        index
        for index, player in enumerate(plan.players)
        if player.name == name and (side is None or plan.side_name(player) in (None, side))
    ]


async def _parent_tables(
    gateway: Context, parent: Job, wanted: RowsQuery, same_columns: bool
) -> AsyncIterator[Table]:
    """The runs' rows, each with its run. `same_columns` fills in what only other runs have."""
    runs = [each async for each in runs_of(gateway.jobs, parent)]
    columns: dict[str, None] = {}
    if same_columns:
        for _, run in runs:
            async for table in _tables(
                gateway.results, run, RowsQuery.model_validate({"limit": 1})
            ):
                columns |= dict.fromkeys(rows.flattened(_in_parent(table, run, 0)))
    left = wanted.limit or 2**62
    for first, run in runs:
        own = wanted.model_copy(update={"start": max(wanted.start - first, 0), "limit": left})
        async for table in _tables(gateway.results, run, own):
            count = len(table["episode"])
            left -= count
            table = _in_parent(table, run, first)
            if same_columns:
                flat = rows.flattened(table)
                table = {name: list(flat.get(name, [None] * count)) for name in columns}
            yield table
        if not left:
            return


def _in_parent(table: Table, run: Job, first: int) -> Table:
    """A run's rows, with all that tells the run from the others of its parent."""
    plan = run.plan
    assert plan
    numbers = table["episode"]
    about = {
        "run": run.id,
        "env": plan.spec.id,
        "task": plan.spec.task or "",
        "env_args": plan.env.args,
        "names": [player.name for player in plan.players],
    }
    return {
        **table,
        "episode": [first + number for number in numbers],
        "run_episode": numbers,
        **{name: table.get(name, [value] * len(numbers)) for name, value in about.items()},
    }
