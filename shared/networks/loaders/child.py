"""The process that holds one loader's models. It answers its worker's calls, one at a time."""

import faulthandler
import gc
import os
import shutil
import sys
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from typing import Any

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.networks.loaders.checkpoint import RawCheckpoint
from scrimmage.shared.networks.loaders.installed import InstalledLoader, from_json
from scrimmage.shared.networks.loaders.model import LoadedModel, ModelCall, import_loader


class LoaderServer:
    """A worker's call names one of these methods. The worker gives each model a number."""

    def __init__(self, loader: InstalledLoader, device: str, scratch: str) -> None:
        self._name = loader.name
        self._function = cache(lambda: import_loader(loader))
        self._device = device
        self._scratch = scratch
        self._models: dict[int, LoadedModel] = {}

    def load(self, number: int, data: bytes, suffix: str) -> tuple[int, int]:
        checkpoint = RawCheckpoint(data, suffix)
        model = LoadedModel(self._function(), self._name, checkpoint, self._device, self._scratch)
        self._models[number] = model
        return model.memory, model.nbytes

    def forward(self, number: int, call: dict[str, Any]) -> list[Any]:
        return list(self._models[number].forward(ModelCall(**call)))

    def drop(self, number: int) -> None:
        del self._models[number]
        gc.collect()  # A model often refers to itself, and its memory must be free at once.


def serve(connection: Connection, server: LoaderServer) -> None:
    """Answer until the worker closes the connection, which happens however the worker ends."""
    faulthandler.enable()
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments, seconds = wire.unpack(connection.recv_bytes())
            # This watchdog needs no GIL. It prints where the code hangs, and ends the process.
            faulthandler.dump_traceback_later(seconds, exit=True)
            try:
                reply = {"result": getattr(server, method)(*arguments)}
            except ScrimmageError as error:
                reply = {"error": list(error.args)}
            faulthandler.cancel_dump_traceback_later()
            connection.send_bytes(wire.pack(reply))


def main(descriptor: str, loaders_json: str, device: str, scratch: str) -> None:
    serve(Connection(int(descriptor)), LoaderServer(from_json(loaders_json)[0], device, scratch))
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # Threads that the user's code started must not keep the process alive.


if __name__ == "__main__":
    main(*sys.argv[1:])
