"""Language models as players: how they are declared and named, and what they are asked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple, get_args
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, ValidationError, field_validator

from scrimmage.shared.contracts.arguments import arguments_of, name_of, with_arguments
from scrimmage.shared.contracts.environments.specs import Record
from scrimmage.shared.contracts.errors import ScrimmageError

ATTEMPTS = 2
"""After a reply that names no legal action, the model is asked once more."""
Placeholder = Literal["rules", "view", "actions"]
PLACEHOLDER = re.compile(r"\{(\w+)\}")

_DECLARATION = re.compile(r"(\w[\w.-]{0,99})=(\S+?)@(https?://\S+)", re.ASCII)


class ModelServer(NamedTuple):
    """What an operator declares with `--model NAME=MODEL@BASE_URL`."""

    name: str
    model: str
    base_url: str

    @property
    def key_variable(self) -> str:
        return "SCRIMMAGE_KEY_" + re.sub(r"\W", "_", self.name).upper()


def model_servers(declarations: Iterable[str]) -> dict[str, ModelServer]:
    """By name. No error repeats a declaration, which may hold a key by mistake."""
    servers: dict[str, ModelServer] = {}
    for declaration in declarations:
        found = _DECLARATION.fullmatch(declaration)
        if not found or not _has_host(found[3]):
            example = "qwen=Qwen/Qwen3-8B@http://localhost:8000/v1"
            raise _bad_option(f"--model takes NAME=MODEL@BASE_URL, as in {example}.")
        server = ModelServer(*found.groups())
        if re.search(r"[@?#]", server.base_url):
            raise _bad_option(
                f"The address of the model {server.name} may hold no password or query. "
                f"Put its key in {server.key_variable}."
            )
        if servers.setdefault(server.name, server) != server:
            raise _bad_option(f"Two models are named {server.name}. Rename one.")
    return servers


def _has_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _bad_option(message: str) -> ScrimmageError:
    return ScrimmageError("bad_option", message)


class ModelOptions(Record):
    """The arguments of `llm:NAME(K=V,...)`. What is left out is the server's default."""

    model_config = ConfigDict(extra="forbid", strict=True)

    template: str | None = None
    system: str | None = None
    temperature: Annotated[float, Field(ge=0, le=100)] | None = None
    max_tokens: Annotated[int, Field(ge=1, lt=2**31)] | None = None

    @field_validator("template")
    @classmethod
    def _has_known_placeholders(cls, template: str | None) -> str | None:
        used = {*PLACEHOLDER.findall(template or "{view}")}
        if "view" not in used or used - {*get_args(Placeholder)}:
            raise ValueError("it needs {view}, may have {rules} and {actions}, and has no others")
        return template


class ModelName(NamedTuple):
    """`llm:NAME(K=V,...)`, read."""

    server: str
    options: ModelOptions

    @staticmethod
    def parse(policy: str) -> "ModelName":
        name = name_of(policy)
        try:
            return ModelName(name.partition(":")[2], ModelOptions(**arguments_of(policy)))
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                cause = f"a language model takes only {', '.join(ModelOptions.model_fields)}"
            message = f"{name:.120} has a wrong {fault['loc'][0]!s:.60}: {cause}."
            raise ScrimmageError("bad_arguments", message, 422) from None

    def __str__(self) -> str:
        return with_arguments(f"llm:{self.server}", self.options.model_dump(exclude_none=True))


@dataclass
class SeatText:
    """What a seat may know, in words."""

    rules: str
    view: str
    actions: list[dict[str, int]]
    """For each column of the action, the legal values by name. Empty where the action is text."""


@dataclass
class Exchange:
    """One earlier turn of a chat."""

    step: int
    rules: str
    """Empty if they were the same as at the turn before."""
    view: str
    reply: str


@dataclass
class Chat:
    """A seat's episode so far, where its actions are text."""

    max_length: int
    """The most characters of a reply that can be played."""
    earlier: list[Exchange]
    parts: str = ""
    """If the action has several parts, and so is written in JSON, the `text` of its Space."""


@dataclass
class ModelTurn:
    """One decision of a language model. Its episode, step and seat are its place in the log."""

    policy: str
    model: str
    episode: int
    step: int
    seat: int
    text: SeatText
    chat: Chat | None = None
    """Where the action is text. `text.rules` are then empty if the model has been told them."""


@dataclass
class ModelReply:
    """One request to a model and its reply, as the reply log keeps them."""

    step: int
    seat: int
    prompt: list[dict[str, str]]
    """The chat's messages, each with `role` and `content`. Earlier turns' are not repeated."""
    reasoning: str
    reply: str
    cut_off: bool
    prompt_tokens: int
    completion_tokens: int
    action: list[int] | str | None
    action_name: str | None
    problem: str | None
    """Why there is no action, in the words that the model is told."""
    estimated: bool = False
    """Whether the tokens are a guess from the text's length, since the server gave no count."""

    def without_text(self) -> "ModelReply":
        """All that the play loop needs."""
        return replace(self, prompt=[], reasoning="", reply="")
