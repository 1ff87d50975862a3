"""Turning the policies that users name into ones that a request can name."""

import asyncio
import io
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from scrimmage.checkpoints import prepare
from scrimmage.client.prompt_files import with_prompts
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.options import SourceOptions, declared
from scrimmage.shared.contracts.policies.names import join_search, parse_name, split_search
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.contracts.results.documents import Document
from scrimmage.shared.contracts.results.services import PolicyDocument
from scrimmage.shared.networks.loaders.installed import requested_name
from scrimmage.shared.reports.provenance import CheckpointFile, KnownFiles, network_ids

if TYPE_CHECKING:
    from scrimmage.client.http import Http

FILE_OPTIONS = {*ReadOptions.model_fields, *declared(SourceOptions)}
FILE_SUFFIXES = (".zip", ".pt", ".pth", ".onnx", ".safetensors", ".pkl")
UPLOADS_AT_ONCE = 8
MOST_LOOKED_UP = 16
"""For more policies than this, one list of all is quicker than a request for each."""


class Entrants(ABC):
    """Turns users' policies into a request's entrants. A subclass keeps the files somewhere."""

    @abstractmethod
    async def store(self, source: Any, options: Mapping[str, Any]) -> tuple[str, int | None]:
        """Keep a file or a live model. Returns its policy id and its training step."""

    @abstractmethod
    async def is_stored(self, name: str) -> bool:
        """Whether a policy was stored under this name earlier."""

    async def entrants(self, policies: Sequence[Any], options: Mapping[str, Any]) -> list[Any]:
        """`policies` for a request, with files uploaded. A list among them is a pool."""
        if unused := options.keys() - {"wrap", "loader"}:
            flat = [policy for entry in policies for policy in as_list(_unnamed(entry))]
            if not any(await asyncio.gather(*map(self._is_file, flat))):
                message = f"{min(unused)} says how to read a file, and none of the policies is one."
                raise ScrimmageError("bad_option", message)
        return await asyncio.gather(*(self.entrant(policy, options) for policy in policies))

    async def entrant(self, policy: Any, options: Mapping[str, Any]) -> Any:
        if isinstance(policy, list | tuple):
            pool = await asyncio.gather(*(self.entrant(member, options) for member in policy))
            return {"policy": [m if isinstance(m, str) else m["policy"] for m in pool]}
        if _unnamed(policy) is not policy:
            if "search" in policy:
                rest = {key: value for key, value in policy.items() if key != "search"}
                found = await self.entrant(rest, options)
                return _with_search(found, policy["search"], renames="name" not in policy)
            if policy.get("policy_id"):  # A player of an earlier run or ranking.
                return {"policy": policy["policy_id"], "name": policy["policy"]}
            found = await self.entrant(policy["policy"], options)
            found = {"policy": found} if isinstance(found, str) else found
            return found | policy | {"policy": found["policy"]}
        if isinstance(policy, Document):
            return {"policy": policy.id, "name": next(iter(policy.names), policy.source)}
        if isinstance(policy, str) and parse_name(policy).traits.logged:
            return with_prompts(policy)
        if not await self._is_file(policy):
            return policy
        if isinstance(policy, str) and not os.path.lexists(policy):
            path, simulations = split_search(policy)
            if simulations is not None:
                return _with_search(await self.entrant(path, options), simulations, renames=True)
        policy_id, step = await self.store(policy, options)
        return {"policy": policy_id, "name": label(policy), "step": step}

    async def _is_file(self, policy: Any) -> bool:
        if not isinstance(policy, str):
            return not isinstance(policy, Document)
        if parse_name(policy).reserved:
            return False
        if os.path.lexists(policy):
            return True
        path, simulations = split_search(policy)
        if simulations is not None:
            return await self._is_file(path)
        if os.sep not in policy and not policy.endswith(FILE_SUFFIXES):
            return False
        # It looks like a file and is not there, which is the error unless it is a stored name.
        return not await self.is_stored(policy)


class Uploads(Entrants):
    """Keeps files on a gateway."""

    def __init__(self, http: "Http") -> None:
        self._http = http
        self._files = KnownFiles()
        self._turns = asyncio.Semaphore(UPLOADS_AT_ONCE)
        self._boundary = secrets.token_hex(16)
        """All forms share it, since aiohttp is slow to parse a content type that is new to it."""

    async def upload(
        self, source: Any, name: str | None, options: Mapping[str, Any]
    ) -> PolicyDocument:
        import aiohttp  # `evaluate` uses this module too, and must start quickly.

        async with self._turns:
            upload = await asyncio.to_thread(prepare, source, **options)
            reading = upload.options
            if upload.loader:
                reading = reading.model_copy(update={"loader": requested_name(upload.loader)})
            form = aiohttp.MultipartWriter("form-data", self._boundary)
            parts = {
                "file": upload.data,
                "vecnormalize": upload.normalization,
                "options": reading.model_dump_json(exclude_defaults=True).encode(),
            }
            for part, data in parts.items():
                if data is not None:
                    form.append(io.BytesIO(data)).set_content_disposition("form-data", name=part)
            params = {"name": name, "source": label(source)}
            try:
                stored = await self._http.request("POST", "/v1/policies", params, data=form)
                self._remember(stored)
                return PolicyDocument.of(stored)
            except ScrimmageError as error:
                raise error.reworded(f"{label(source)}: {error}") from None

    async def store(self, source: Any, options: Mapping[str, Any]) -> tuple[str, int | None]:
        stored = await self.upload(source, None, options)
        return stored.id, stored.step

    async def is_stored(self, name: str) -> bool:
        stored = (await self._http.request("GET", "/v1/policies"))["policies"]
        return any(name in entry["names"] for entry in stored)

    async def files_of(self, *documents: Any) -> list[CheckpointFile]:
        """The files of the policies in `documents`. Only those not seen before are asked for."""
        unseen = {each for each in network_ids(*documents) if each not in self._files}
        if len(unseen) > MOST_LOOKED_UP:
            for stored in (await self._http.request("GET", "/v1/policies"))["policies"]:
                if stored["id"] in unseen:
                    self._remember(stored)
        else:
            for policy_id in unseen:
                with suppress(ScrimmageError):  # A result outlives its policies.
                    self._remember(await self._http.request("GET", f"/v1/policies/{policy_id}"))
        return self._files.of(*documents)

    def _remember(self, policy: Mapping[str, Any]) -> None:
        self._files.add(policy["id"], policy["source"], policy.get("sha256"))


def as_list(policies: Any) -> list[Any]:
    return list(policies) if isinstance(policies, list | tuple | Iterator) else [policies]


def _with_search(entrant: dict[str, Any], simulations: Any, *, renames: bool) -> dict[str, Any]:
    """An entrant whose networks have their own number of simulations."""
    if simulations is not None and (type(simulations) is not int or simulations < 0):
        raise ScrimmageError("bad_option", f"search is a whole number, not {simulations!r:.80}.")
    networks = [join_search(name, simulations) for name in as_list(entrant["policy"])]
    changes = {"policy": networks[0] if isinstance(entrant["policy"], str) else networks}
    if renames and entrant.get("name"):
        changes["name"] = join_search(entrant["name"], simulations)
    return entrant | changes


def _unnamed(policy: Any) -> Any:
    """The policy in `{"policy": ..., "name": ...}`. Any other dict is a state_dict."""
    return policy["policy"] if isinstance(policy, dict) and "policy" in policy else policy


def label(source: Any) -> str:
    """What to call a file or a module. Bytes of a file name that are no text are replaced."""
    if isinstance(source, str | os.PathLike):
        return os.fsencode(source).decode(errors="replace")
    return type(source).__name__


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Keyword arguments as fields of a request, and as options for reading its files."""
    given = {name: value for name, value in options.items() if value is not None}
    reading = {name: value for name, value in given.items() if name in FILE_OPTIONS}
    return {name: v for name, v in given.items() if name == "wrap" or name not in reading}, reading
