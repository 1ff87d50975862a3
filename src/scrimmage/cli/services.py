"""`scrimmage up` and `scrimmage serve`"""

import os
import socket
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scrimmage.cli.options import (
    MODEL_HELP,
    Data,
    Device,
    EnvServers,
    Plugins,
    Slurm,
    Workers,
    option,
)
from scrimmage.launcher.ports import DEFAULT_PORT, LOOPBACK, listen, url_of
from scrimmage.services.env.environments.openenv import servers
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.roles import Role, StartedBy
from scrimmage.shared.networks.loaders import installed
from scrimmage.shared.runtime.locations import archive_location
from scrimmage.shared.runtime.tokens import token_from


class InferenceMode(StrEnum):
    auto = "auto"
    bus = "bus"


Host = Annotated[str, option("The address that the gateway listens on.")]
Port = Annotated[int, option("The gateway's port; 0 picks a free one.", min=0, max=65535)]
Bus = Annotated[str | None, option("A Redis for step traffic.", envvar="SCRIMMAGE_BUS")]
Archive = Annotated[
    str | None,
    option(
        "Where a grader keeps weights and finished episodes.",
        envvar="SCRIMMAGE_ARCHIVE",
        metavar="DIR|s3://BUCKET/PREFIX",
    ),
]
InferenceOption = Annotated[
    InferenceMode,
    option(
        "auto: run small networks beside the environments. bus: always at a policy worker.",
        envvar="SCRIMMAGE_INFERENCE",
    ),
]
Models = Annotated[
    list[str] | None, option(MODEL_HELP, envvar="SCRIMMAGE_MODELS", metavar="NAME=MODEL@BASE_URL")
]
Loaders = Annotated[
    list[str] | None,
    option(
        "A function that may open the checkpoints which clients send.",
        envvar="SCRIMMAGE_LOADERS",
        metavar="FILE:FUNCTION",
    ),
]
STORE = option("The Redis that keeps everything.", envvar="SCRIMMAGE_REDIS")


@dataclass
class Access:
    token: Annotated[str | None, option("What clients must show. Better: SCRIMMAGE_TOKEN.")] = None
    no_token: Annotated[
        bool,
        option("Serve everyone who can reach it.", "--no-token", envvar="SCRIMMAGE_NO_TOKEN"),
    ] = False

    def required_token(self) -> str | None:
        """A token in the environment holds despite --no-token, so that a slip opens nothing."""
        if self.token and self.no_token:
            raise ScrimmageError("bad_option", "Give --token or --no-token, and not both.")
        return token_from(self.token)


def up(
    access: Access,
    port: Annotated[
        int | None,
        option(
            f"The gateway's port: {DEFAULT_PORT}, or a free one with --slurm or 0.",
            min=0,
            max=65535,
        ),
    ] = None,
    host: Host = LOOPBACK,
    data: Data = None,
    workers: Workers = None,
    redis: Annotated[str | None, STORE] = None,
    bus: Bus = None,
    archive: Archive = None,
    device: Device = None,
    inference: InferenceOption = InferenceMode.auto,
    plugin: Plugins = None,
    loader: Loaders = None,
    model: Models = None,
    env_server: EnvServers = None,
    slurm: Slurm = False,
) -> None:
    """Run the whole stack, until Ctrl-C."""
    from scrimmage.launcher.folder import data_folder
    from scrimmage.launcher.local import plugin_reference
    from scrimmage.launcher.machines import take_over_after_requeue
    from scrimmage.launcher.models import declared_models
    from scrimmage.launcher.services import StackOptions
    from scrimmage.launcher.slurm import allocation
    from scrimmage.launcher.supervisor import Supervisor
    from scrimmage.shared.runtime.settings import settings

    settings()  # Check the settings here, so that a bad one is reported once, not by every worker.
    plugins = [plugin_reference(name) for name in plugin or ()]
    if slurm and (redis or bus or access.no_token):
        message = (
            "--slurm makes a store, buses and a token for the job, so it takes no --redis, --bus "
            "or --no-token, nor their variables."
        )
        raise ScrimmageError("bad_option", message)
    job = allocation.required() if slurm else None
    if port is None:
        port = 0 if slurm else DEFAULT_PORT  # Another user of the node may have that one.
    device = device or (allocation.default_device() if slurm else "cpu")
    options = StackOptions(host, port, workers, redis, bus, device, plugins, slurm=slurm)
    options.archive = archive and archive_location(archive)
    options.inference = inference
    options.started_by = StartedBy.UP
    options.token = access.required_token()
    options.serves_everyone = access.no_token
    options.models = model or []
    options.loaders = installed.to_json(installed.locate_all(loader or ()))
    options.env_servers = servers.declared(env_server or ())
    declared_models(options.models)
    folder = job.data_folder(data) if job else data_folder(data)
    take_over_after_requeue(folder)
    Supervisor(options, folder).run()


def serve(
    roles: Annotated[list[Role], typer.Argument(help="What this process does.")],
    access: Access,
    redis: Annotated[str | None, STORE] = None,
    data: Annotated[
        Path | None, option("Without --redis, env and policy workers join this folder's stack.")
    ] = None,
    bus: Bus = None,
    archive: Archive = None,
    port: Port = DEFAULT_PORT,
    host: Host = LOOPBACK,
    device: Device = None,
    inference: InferenceOption = InferenceMode.auto,
    plugin: Plugins = None,
    loader: Loaders = None,
    model: Models = None,
    env_server: EnvServers = None,
    health_file: Annotated[Path | None, option("A file to touch at each heartbeat.")] = None,
    socket_fd: Annotated[int | None, option("A listening socket to use.", hidden=True)] = None,
    check_archive: Annotated[bool, option("Open the archive at once.", hidden=True)] = True,
    public_url: Annotated[str | None, option("The address in the link.", hidden=True)] = None,
) -> None:
    """Run one process of one or more roles."""
    from scrimmage.launcher.access import kept_token, knows_callers, page_link
    from scrimmage.launcher.folder import data_folder, redis_urls
    from scrimmage.launcher.serve import ServeOptions, serve
    from scrimmage.shared.runtime.settings import settings

    settings()  # Check the settings now, so that a bad one does not stop the work later.
    if not redis:
        if not {*roles} <= {Role.env, Role.policy}:
            raise ScrimmageError("bad_option", "A gateway or a grader needs --redis.")
        redis, own_bus = redis_urls(data_folder(data))
        bus = bus or own_bus
    elif data:
        message = "Give --data or --redis, and not both. SCRIMMAGE_REDIS counts as --redis."
        raise ScrimmageError("bad_option", message)
    if Role.env in roles or Role.policy in roles:
        os.environ[installed.OWN_VARIABLE] = installed.to_json(installed.locate_all(loader or ()))
    if Role.env in roles:  # The worker's children read the variable too.
        os.environ.update(servers.as_variable(servers.declared(env_server or ())))
    listener = None
    token = access.required_token()
    if Role.gateway in roles:
        listener = listen(host, port) if socket_fd is None else socket.socket(fileno=socket_fd)
        if not (token or access.no_token or knows_callers(listener)):
            token = kept_token(data_folder(None))
            link = page_link(public_url or url_of(listener), token)
            print(f"Scrimmage is up at {link}", flush=True)
    names = [role.value for role in dict.fromkeys(roles)]
    options = ServeOptions(
        names,
        redis,
        bus,
        listener,
        device or "cpu",
        plugin or (),
        health_file,
        token,
        access.no_token,
    )
    options.archive = archive and archive_location(archive)
    options.checks_archive = check_archive
    options.inference = inference
    options.models = model or ()
    serve(options)
