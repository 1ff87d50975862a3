"""A job's recorded trajectories, as one .npz file."""

import asyncio
import io
from typing import Any

import numpy as np
from aiohttp import web
from numpy.typing import NDArray

from scrimmage.services.gateway.context import context
from scrimmage.services.gateway.routes.jobs import JOB, job_of
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.trajectories import too_large
from scrimmage.shared.contracts.requests.runs import RecordableRequest
from scrimmage.shared.runtime.settings import settings

routes = Routes()

NPZ = "application/octet-stream"


@routes.add("GET", f"{JOB}/trajectories", produces=[NPZ])
async def download(request: web.Request) -> web.Response:
    """Its committed episodes as a .npz file, a row for each decision. It needs `record`."""
    gateway = context(request)
    job = await job_of(request)
    if not (job.plan and job.plan.record and job.episodes_done):
        if not isinstance(job.request, RecordableRequest):
            message = f"{job.id} is a {job.kind}. Only runs and populations can be recorded."
            raise ScrimmageError("no_trajectories", message, 409)
        if job.request.record:
            raise ScrimmageError("no_trajectories", f"Run {job.id} has no episodes yet.", 409)
        message = f"Run {job.id} was not recorded. Play it with `record`."
        raise ScrimmageError("no_trajectories", message, 409, "record")
    shards = [shard async for shard in gateway.results.episodes(job.id, 0, job.episodes_done)]
    recorded = gateway.results.trajectories(job.id, [shard.start for shard in shards])
    parts = [vars(part) async for part in recorded]
    sides = np.concatenate([shard.sides for shard in shards])
    file = await asyncio.to_thread(_npz, parts, sides, job.plan.spec)
    return web.Response(body=file, content_type=NPZ)


def _npz(parts: list[dict[str, Any]], sides: NDArray[np.int8], spec: EnvSpec) -> io.BytesIO:
    """`sides` is `[episodes, players]`. `parts` are emptied as they are joined, to save memory."""
    texts = [part.pop("texts") for part in parts]
    columns: dict[str, Any] = {
        name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])
    }
    side = np.array(spec.seat_sides)[columns["seat"]]
    columns["player"] = np.argsort(sides).astype(np.int8)[columns["episode"], side]
    if not spec.masked:
        choices = np.array([each.action_space.mask_size for each in spec.sides])
        columns["masks"] = (np.arange(choices.max()) < choices[:, None])[side]
    seen = spec.sides[0].observation_space
    acted = spec.sides[0].action_space
    for name, space in [("observations", seen), ("final_observations", seen), ("actions", acted)]:
        if spec.interchangeable and space.is_leaf and not space.has_text:
            columns[name] = columns[name].reshape(len(columns[name]), *space.shape)
    for name in texts[0]:
        columns[name] = _strings([text for part in texts for text in part[name]])
    file = io.BytesIO()
    np.savez(file, **columns)
    file.seek(0)
    return file


def _strings(texts: list[str]) -> NDArray[np.str_]:
    """The texts as an array, unless it is too large. numpy pads every string to the longest."""
    limit = settings().max_record_bytes
    if len(texts) * max(map(len, texts), default=0) > limit:
        raise too_large(limit)
    return np.array(texts, np.str_)
