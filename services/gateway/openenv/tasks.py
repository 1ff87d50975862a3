"""The task routes: episodes over plain HTTP, their scores, and a baseline."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from aiohttp import web
from pydantic import Field, JsonValue

from scrimmage.services.gateway.bodies import Model, body, query, reply, validate
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.openenv import codec
from scrimmage.services.gateway.openenv.directory import Kind
from scrimmage.services.gateway.openenv.protocol import spec_of
from scrimmage.services.gateway.openenv.schemas import action_schema
from scrimmage.services.gateway.openenv.session import ONLY_TASK, NewEpisode, OpenEnvSession, Way
from scrimmage.services.gateway.routing import Routes
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments import EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError, Unavailable
from scrimmage.shared.contracts.jobs import JobStatus
from scrimmage.shared.contracts.requests import Name, Request, RunRequest, Seed
from scrimmage.shared.contracts.scores import normalized, skill
from scrimmage.shared.runtime.tasks import wait_or_timeout

BASELINE_SECONDS = 120
Result = TypeVar("Result")

routes = Routes()


class WhichEpisode(Request):
    episode_id: Name | None = None
    """By default, the latest that was reset over plain HTTP."""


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


@routes.add("POST", "/reset", body=NewEpisode, query=WhichTask)
async def reset(request: web.Request) -> web.Response:
    """Begin an episode, which becomes the latest."""
    wanted = await _body_and_query(request, NewEpisode, WhichTask)
    visit = OpenEnvSession(context(request), await spec_of(request), Way.TASK_ROUTES)
    earlier = OpenEnvSession(visit.gateway, visit.spec, Way.TASK_ROUTES)
    if wanted.episode_id:
        await earlier.resume(Kind.LABEL, wanted.episode_id)
    position = await visit.reset(wanted)
    await earlier.leave()  # It has lost its name, so nobody could finish it.
    result = codec.result(visit.spec, position, is_reset=True)
    return reply(wire.jsonable(result | {"state": (await visit.standing(position)).state}))


@routes.add("POST", "/step", body=EpisodeStep, query=WhichEpisode)
async def step(request: web.Request) -> web.Response:
    """Play one action. After the end this is refused with 409."""
    wanted = await _body_and_query(request, EpisodeStep, WhichEpisode)
    action = wanted.action if isinstance(wanted.action, dict) else {"action": wanted.action}

    async def play(visit: OpenEnvSession) -> dict[str, Any]:
        position = await visit.step(action)
        result = codec.result(visit.spec, position)
        if result["done"]:
            await visit.leave(position)
        return result | {"info": position["info"]}

    return reply(wire.jsonable(await _in_episode(request, wanted, play, Kind.LABEL)))


@routes.add("GET", "/state", query=WhichEpisode)
async def state(request: web.Request) -> web.Response:
    """An episode's state."""
    wanted = query(request, WhichEpisode)
    return reply(await _in_episode(request, wanted, OpenEnvSession.state, Kind.LABEL, Kind.WATCH))


@routes.add("POST", "/grader", body=WhichEpisode, query=WhichEpisode)
async def grade(request: web.Request) -> web.Response:
    """An episode's score. Until it is `finished`, that is the score so far, and no grade."""

    async def score(visit: OpenEnvSession) -> dict[str, Any]:
        standing, episode = await visit.standing(), visit.episode
        assert episode
        return {
            "episode_id": episode.label,
            "score": normalized(standing.total, episode.return_bounds),
            "finished": standing.finished,
            "return": standing.total,
            "skill": skill(standing.total, episode.skill_bounds) if standing.finished else None,
        }

    wanted = await _body_and_query(request, WhichEpisode, WhichEpisode)
    return reply(await _in_episode(request, wanted, score, Kind.LABEL, Kind.WATCH))


@routes.add("GET", "/tasks")
async def tasks(request: web.Request) -> web.Response:
    """The environment's tasks, and the JSON Schema of an action."""
    spec = await spec_of(request)
    names = spec.tasks or [ONLY_TASK]
    return reply({"tasks": names, "action_schema": action_schema(spec, spec.sides[0])})


@routes.add("POST", "/baseline", body=Baseline)
async def baseline(request: web.Request) -> web.Response:
    """The score of the `scripted` policy on each task, from a run that is played now."""
    gateway, wanted, spec = context(request), await body(request, Baseline), await spec_of(request)
    for role in ("grader", "env"):
        await gateway.node.require(role)
    runs = [_score(gateway, spec, task, wanted) for task in spec.tasks or [None]]
    return reply(dict(zip(spec.tasks or [ONLY_TASK], await asyncio.gather(*runs), strict=True)))


async def _body_and_query(request: web.Request, model: type[Model], names: type[Request]) -> Model:
    """An `episode_id` in the query, if ignored, would lead to someone else's latest episode."""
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
    *kinds: Kind,
) -> Result:
    """Do `work` in the episode whose label is of the first of `kinds` that knows it."""
    visit = OpenEnvSession(context(request), await spec_of(request), Way.TASK_ROUTES)
    if wanted.episode_id is None:
        await visit.resume(Kind.LATEST, "")
    else:
        for kind in kinds:
            if await visit.resume(kind, wanted.episode_id):
                break
        else:
            raise _unknown(wanted.episode_id)
    try:
        return await work(visit)
    except ScrimmageError as error:
        if error.code != "unknown_session" or not visit.episode:
            raise
    # Another request may have ended it just now.
    label, visit.episode = visit.episode.label, await visit.directory.load(visit.episode.id)
    if not (visit.episode and visit.episode.last):
        raise _unknown(label)
    return await work(visit)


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
