"""What is needed to repeat a job: its command, its versions and its checkpoints."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scrimmage.shared.contracts.results.reports import Sentence, Table
from scrimmage.shared.reports.common import Fields, Parts
from scrimmage.shared.reports.figures import column, filled

_NETWORK_ID = re.compile(r"[0-9a-f]{32}(\(search=\d+\))?")
_POLICY_FIELDS = {"policy", "policy_id", "policies", "opponent", "opponents", "anchor"}
_METHODS = {"ranking": "rank", "comparison": "compare", "training": "train"}
_NOT_KEYWORDS = {"env", "policies", "skipped", "unmatched", "plugins", "weights"}
_MOST_LISTED = 10_000
"""No job has more checkpoints, so only a long list of scores is cut short."""
_CONDITIONS = {
    "env": "environment",
    "env_version": "environment's version",
    "task": "task",
    "env_args": "environment's arguments",
    "wrap": "wrappers",
    "seed": "seed",
    "actions": "actions",
    "max_steps": "most steps",
    "created": "started",
}


@dataclass(frozen=True)
class CheckpointFile:
    """A file that a policy was read from. Policies that an older release stored have no hash."""

    policy_id: str
    name: str | None
    sha256: str | None


@dataclass
class Provenance:
    command: str | None = None
    """The command line or the Python call that repeats the job."""
    files: list[CheckpointFile] = field(default_factory=list)


class KnownFiles:
    """The files that a client has read, or has been told of."""

    def __init__(self) -> None:
        self._by_policy: dict[str, dict[str | None, CheckpointFile]] = {}

    def __contains__(self, policy_id: str) -> bool:
        return policy_id in self._by_policy

    def add(self, policy_id: str, name: str | None, sha256: str | None) -> None:
        self._by_policy.setdefault(policy_id, {})[name] = CheckpointFile(policy_id, name, sha256)

    def of(self, *documents: Any) -> list[CheckpointFile]:
        """The files of the policies in `documents`. Of several for one, those that are named."""
        texts = list(_policy_texts(documents))
        named = set(texts)
        found = []
        for policy_id in network_ids({"policies": texts}):
            files = list(self._by_policy.get(policy_id, {}).values())
            found += [file for file in files if file.name in named] or files[-1:]
        return found


def network_ids(*documents: Any) -> list[str]:
    """The ids of the stored policies that results or requests name, in order."""
    texts = _policy_texts(documents)
    return list(dict.fromkeys(text[:32] for text in texts if _NETWORK_ID.fullmatch(text)))


def _policy_texts(value: Any, is_policy: bool = False) -> Iterator[str]:
    """The ids and the names of the policies in a result or a request."""
    if isinstance(value, dict):
        for name, each in value.items():
            if name in _POLICY_FIELDS or (is_policy and name == "name"):
                yield from _policy_texts(each, is_policy=True)
            elif name in ("players", "members", "points", "scores"):
                yield from _policy_texts(each)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _policy_texts(each, is_policy)
    elif is_policy and isinstance(value, str):
        yield value


def python_call(function: str, *arguments: Any, **keywords: Any) -> str:
    written = [_literal(each) for each in arguments]
    written += [
        f"{name}={_literal(value)}" for name, value in keywords.items() if value is not None
    ]
    return f"{function}({', '.join(written)})"


def client_call(kind: str, request: Fields, files: Sequence[CheckpointFile]) -> str:
    """The client's call that makes this request, with files in place of their policies' ids."""
    names = {file.policy_id: file.name for file in files if file.name}
    pairs = {(file.policy_id, file.name) for file in files}

    def named(entrant: Any) -> Any:
        if isinstance(entrant, list):
            return [*map(named, entrant)]
        if not isinstance(entrant, Mapping):
            return names.get(entrant[:32], entrant[:32]) + entrant[32:]
        own = {key: value for key, value in entrant.items() if value is not None}
        is_its_file = (str(own["policy"]), own.get("name")) in pairs
        own["policy"] = own["name"] if is_its_file else named(own["policy"])
        is_plain = own.keys() <= {"policy", "name", "step", "optional"}
        return own["policy"] if is_plain and own.get("name") in (None, own["policy"]) else own

    keywords = {name: value for name, value in request.items() if name not in _NOT_KEYWORDS}
    for name in keywords.keys() & {"opponent", "opponents", "anchor"}:
        if isinstance(keywords[name], str | list | dict):
            keywords[name] = named(keywords[name])
    policies = named(request.get("policies", []))
    method = f"client.{_METHODS.get(kind, kind)}"
    if kind == "comparison" and not policies:
        return python_call("scrimmage.compare_scores", keywords.pop("scores"), **keywords)
    if kind == "comparison":
        return python_call(method, policies, env=request.get("env"), **keywords)
    arguments = policies if kind == "duel" else [policies]
    return python_call(method, request["env"], *arguments, **keywords)


def _literal(value: Any) -> str:
    """An object of the caller's is written as its name, since its `repr` may hold anything."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        rest = ["..."] if len(value) > _MOST_LISTED else []
        return f"[{', '.join([*map(_literal, value[:_MOST_LISTED]), *rest])}]"
    if hasattr(value, "__fspath__"):
        value = str(value)
    if isinstance(value, str | int | float | None):
        return repr(value)
    return str(getattr(value, "__name__", type(value).__name__))


def repeating_parts(result: Fields, provenance: Provenance) -> Parts:
    # This module is slow to import, and every client loads this file.
    from importlib.metadata import version

    given = {label: result.get(name) for name, label in _CONDITIONS.items()}
    given["report written by"] = f"Scrimmage {version('scrimmage')}"
    facts = {label: str(value) for label, value in given.items() if value not in (None, {})}
    columns = [column("setting", facts, "name"), column("value", facts.values(), "name")]
    yield Table("conditions", "Settings", columns)

    machines = result.get("machines")
    if machines:
        versions = (", ".join(map(" ".join, each["versions"].items())) for each in machines)
        columns = filled(
            column("CPU", (each["cpu"] for each in machines), "name"),
            column("networks ran on", (each["device"] for each in machines), "name"),
            column("versions", versions, "name"),
        )
        yield Table("machines", "Machines that played", columns)

    known = {file.policy_id for file in provenance.files}
    unknown = (CheckpointFile(id_, None, None) for id_ in network_ids(result) if id_ not in known)
    files = [*provenance.files, *unknown]
    if files:
        columns = [
            column("checkpoint", (file.name for file in files), "name"),
            column("SHA-256", (file.sha256 or "not recorded" for file in files), "name"),
            column("policy id", (file.policy_id for file in files), "name"),
        ]
        yield Table("checkpoints", "Checkpoints", columns)
        yield Sentence(
            "Check a file with sha256sum. A folder, a model in memory or an ONNX graph with "
            "external data is packed first, so check its policy id instead, with scrimmage "
            "policies show. That id is a hash of everything that affects the policy's actions."
        )
