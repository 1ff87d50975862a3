"""Options that several commands take."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scrimmage.cli.output import warn
from scrimmage.launcher.local import LocalStack, destination
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.wording import listed

if TYPE_CHECKING:
    from scrimmage.client.blocking import Client
    from scrimmage.client.trackers import Tracker


class Actions(StrEnum):
    greedy = "greedy"
    sample = "sample"


class OnIllegalChoice(StrEnum):
    fail = "fail"
    forfeit = "forfeit"
    random = "random"


class MaskMode(StrEnum):
    auto = "auto"
    on = "on"
    off = "off"


def option(help_: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    return typer.Option(*names, help=help_, rich_help_panel=panel, **settings)


def _service(help_: str, *names: str, **settings: Any) -> Any:
    return option(help_, *names, panel="Services", **settings)


def _play(help_: str, *names: str, **settings: Any) -> Any:
    return option(help_, *names, panel="Play", **settings)


EnvArgument = Annotated[str, typer.Argument(help="An environment: see `scrimmage envs`.")]
Data = Annotated[Path | None, _service("The data folder. Also SCRIMMAGE_DATA.")]
Workers = Annotated[int | None, _service("Workers to start; by default, one a core.", min=1)]
Device = Annotated[str | None, _service("Where networks run: cpu (the default) or cuda.")]
Plugins = Annotated[
    list[str] | None, _service("Your environments and bots.", metavar="FILE.py|MODULE")
]
MODEL_HELP = "A language model, to play as llm:NAME. Its key is read from SCRIMMAGE_KEY_NAME."
Models = Annotated[list[str] | None, _service(MODEL_HELP, metavar="NAME=MODEL@BASE_URL")]
ROW_SUFFIXES = (".jsonl", ".csv", ".parquet")
Fresh = Annotated[bool, option("Play anew what was already played.", "--fresh")]
RowsFile = Annotated[Path | None, option("Write the episodes to a .jsonl, .csv or .parquet file.")]


@dataclass
class Where:
    """Which gateway a client command uses, and how it prints."""

    url: Annotated[str | None, _service("A gateway to use. Also SCRIMMAGE_URL.")] = None
    token: Annotated[str | None, _service("That gateway's token. Also SCRIMMAGE_TOKEN.")] = None
    data: Data = None
    ephemeral: Annotated[
        bool, _service("Start private services, and keep nothing afterwards.", "--ephemeral")
    ] = False
    plugin: Plugins = None
    model: Models = None
    device: Device = None
    workers: Workers = None
    json: Annotated[bool, option("Print one JSON document.", "--json")] = False

    def connect(self) -> "Client":
        where = destination(
            self.url,
            self.token,
            self.data,
            self.plugin or (),
            self.device,
            self.workers,
            self.ephemeral,
            self.model or (),
        )
        with ThreadPoolExecutor(1) as thread:  # The client is imported while the stack starts.
            importing = thread.submit(import_module, "scrimmage.client.blocking")
            if isinstance(where, LocalStack):
                where.join()
        blocking = importing.result()
        return blocking.Client(blocking.AsyncClient(where))


@dataclass
class EnvOptions:
    task: Annotated[str | None, _play("One of the environment's tasks.")] = None
    env_arg: Annotated[
        list[str] | None, _play("An argument of the environment; V is JSON or text.", metavar="K=V")
    ] = None

    def fields(self) -> dict[str, Any]:
        """The options, as the fields of a request."""
        fields = dict(vars(self))
        fields["env_args"] = dict(map(_env_argument, fields.pop("env_arg") or ()))
        return fields


@dataclass
class Play(EnvOptions):
    seed: Annotated[int, _play("One seed gives one result.", min=0, max=2**63 - 1)] = 0
    max_steps: Annotated[int | None, _play("Truncate episodes here.", min=1)] = None
    actions: Annotated[Actions | None, _play("By default greedy with one side, else sample.")] = (
        None
    )
    masks: Annotated[
        MaskMode | None,
        _play("Whether networks keep to action masks. By default auto: as trained."),
    ] = None
    allow_unmasked: Annotated[
        bool, _play("Play MaskablePPO where there are no masks.", "--allow-unmasked")
    ] = False
    on_illegal: Annotated[
        OnIllegalChoice | None, _play("By default a bot fails, and a language model forfeits.")
    ] = None


@dataclass
class JobOptions(Play):
    name: Annotated[str | None, _play("A name to find it by, in `scrimmage jobs`.")] = None
    fixed_sides: Annotated[bool, _play("Do not rotate the sides.", "--fixed-sides")] = False
    openings: Annotated[int, _play("Begin each game with this many random steps.", min=0)] = 0
    bounds: Annotated[
        tuple[float, float] | None,
        _play("Of the return: for intervals, normalising and forfeits.", metavar="LOW HIGH"),
    ] = None
    max_tokens: Annotated[int | None, _play("End at this budget of model tokens.", min=1)] = None
    metric: Annotated[
        list[str] | None, _play("Keep a number from info.", metavar="KEY[:last|sum|mean|max]")
    ] = None
    keep_seconds: Annotated[float | None, _play("Delete it this long after its end.", min=1)] = None

    def fields(self) -> dict[str, Any]:
        fields = super().fields()
        fields["metrics"] = fields.pop("metric")
        return fields


@dataclass
class By:
    by: Annotated[
        str | None, option("Judge by this, not the return: success, length...", metavar="METRIC")
    ] = None
    lower_is_better: Annotated[bool, option("Less of it is better.", "--lower-is-better")] = False


@dataclass
class Trackers:
    tensorboard: Annotated[
        Path | None, option("Log each checkpoint's result at its step.", metavar="DIR")
    ] = None
    wandb: Annotated[str | None, option("The same, to a wandb project.", metavar="PROJECT")] = None

    def open(self) -> "Tracker":
        from scrimmage.client.trackers import Tracker

        return Tracker(self.tensorboard, self.wandb)

    def log(self, tracker: "Tracker", result: Any) -> None:
        if left_out := tracker.log(result):
            warn(f"Not logged, for want of a training step: {listed(left_out)}.")


def check_output(path: Path | None, *suffixes: str) -> None:
    """Refuse a file that cannot be written, before any work is done."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise ScrimmageError("bad_option", f"{path} must end in {' or '.join(suffixes)}.")
    if path.is_dir() or not os.access(path.expanduser().parent, os.W_OK):
        message = f"Cannot write {path}: it is a folder, or its folder is missing or read-only."
        raise ScrimmageError("unwritable_file", message)


def _env_argument(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ScrimmageError("bad_option", f"--env-arg takes K=V, as in g=9.81, not {text!r}.")
    return name, _value(value)


def sweep_values(texts: list[str]) -> dict[str, list[Any]]:
    """Each `KEY=V1,V2`. Commas within JSON's brackets or quotes do not part values."""
    sweep = {}
    for text in texts:
        key, _, values = text.partition("=")
        if not key or not values or key in sweep:
            message = f"--sweep takes KEY=V1,V2, once for each key, as in g=5,10, not {text!r}."
            raise ScrimmageError("bad_option", message)
        try:
            sweep[key] = json.loads(f"[{values}]")
        except ValueError:
            sweep[key] = [_value(value.strip()) for value in values.split(",")]
    return sweep


def _value(value: str) -> Any:
    # JSON lacks Python's spellings, and as text "False" would count as true.
    spelled = {"True": "true", "False": "false", "None": "null"}.get(value, value)
    try:
        return json.loads(spelled)
    except ValueError:
        return value


def _if_given(context: typer.Context, episodes: int) -> int | None:
    source = context.get_parameter_source("episodes")
    return None if source and source.name == "DEFAULT" else episodes


_EPISODES_HELP = "How many each run plays. With a language model, 20 by default."
Episodes = Annotated[int, option(_EPISODES_HELP, "--episodes", "-n", min=1, callback=_if_given)]
