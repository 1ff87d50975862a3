"""The task routes: episodes over plain HTTP, their scores, and a baseline."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from aiohttp import web
from pydantic import Field, JsonValue

from scrimmage.services.gateway.bodies import Model, body, query, reply, validate
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.openenv import codec, responses
from scrimmage.services.gateway.openenv.protocol import spec_of
from scrimmage.services.gateway.openenv.schemas import action_schema
from scrimmage.services.gateway.openenv.session import (
    ONLY_TASK,
    Channel,
    NewEpisode,
    OpenEnvSession,
)
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs.kinds import JobStatus
from scrimmage.shared.contracts.requests.runs import Name, Request, RunRequest, Seed
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.tasks import wait_or_timeout
from scrimmage.shared.scores import normalized, skill
from scrimmage.shared.store.sessions.openenv import NameKind

BASELINE_SECONDS = 120
CLIENT_COOKIE = "scrimmage_client"
"""Tells apart the clients that name no episode, so that each plays the one that it reset."""
Result = TypeVar("Result")

routes = Routes()


class WhichEpisode(Request):
    episode_id: Name | None = None
    """By default, this client's latest. Without cookies, the latest that any client reset."""


class WhichTask(Request):
    task: Name | None = None
    episode_id: Name | None = None


class EpisodeStep(WhichEpisode):
    action: JsonValue
    """An object, as `/schema` describes it, or just the value of its one field."""
    timeout_s: float | None = None
    request_id: str | None = None
    """OpenEnv's step request may have these two. They have no effect."""


class Baseline(Request):
    policy: Name = "scripted"
    opponent: Name = "random"
    episodes: int = Field(100, ge=1, le=10_000, strict=True)
    """For each task."""
    seed: Seed = 0


@routes.add("POST", "/reset", body=NewEpisode, query=WhichTask, response=responses.ResetResult)
async def reset(request: web.Request) -> web.Response:
    """Begin an episode, which becomes the latest."""
    wanted = await _body_and_query(request, NewEpisode, WhichTask)
    session = OpenEnvSession(context(request), await spec_of(request), Channel.TASK_ROUTES)
    earlier = OpenEnvSession(session.gateway, session.spec, Channel.TASK_ROUTES)
    if wanted.episode_id:
        await earlier.resume(NameKind.LABEL, wanted.episode_id)
    session.client = request.cookies.get(CLIENT_COOKIE) or secrets.token_hex(16)
    time_step = await session.reset(wanted)
    await earlier.close()  # It has lost its label, so nobody could finish it.
    result = codec.result(session.spec, time_step, is_reset=True)
    response = reply(wire.jsonable(result | {"state": (await session.progress(time_step)).state}))
    if not request.cookies.get(CLIENT_COOKIE):
        response.set_cookie(CLIENT_COOKIE, session.client, httponly=True)
    return response


@routes.add("POST", "/step", body=EpisodeStep, query=WhichEpisode, response=responses.StepResult)
async def step(request: web.Request) -> web.Response:
    """Play one action. After the end this is refused with 409."""
    wanted = await _body_and_query(request, EpisodeStep, WhichEpisode)
    action = wanted.action if isinstance(wanted.action, dict) else {"action": wanted.action}

    async def play(session: OpenEnvSession) -> dict[str, Any]:
        time_step = await session.step(action)
        result = codec.result(session.spec, time_step)
        if result["done"]:
            await session.close(time_step)
        return result | {"info": time_step.info}

    return reply(wire.jsonable(await _in_episode(request, wanted, play, NameKind.LABEL)))


@routes.add("GET", "/state", query=WhichEpisode, response=responses.EpisodeState)
async def state(request: web.Request) -> web.Response:
    """An episode's state."""
    wanted = query(request, WhichEpisode)
    return reply(
        await _in_episode(request, wanted, OpenEnvSession.state, NameKind.LABEL, NameKind.WATCH)
    )


@routes.add(
    "POST", "/grader", body=WhichEpisode, query=WhichEpisode, response=responses.EpisodeScore
)
async def grade(request: web.Request) -> web.Response:
    """An episode's score. It is null until the episode is `finished`, so quitting never pays."""

    async def score(session: OpenEnvSession) -> dict[str, Any]:
        progress, episode = await session.progress(), session.episode
        assert episode
        grade = normalized(progress.total, episode.return_bounds) if progress.finished else None
        return {
            "episode_id": episode.label,
            "score": grade,
            "finished": progress.finished,
            "return": progress.total,
            "skill": skill(progress.total, episode.skill_bounds) if progress.finished else None,
        }

    wanted = await _body_and_query(request, WhichEpisode, WhichEpisode)
    return reply(await _in_episode(request, wanted, score, NameKind.LABEL, NameKind.WATCH))


@routes.add("GET", "/tasks", response=responses.TaskList)
async def tasks(request: web.Request) -> web.Response:
    """The environment's tasks, and the JSON Schema of an action."""
    spec = await spec_of(request)
    names = spec.tasks or [ONLY_TASK]
    return reply(
        responses.TaskList(tasks=list(names), action_schema=action_schema(spec, spec.sides[0]))
    )


@routes.add("POST", "/baseline", body=Baseline, response=dict[str, float | None])
async def baseline(request: web.Request) -> web.Response:
    """The score of the `scripted` policy on each task, from a run that is played now."""
    gateway, wanted, spec = context(request), await body(request, Baseline), await spec_of(request)
    for role in (Role.grader, Role.env):
        await gateway.node.require(role)
    runs = [_score(gateway, spec, task, wanted) for task in spec.tasks or [None]]
    return reply(dict(zip(spec.tasks or [ONLY_TASK], await asyncio.gather(*runs), strict=True)))


async def _body_and_query(request: web.Request, model: type[Model], names: type[Request]) -> Model:
    """The query counts too, since ignoring its `episode_id` would pick someone else's episode."""
    wanted, named = await body(request, model), query(request, names).model_dump(exclude_none=True)
    for field, value in named.items():
        if getattr(wanted, field) not in (None, value):
            message = f"The query and the body differ in {field}. Give it once."
            raise ScrimmageError("invalid_request", message, 422)
    return wanted.model_copy(update=named)


async def _in_episode(
    request: web.Request,
    wanted: WhichEpisode,
    work: Callable[[OpenEnvSession], Awaitable[Result]],
    *kinds: NameKind,
) -> Result:
    """Do `work` in the episode whose label is of the first of `kinds` that knows it."""
    session = OpenEnvSession(context(request), await spec_of(request), Channel.TASK_ROUTES)
    if wanted.episode_id is None:
        await session.resume(NameKind.LATEST, request.cookies.get(CLIENT_COOKIE, ""))
    else:
        for kind in kinds:
            if await session.resume(kind, wanted.episode_id):
                break
        else:
            raise _unknown(wanted.episode_id)
    try:
        return await work(session)
    except ScrimmageError as error:
        if error.code != "unknown_session" or not session.episode:
            raise
    # Another request may have ended it just now.
    label, session.episode = session.episode.label, await session.directory.load(session.episode.id)
    if not (session.episode and session.episode.last):
        raise _unknown(label)
    return await work(session)


def _unknown(label: str) -> ScrimmageError:
    message = f"There is no episode {label!r:.60}: it was never reset here, or has expired."
    return ScrimmageError("unknown_episode", message, 404)


async def _score(
    gateway: Context, spec: EnvSpec, task: str | None, wanted: Baseline
) -> float | None:
    fields = wanted.model_dump(include={"episodes", "seed"}) | {"env": spec.id, "task": task}
    fields["policies"] = [wanted.policy, *[wanted.opponent] * (len(spec.sides) - 1)]
    run = validate(RunRequest, fields | {"keep_seconds": BASELINE_SECONDS})
    job = await gateway.jobs.create(run, await gateway.admission.admit(run))
    try:
        async with asyncio.timeout(BASELINE_SECONDS):
            with gateway.notifier.listen(job.id) as news:
                while not (job := await gateway.jobs.get(job.id)).finished:
                    await wait_or_timeout(news, 1)
    except TimeoutError:
        message = f"The baseline took over {BASELINE_SECONDS} s. Ask for fewer episodes."
        raise Unavailable("baseline_too_slow", message) from None
    finally:
        await gateway.jobs.cancel(job.id, delete=True)
    document = job.document()
    if job.status is not JobStatus.DONE:
        error = document["error"] or {"code": "cancelled", "message": "The baseline was cancelled."}
        raise ScrimmageError(error["code"], error["message"], 500)
    return document["players"][0]["normalized_return"]
