"""The command line's own options, which several commands take. `flags.py` makes the others."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scrimmage.cli.flags import json_or_text
from scrimmage.cli.output import warn
from scrimmage.launcher.local import LocalStack, destination, gateway_url
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.wording import listed

if TYPE_CHECKING:
    from scrimmage.client.blocking import Client
    from scrimmage.client.trackers import Tracker


def option(help_: str, *names: str, panel: str | None = None, **settings: Any) -> Any:
    return typer.Option(*names, help=help_, rich_help_panel=panel, **settings)


def _service(help_: str, *names: str, **settings: Any) -> Any:
    return option(help_, *names, panel="Services", **settings)


EnvArgument = Annotated[str, typer.Argument(help="An environment: see `scrimmage envs`.")]
Data = Annotated[Path | None, _service("The data folder. Also SCRIMMAGE_DATA.", metavar="DIR")]
Workers = Annotated[
    int | None, _service("Workers to start; by default, one a core.", min=1, metavar="N")
]
Device = Annotated[str | None, _service("Where networks run: cpu (the default) or cuda.")]
Plugins = Annotated[
    list[str] | None, _service("Your environments and bots.", metavar="FILE.py|MODULE")
]
MODEL_HELP = "A language model, to play as llm:NAME. Its key is read from SCRIMMAGE_KEY_NAME."
Models = Annotated[list[str] | None, _service(MODEL_HELP, metavar="NAME=MODEL@BASE_URL")]
EnvServers = Annotated[
    list[str] | None, _service("An OpenEnv server, to play as openenv:NAME.", metavar="NAME=URL")
]
Slurm = Annotated[bool, _service("Use every node of this Slurm job.", "--slurm")]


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
    loader: Annotated[
        str | None,
        option(
            "Your own function, which opens any checkpoint and returns its model.",
            panel="Checkpoints",
            metavar="FILE:FUNCTION",
        ),
    ] = None
    model: Models = None
    env_server: EnvServers = None
    device: Device = None
    workers: Workers = None
    slurm: Slurm = False
    json: Annotated[bool, option("Print one JSON document.", "--json")] = False

    def connect(self) -> "Client":
        # A gateway that is named has its own loaders, and `--loader` only chooses among them.
        starts_workers = self.ephemeral or self.slurm or not gateway_url(self.url, self.data)
        where = destination(
            self.url,
            self.token,
            self.data,
            self.plugin or (),
            self.device,
            self.workers,
            self.ephemeral,
            self.model or (),
            [self.loader] if self.loader and starts_workers else (),
            self.env_server or (),
            self.slurm,
        )
        with ThreadPoolExecutor(1) as thread:  # The client is imported while the stack starts.
            importing = thread.submit(import_module, "scrimmage.client.blocking")
            if isinstance(where, LocalStack):
                where.join()
        blocking = importing.result()
        return blocking.Client(blocking.AsyncClient(where))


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


def sweep_values(texts: list[str]) -> dict[str, list[Any]]:
    """Each `KEY=V1,V2`. Commas within JSON's brackets or quotes do not part values."""
    sweep = {}
    for text in texts:
        key, _, values = text.partition("=")
        if not key or not values or key in sweep:
            message = f"--sweep takes KEY=V1,V2, once for each key, as in g=5,10, not {text!r}."
            raise ScrimmageError("bad_option", message)
        sweep[key] = json_or_text(f"[{values}]")
        if isinstance(sweep[key], str):
            sweep[key] = [json_or_text(value.strip()) for value in values.split(",")]
    return sweep
