"""Stored policies. The gateway passes files on without opening them."""

from collections import defaultdict
from collections.abc import Awaitable, Callable

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError
from pydantic import field_validator

from scrimmage.services.gateway.bodies import parse_json, query, reply, too_large, validate
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.routing import FORM, Routes, listing
from scrimmage.shared.contracts.calls import ReadCheckpoint
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.policies import ReadOptions, StoredPolicy
from scrimmage.shared.contracts.policy_names import parse_name
from scrimmage.shared.contracts.requests import Name, Request
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.contracts.service_results import PolicyDocument
from scrimmage.shared.runtime.settings import MB, settings

routes = Routes()

BINARY = "application/octet-stream"
PARTS = ("file", "vecnormalize", "options")


class UploadQuery(Request):
    name: Name | None = None
    """A name by which requests may ask for it. A name that is in use moves to this policy."""
    source: Name | None = None
    """Where the file came from, for lists."""

    @field_validator("name")
    @classmethod
    def _is_free(cls, name: str | None) -> str | None:
        if name and parse_name(name).reserved:
            raise ValueError(f"{name!r} is how a bot or a league is named; choose another")
        return name


@routes.add(
    "POST",
    "/v1/policies",
    query=UploadQuery,
    response=PolicyDocument,
    status=201,
    consumes=[BINARY, FORM],
    form_options=ReadOptions,
)
async def upload(request: web.Request) -> web.Response:
    """Store a checkpoint.

    The body is the file; or a form with the parts `file` and, optionally, `vecnormalize` and
    `options` (JSON). The same network always gets the same id.
    """
    gateway, wanted = context(request), query(request, UploadQuery)
    parts = await _read_parts(request)
    options = validate(ReadOptions, parse_json(parts.pop("options", b"{}"), "options"))
    policy = await _read_checkpoint(gateway, parts, options, wanted.source)
    if wanted.name:
        await gateway.policies.name(wanted.name, policy.info.id)
    return reply(_document(policy, [wanted.name] if wanted.name else []), 201)


@routes.add("GET", "/v1/policies", response=listing("policies", PolicyDocument))
async def list_(request: web.Request) -> web.Response:
    """List the stored policies, oldest first."""
    names = await _names_by_id(context(request))
    stored = await context(request).policies.all()
    return reply({"policies": [_document(policy, names[policy.info.id]) for policy in stored]})


@routes.add("GET", "/v1/policies/{policy}", response=PolicyDocument)
async def show(request: web.Request) -> web.Response:
    """What was understood of a policy, by its name or id."""
    policy = await context(request).policies.get(request.match_info["policy"])
    return reply(_document(policy, (await _names_by_id(context(request)))[policy.info.id]))


@routes.add("GET", "/v1/policies/{policy}/file", produces=[BINARY])
async def download(request: web.Request) -> web.Response:
    """The policy as one file, which reads back to the same id."""
    policies = context(request).policies
    policy = await policies.get(request.match_info["policy"])
    return web.Response(body=await policies.weights(policy.info.id), content_type=BINARY)


async def _read_parts(request: web.Request) -> dict[str, bytes]:
    limit = settings().max_upload_bytes
    if (request.content_length or 0) > limit:
        raise too_large("The upload", limit)
    parts: dict[str, bytes] = {}

    async def read(chunk_of: Callable[[int], Awaitable[bytes]]) -> bytes:
        data = bytearray()
        while chunk := await chunk_of(MB):
            data += chunk
            if len(data) + sum(map(len, parts.values())) > limit:
                raise too_large("The upload", limit)
        return bytes(data)

    if request.content_type != FORM:
        return {"file": await read(request.content.read)}
    try:
        async for part in await request.multipart():
            if not isinstance(part, BodyPartReader) or part.name not in PARTS or part.name in parts:
                raise ValueError(f"its parts are {', '.join(PARTS)}, once each")
            parts[part.name] = await read(part.read_chunk)
        if "file" not in parts:
            raise ValueError("it has no part named file")
    except (ValueError, AssertionError, HttpProcessingError) as error:
        raise ScrimmageError("malformed_form", f"The form cannot be read: {error}.") from None
    return parts


async def _read_checkpoint(
    gateway: Context, parts: dict[str, bytes], options: ReadOptions, source: str | None
) -> StoredPolicy:
    await gateway.node.require(Role.policy)
    async with gateway.policies.upload(parts) as upload_id:
        return await gateway.node.call_any(Role.policy, ReadCheckpoint(upload_id, options, source))


async def _names_by_id(gateway: Context) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, policy_id in sorted((await gateway.policies.names()).items()):
        names[policy_id].append(name)
    return names


def _document(policy: StoredPolicy, names: list[str]) -> PolicyDocument:
    record = policy.model_dump(mode="json")
    return PolicyDocument.of(record.pop("info"), names=names, **record)
