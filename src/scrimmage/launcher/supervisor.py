"""The process that owns a data folder's stack.

A command that uses the stack holds a connection to the control socket. It sends one JSON line of
what it needs, and gets one with the gateway's URL and token. A stack that a command started stops
when the last connection closes, which the kernel does even for a command that was killed.
"""

import json
import select
import signal
import socket
import sys
from contextlib import nullcontext, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from scrimmage.launcher.archiving import MOST_SECONDS
from scrimmage.launcher.folder import CONTROL, SOCKETS_LINK, locked, publish, sockets_folder
from scrimmage.launcher.forking import STOP_SIGNALS
from scrimmage.launcher.local import plugin_digests, plugin_reference
from scrimmage.launcher.machines import claimed
from scrimmage.launcher.processes import STOP_SECONDS, Subprocess
from scrimmage.launcher.services import StackOptions
from scrimmage.launcher.slurm.stack import SlurmStack
from scrimmage.launcher.stack import Stack
from scrimmage.services.env.environments.openenv import servers
from scrimmage.services.env.environments.plugins.surroundings import Surroundings
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.loaders import installed
from scrimmage.shared.runtime import sources
from scrimmage.shared.runtime.tokens import token_from


class Supervisor:
    def __init__(self, options: StackOptions, data: Path | None) -> None:
        """With no data folder, everything lies among the sockets, which are removed at the end."""
        self._options = options
        self._folder = data
        self._users: dict[socket.socket, list[Subprocess]] = {}
        self._loaders: dict[socket.socket, list[installed.InstalledLoader]] = {}
        """Those that each user brought to the running stack."""
        self._digests = {*plugin_digests(options.plugins), *servers.digests(options.env_servers)}
        self._stopping = False

    def run(self, first_user: socket.socket | None = None) -> None:
        """Run the stack until a signal; or, given a first user, until the last one has left."""
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:
                signal.signal(number, self._stop)
        # A stack that is stopping holds the lock until its store has saved.
        lock_seconds = 3 * STOP_SECONDS + MOST_SECONDS if first_user else 2
        with (
            locked(self._folder / "stack.lock", lock_seconds) if self._folder else nullcontext(),
            claimed(self._folder) if self._folder else nullcontext(),
            sockets_folder() as sockets,
            socket.socket(socket.AF_UNIX) as control,
        ):
            self._data = self._folder or sockets
            kind = SlurmStack if self._options.slurm else Stack
            stack = kind(self._options, self._data, sockets)
            link = self._data / SOCKETS_LINK
            try:
                control.bind(f"{sockets}/{CONTROL}")
                control.listen(128)
                publish(self._data, sockets)
                self._serve(stack, control, first_user)
            finally:
                with suppress(OSError):
                    link.unlink()
                control.close()
                stack.stop()

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _serve(
        self, stack: Stack, control: socket.socket, first_user: socket.socket | None
    ) -> None:
        watched = [first_user] if first_user else []
        stack.start(lambda: self._stopping or bool(select.select(watched, [], [], 0)[0]))
        if first_user:
            self._users[first_user] = []
            access = {"url": stack.url, "token": self._options.token}
            _send(first_user, access | {"notices": stack.notices, "workspace": stack.workspace})
        elif not self._stopping:
            _announce(stack.welcome())
        for notice in stack.notices:
            _announce(notice)
        while not self._stopping:
            for ready in select.select([control, *self._users], [], [], 0.1)[0]:
                if ready is control:
                    self._add_user(stack, control.accept()[0])
                    continue
                if first_user and len(self._users) == 1:
                    return  # The connection stays open, so its command waits until all has stopped.
                stack.remove(self._users.pop(ready))
                if self._loaders.pop(ready, None):
                    stack.offer_loaders(chain(*self._loaders.values()))
                ready.close()
            for event in stack.revive():
                _announce(event)

    def _add_user(self, stack: Stack, user: socket.socket) -> None:
        self._users[user] = []
        try:
            user.settimeout(2)
            with user.makefile() as lines:
                needs = json.loads(lines.readline())
            self._check_suits(needs)
            self._loaders[user] = installed.from_json(needs.get("loaders", "[]"))
            if self._loaders[user]:
                stack.offer_loaders(chain(*self._loaders.values()))
            own = Surroundings(**needs["surroundings"])
            workspace = stack.workspace
            if self._needs_own_workers(stack, needs["plugins"], needs["digests"], own):
                self._users[user] = stack.add_env_workers(needs["plugins"], own)
                workspace = own.workspace(needs["plugins"])
            if models := needs.get("models"):
                self._users[user] += stack.add_model_worker(models, needs["variables"])
            _send(user, {"url": stack.url, "token": self._options.token, "workspace": workspace})
        except ScrimmageError as error:
            _send(user, {"error": error.args})
        except (OSError, ValueError):
            pass  # The user has gone. The next select finds its connection closed, and removes it.

    def _check_suits(self, needs: dict[str, Any]) -> None:
        """Refuse a command that needs what a running stack cannot add."""

        def refusal(code: str, cause: str) -> ScrimmageError:
            cure = "Stop it first, or give another --data."
            return ScrimmageError(code, f"The stack of {self._data} {cause}. {cure}")

        if needs["device"] not in (None, self._options.device):
            raise refusal("other_device", f"runs on {self._options.device}")
        if needs.get("slurm") and not self._options.slurm:
            raise refusal("other_stack", "was started without --slurm")
        if self._options.slurm:
            own = {loader.key for loader in installed.from_json(self._options.loaders)}
            for loader in installed.from_json(needs["loaders"]):
                if loader.key not in own:
                    raise refusal("other_stack", f"has started its nodes without {loader.name}")

    def _needs_own_workers(
        self, stack: Stack, plugins: list[str], digests: list[str], own: Surroundings
    ) -> bool:
        """Whether the stack's first workers could play a command's code otherwise than it would."""
        paths = set(map(plugin_reference, self._options.plugins))
        if not (paths.issuperset(plugins) and self._digests.issuperset(digests)):
            return True
        if own.digest() == stack.surroundings.digest():
            return False
        other_libraries = not own.runs_libraries_like(stack.surroundings)
        return bool(plugins) or other_libraries or self._has_installed_plugins

    @cached_property
    def _has_installed_plugins(self) -> bool:
        return bool(sources.resolve([]))


def _announce(text: str) -> None:
    with suppress(OSError):  # The output may be a file on a full disk.
        print(text, flush=True)


def _send(user: socket.socket, message: dict[str, Any]) -> None:
    with suppress(OSError):
        user.sendall(json.dumps(message).encode() + b"\n")


def _main(data: str, options: str, descriptor: str) -> None:
    first_user = socket.socket(fileno=int(descriptor))
    try:
        chosen = StackOptions(**json.loads(options), token=token_from(None))
        chosen.env_servers = servers.declared()
        Supervisor(chosen, Path(data) if data else None).run(first_user)
    except ScrimmageError as error:
        _send(first_user, {"error": error.args})


if __name__ == "__main__":
    _main(*sys.argv[1:])
