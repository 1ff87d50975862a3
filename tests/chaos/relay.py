"""A relay in front of Redis that can lose a reply, after Redis has carried the command out."""

import socket
import threading
from contextlib import suppress
from typing import NamedTuple


class PendingLoss(NamedTuple):
    marker: bytes
    silent: bool
    triggered: threading.Event


class Relay:
    def __init__(self, address, server):
        self.url, self._server = f"unix://{address}", str(server)
        self._listener = socket.create_server(str(address), family=socket.AF_UNIX)
        self._losses, self._lock = [], threading.Lock()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        _hang_up(self._listener)

    def lose_reply(self, marker, silent, seconds=30):
        """Lose the reply to the next command that holds `marker`. Returns whether one came.

        Its connection is cut; or, if `silent`, stays open and never answers again.
        """
        loss = PendingLoss(marker, silent, threading.Event())
        self._losses.append(loss)
        loss.triggered.wait(seconds)
        with self._lock, suppress(ValueError):
            self._losses.remove(loss)
        return loss.triggered.is_set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._forward, args=[client], daemon=True).start()

    def _forward(self, client):
        server, caught = socket.socket(socket.AF_UNIX), []
        with suppress(OSError):
            server.connect(self._server)
            threading.Thread(target=_reply, args=[server, client, caught], daemon=True).start()
            while request := client.recv(2**20):
                caught += self._trigger(request)
                server.sendall(request)
        _hang_up(client, server)

    def _trigger(self, request):
        with self._lock:
            for loss in self._losses:
                if loss.marker in request:
                    self._losses.remove(loss)
                    loss.triggered.set()
                    return [loss]
        return []


def _reply(server, client, caught):
    with suppress(OSError):
        while (reply := server.recv(2**20)) and all(loss.silent for loss in caught):
            if not caught:
                client.sendall(reply)
    _hang_up(client, server)


def _hang_up(*sockets):
    for connection in sockets:
        with connection, suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
