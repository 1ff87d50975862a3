"""`scrimmage up` and `scrimmage serve`"""

import socket
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scrimmage.cli.options import Data, Device, Plugins, Workers, option
from scrimmage.launcher.ports import DEFAULT_PORT, LOOPBACK, listen


class Role(StrEnum):
    gateway = "gateway"
    env = "env"
    policy = "policy"
    grader = "grader"


Host = Annotated[str, option("The address that the gateway listens on.")]
Port = Annotated[int, option("The gateway's port; 0 picks a free one.", min=0, max=65535)]
Bus = Annotated[str | None, option("A Redis for step traffic.", envvar="SCRIMMAGE_BUS")]
STORE = option("The Redis that keeps everything.", envvar="SCRIMMAGE_REDIS")


def up(
    port: Port = DEFAULT_PORT,
    host: Host = LOOPBACK,
    data: Data = None,
    workers: Workers = None,
    redis: Annotated[str | None, STORE] = None,
    bus: Bus = None,
    device: Device = None,
    plugin: Plugins = None,
) -> None:
    """Run the whole stack, until Ctrl-C."""
    from scrimmage.launcher.folder import data_folder
    from scrimmage.launcher.local import plugin_reference
    from scrimmage.launcher.stack import StackOptions
    from scrimmage.launcher.supervisor import Supervisor

    plugins = [plugin_reference(name) for name in plugin or ()]
    options = StackOptions(host, port, workers, redis, bus, device or "cpu", plugins)
    Supervisor(options, data_folder(data), lambda text: print(text, flush=True)).run()


def serve(
    roles: Annotated[list[Role], typer.Argument(help="What this process does.")],
    redis: Annotated[str, STORE],
    bus: Bus = None,
    port: Port = DEFAULT_PORT,
    host: Host = LOOPBACK,
    device: Device = None,
    plugin: Plugins = None,
    health_file: Annotated[Path | None, option("A file to touch at each heartbeat.")] = None,
    socket_fd: Annotated[int | None, option("A listening socket to use.", hidden=True)] = None,
) -> None:
    """Run one process of one or more roles."""
    from scrimmage.launcher.serve import Hosting, serve

    listener = None
    if Role.gateway in roles:
        listener = listen(host, port) if socket_fd is None else socket.socket(fileno=socket_fd)
    names = [role.value for role in dict.fromkeys(roles)]
    serve(Hosting(names, redis, bus, listener, device or "cpu", plugin or (), health_file))
