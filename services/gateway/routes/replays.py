"""Any stored episode, played again and checked against its row."""

import asyncio
import re
from typing import Any, Literal

import numpy as np
from aiohttp import web

from scrimmage.services.gateway.bodies import query, reply
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.parent_episodes import runs_of
from scrimmage.services.gateway.presentation import rows
from scrimmage.services.gateway.presentation.transcripts import transcript
from scrimmage.services.gateway.routes.jobs import JOB, job_of
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared import rng
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.episodes import NO_WINNER, Episodes
from scrimmage.shared.contracts.jobs.logged_steps import LoggedStep, log_number
from scrimmage.shared.contracts.jobs.plans import CALLER, Plan, Policy
from scrimmage.shared.contracts.messages.batches import Outcomes
from scrimmage.shared.contracts.messages.calls import RenderedEpisode, RenderEpisode
from scrimmage.shared.contracts.requests.parents import ParentRequest
from scrimmage.shared.contracts.requests.replays import ReplayOptions, ReplayOrder
from scrimmage.shared.contracts.requests.runs import Request
from scrimmage.shared.contracts.results.runs import ReplayDocument
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.reports import videos
from scrimmage.shared.store.jobs.records import Job
from scrimmage.shared.store.replies import ReplyLog

routes = Routes()

VIDEO_TYPES = {"gif": "image/gif", "mp4": "video/mp4"}
_encoding = asyncio.Lock()
"""A video's frames may take hundreds of megabytes, so one video is encoded at a time."""


class VideoQuery(Request):
    format: Literal["gif", "mp4"] = "gif"
    """The kind of file."""


@routes.add("GET", JOB + "/episodes/{episode}/replay", query=ReplayOptions, response=ReplayDocument)
async def replay(request: web.Request) -> web.Response:
    """Play an episode of a run, or of any other job, again: a frame for each step.

    `episode` is its number or, in a run, `best`, `worst` or `typical`. `matches` says whether it
    came out as it was stored, and `differences` how it did not. Where a language model played,
    `transcript` has each prompt and reply, from the reply log. An episode of a comparison or a
    sweep is shown as an episode of the run that played it.
    """
    return reply(await _replay(request, query(request, ReplayOptions)))


@routes.add(
    "GET", JOB + "/episodes/{episode}/video", query=VideoQuery, produces=[*VIDEO_TYPES.values()]
)
async def video(request: web.Request) -> web.Response:
    """An episode's replay as a video file. For MP4, the gateway needs the `video` extra."""
    suffix = query(request, VideoQuery).format
    options = ReplayOptions.model_validate({"look": "image", "frames": videos.MAX_FRAMES})
    replayed = await _replay(request, options)
    frames = replayed["frames"]
    encode = videos.mp4 if suffix == "mp4" else videos.gif
    async with _encoding:
        images = await asyncio.to_thread(videos.images_of, frames)
        data = await asyncio.to_thread(encode, images, videos.default_fps(frames))
    stem = videos.file_stem("episode", replayed["episode"], replayed["task"])
    headers = {"Content-Disposition": f'attachment; filename="{stem}.{suffix}"'}
    return web.Response(body=data, content_type=VIDEO_TYPES[suffix], headers=headers)


async def _replay(request: web.Request, options: ReplayOptions) -> dict[str, Any]:
    gateway = context(request)
    job = await job_of(request)
    episode = _number(job, request.match_info["episode"])
    if isinstance(job.request, ParentRequest):
        job, episode = await _in_its_run(gateway, job, episode)
    plan = job.plan
    assert plan
    if job.finished and any(policy.episodes_each for policy in plan.policies):
        message = (
            "A population's weights are dropped when it ends. Store one as a policy, and run it."
        )
        raise ScrimmageError("weights_dropped", message, 410)
    (shard,) = [shard async for shard in gateway.results.episodes(job.id, episode, episode + 1)]
    at = episode - shard.start
    row = {
        name: cells[0] for name, cells in rows.columns(shard, plan, episode, episode + 1).items()
    }
    if options.start > row["length"]:
        message = f"Episode {episode} has {row['length']:,} steps, so start must be at most that."
        raise ScrimmageError("invalid_request", message, 422)
    order = _order(plan, shard, at, options)
    said = {}
    place = job.id, _log_number(plan, shard, at), order.length, len(plan.spec.seat_sides)
    has_log = order.plan.restartable and not order.plan.repeats
    logged = await ReplyLog(gateway.node).steps(*place) if has_log else []
    if order.plan.uses_models:
        replies = await ReplyLog(gateway.node).episode(*place)
        order = order.model_copy(update={"replies": tuple(each.without_text() for each in replies)})
        said = {"transcript": transcript(plan.spec, replies, options)}
    spec, replayed = await _play_again(gateway, order, logged)
    differences = _differences(row, int(shard.digest[at]), replayed.outcome)
    if differences and spec.version != plan.spec.version:
        differences.append(f"It was played on {plan.spec.version}, and now on {spec.version}.")
    return {
        "run": job.id,
        "kind": job.kind,
        "episode": episode,
        "env": plan.spec.id,
        "task": row.get("task", plan.spec.task),
        "sides": _sides(plan, shard, at),
        "row": row,
        "matches": not differences,
        "differences": differences,
        "every": replayed.every,
        "frames": replayed.frames,
        **said,
    }


def _number(job: Job, given: str) -> int:
    if re.fullmatch(r"[0-9]{1,18}", given) and int(given) < job.episodes_done:
        return int(given)
    notable = job.document().get("notable") or {}
    if given in notable:
        return int(notable[given])
    has = (
        f"It has episodes 0 to {job.episodes_done - 1}"
        if job.episodes_done
        else "It has none so far"
    )
    names = f", and {', '.join(notable)}" if notable else ""
    message = f"{job.kind.title()} {job.id} has no episode {given[:40]!r}. {has}{names}."
    raise ScrimmageError("unknown_episode", message, 404)


async def _in_its_run(gateway: Context, parent: Job, episode: int) -> tuple[Job, int]:
    async for first, run in runs_of(gateway.jobs, parent):
        if episode < first + run.episodes_done:
            return run, episode - first
    message = f"The run that played episode {episode} of this {parent.kind} was deleted."
    raise ScrimmageError("unknown_episode", message, 404)


def _order(plan: Plan, shard: Episodes, at: int, options: ReplayOptions) -> ReplayOrder:
    """The order for one replay. Of the job's policies, its plan has only those that played."""
    played, lineup = np.unique(shard.policies[at, shard.sides[at].argsort()], return_inverse=True)
    policies = tuple(_as_replayed(plan.policies[index]) for index in played)
    return ReplayOrder(
        plan=plan.model_copy(update={"policies": policies, "players": ()}),
        episode=shard.start + at,
        seed=int(shard.seed[at]),
        key=int(rng.derive(plan.seed, rng.ACTION_NOISE, shard.counter[at : at + 1])[0]),
        lineup=lineup.tolist(),
        length=int(shard.length[at]),
        **options.model_dump(),
    )


def _as_replayed(policy: Policy) -> Policy:
    """The replay itself plays a logged agent's actions, so it needs neither plug-in nor server."""
    return policy if policy.deterministic else policy.model_copy(update={"kind": CALLER.kind})


def _log_number(plan: Plan, shard: Episodes, at: int) -> int:
    restarts = None if plan.repeats else shard.counts.get(Count.RESTARTS.key)
    return log_number(shard.start + at, 0 if restarts is None else int(restarts[at, 0]))


async def _play_again(
    gateway: Context, order: ReplayOrder, logged: list[LoggedStep]
) -> tuple[EnvSpec, RenderedEpisode]:
    """Ask a worker that has the episode's bots, and prefer one with its version and its code."""
    plan = order.plan
    for policy in plan.policies:  # A worker may still have a deleted one in its cache.
        if policy.traits.stored and not await gateway.policies.has(policy.id):
            message = f"Policy {policy.id} was deleted. Store it again to replay its episodes."
            raise ScrimmageError("policy_deleted", message, 410)
    if plan.uses_networks:
        await gateway.node.require(Role.policy)
    offers = await gateway.catalogs.offers(plan.env)
    able = [catalog for catalog, spec in offers.items() if plan.bots <= {*spec.bots}]
    if not able:
        bots = " and ".join(sorted(plan.bots))
        message = f"No env worker has {bots}. Start one with its --plugin."
        raise ScrimmageError("unknown_policy", message, 404)

    def mismatch(catalog: str) -> tuple[bool, ...]:
        objection = plan.objection_to(offers[catalog])
        has_other_code = objection is not None and objection.code != "other_workspace"
        return offers[catalog].version != plan.spec.version, has_other_code, objection is not None

    catalog = min(able, key=mismatch)
    return offers[catalog], await gateway.catalogs.call(catalog, RenderEpisode(order, logged))


def _sides(plan: Plan, shard: Episodes, at: int) -> list[dict[str, Any]]:
    """Who played each side. `player` is an index into the row's lists."""
    return [
        {
            "name": side.name,
            "player": position,
            "policy": plan.players[shard.players[at, position]].name,
            "policy_id": plan.policies[shard.policies[at, position]].id,
        }
        for side, position in zip(plan.spec.sides, shard.sides[at].argsort().tolist(), strict=True)
    ]


def _differences(row: dict[str, Any], digest: int, outcome: Outcomes) -> list[str]:
    end = "truncated" if outcome.truncated[0] else "terminated"
    winner = int(outcome.winner[0])
    again = {
        "length": int(outcome.length[0]),
        "end": end,
        "reason": outcome.reasons[outcome.reason[0]] or end,
        "returns": outcome.returns[0, row["sides"]].tolist(),
        "winner": None if winner == NO_WINNER else row["sides"].index(winner),
    }
    found = [
        f"Its {name} was {row[name]}, and is now {value}."
        for name, value in again.items()
        if value != row[name]
    ]
    if not found and int(outcome.digest[0]) != digest:
        found.append("It ended alike, but its actions or observations were not the same.")
    return found
