"""Stored policies. The gateway passes files on without opening them."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError
from pydantic import field_validator

from scrimmage.services.gateway.bodies import parse_json, query, reply, too_large, validate
from scrimmage.services.gateway.context import Context, context
from scrimmage.services.gateway.routing import FORM, Routes, listing
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.uploads import HEAD_BYTES, ReadCheckpoint, UploadedFile
from scrimmage.shared.contracts.policies.names import parse_name
from scrimmage.shared.contracts.policies.records import ReadOptions, StoredPolicy
from scrimmage.shared.contracts.requests.folders import FolderParts
from scrimmage.shared.contracts.requests.runs import Name, Request
from scrimmage.shared.contracts.results.services import PolicyDocument
from scrimmage.shared.contracts.roles import Role
from scrimmage.shared.runtime.settings import MB, settings

routes = Routes()

BINARY = "application/octet-stream"
PARTS = ("file", "vecnormalize", "options", "folder")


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
    `options` (JSON). The same network always gets the same id. For a checkpoint that is a folder,
    `file` is its files one after another, and the part `folder` is `{"PATH": SIZE, ...}` in JSON.
    """
    gateway = context(request)
    wanted = query(request, UploadQuery)
    async with AsyncExitStack() as kept:
        files: dict[str, UploadedFile] = {}
        async for name, chunks in _parts(request):
            files[name] = await kept.enter_async_context(gateway.uploads.keep(chunks))
        options = validate(ReadOptions, _json_part(files, "options"))
        call = ReadCheckpoint(
            files["file"], files.get("vecnormalize"), options, wanted.source, _folder(files)
        )
        policy = await gateway.node.call_any(Role.policy, call)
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


async def _parts(request: web.Request) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
    """Each part's name and content. A body that is no form is the part `file`."""
    limit = settings().max_upload_bytes
    size = 0
    if (request.content_length or 0) > limit:
        raise too_large("The upload", limit)

    async def chunks(read: Callable[[int], Awaitable[bytes]]) -> AsyncIterator[bytes]:
        nonlocal size
        with _reading_form():
            while chunk := await read(MB):
                if (size := size + len(chunk)) > limit:
                    raise too_large("The upload", limit)
                yield chunk

    if request.content_type != FORM:
        yield "file", chunks(request.content.read)
        return
    wanted = set(PARTS)
    with _reading_form():
        async for part in await request.multipart():
            if not isinstance(part, BodyPartReader) or part.name not in wanted:
                raise ValueError(f"its parts are {', '.join(PARTS)}, once each")
            wanted.remove(part.name)
            yield part.name, chunks(part.read_chunk)
        if "file" in wanted:
            raise ValueError("it has no part named file")


@contextmanager
def _reading_form() -> Iterator[None]:
    try:
        yield
    except (ValueError, AssertionError, HttpProcessingError) as error:
        raise ScrimmageError("malformed_form", f"The form cannot be read: {error}.") from None


def _json_part(files: dict[str, UploadedFile], name: str) -> Any:
    part = files.get(name)
    if part and part.size > HEAD_BYTES:
        raise too_large(f"The part {name}", HEAD_BYTES)
    return parse_json(part.head if part else b"{}", name)


def _folder(files: dict[str, UploadedFile]) -> dict[str, int] | None:
    if "folder" not in files:
        return None
    sizes = validate(FolderParts, {"folder": _json_part(files, "folder")}).folder
    if sum(sizes.values()) != files["file"].size:
        message = "The sizes in the part folder do not add up to the size of the part file."
        raise ScrimmageError("malformed_form", message)
    return sizes


async def _names_by_id(gateway: Context) -> dict[str, list[str]]:
    names = defaultdict(list)
    for name, policy_id in sorted((await gateway.policies.names()).items()):
        names[policy_id].append(name)
    return names


def _document(policy: StoredPolicy, names: list[str]) -> PolicyDocument:
    record = policy.model_dump(mode="json")
    return PolicyDocument.of(record.pop("info"), names=names, **record)
