"""The child's side: it holds foreign environments and their play loops, and answers the worker."""

import asyncio
import faulthandler
import gc
import itertools
import os
import pickle
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from scrimmage.services.env.environments import foreign
from scrimmage.services.env.environments.adapters.batch import MOVES, SLOT, AdapterBatch
from scrimmage.services.env.environments.contract import SlotError
from scrimmage.services.env.environments.host import Host
from scrimmage.services.env.environments.isolation import protocol
from scrimmage.services.env.environments.isolation.main_thread import MainThread
from scrimmage.services.env.environments.isolation.opened_files import FileWatcher
from scrimmage.services.env.environments.isolation.protocol import HANDLE, ChildRequest, Reply
from scrimmage.services.env.environments.isolation.watched import TracedEnv, explain, watched
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.calls import Call
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.tasks import Tasks

Result = TypeVar("Result")

HEARTBEAT_SECONDS = 1.0


class EnvRecipe(NamedTuple):
    """The arguments of `foreign.make`."""

    choice_json: str
    slots: int
    render: bool


class OpenLoop(NamedTuple):
    recipe: EnvRecipe
    env: TracedEnv
    loop: Any


def serve(socket_descriptor: int, progress_descriptor: int) -> None:
    """Answer requests until the worker closes the socket."""
    faulthandler.enable(all_threads=False)
    # At the default threshold one batch's results set off collections that scan every slot.
    gc.set_threshold(20_000)
    gc.freeze()
    gc.enable()
    for descriptor in (socket_descriptor, progress_descriptor):
        os.set_inheritable(descriptor, False)
    progress = protocol.Progress(progress_descriptor)
    AdapterBatch.progress = progress.cells
    main_thread = MainThread()
    server = ChildServer(socket.socket(fileno=socket_descriptor), progress, main_thread)
    main_thread.run(server.serve())


class ChildServer:
    """A worker's request names one of the methods from `set_up` to `close`."""

    def __init__(
        self, connection: socket.socket, progress: protocol.Progress, main_thread: MainThread
    ) -> None:
        self._connection = connection
        self._progress = progress
        self._main_thread = main_thread
        self._inbox = protocol.Inbox(connection)
        self._files = FileWatcher()
        self._meters = Meters()
        self._loops: dict[int, OpenLoop] = {}
        self._kept: OpenLoop | None = None
        """The last run's environment, which the next run may take over."""
        self._tasks = Tasks()
        self._unfinished: dict[int, set[asyncio.Future[Any]]] = {}
        """By handle, the calls to a play loop and from it that are in progress."""
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Reply]] = {}
        self._disconnected = asyncio.Event()

    async def serve(self) -> None:
        asyncio.get_running_loop().add_reader(self._connection, self._receive)
        self._heartbeat()
        await self._disconnected.wait()
        await self._tasks.cancel()
        for handle in list(self._loops):
            with suppress(SlotError, ScrimmageError):
                await self.close(handle, keep=False)

    async def set_up(self, handle: int, function: Callable[..., Result], *args: Any) -> Result:
        """Call a function that runs foreign code outside any episode."""

        def work() -> Result:
            self._progress.cells[HANDLE] = handle
            return watched(0, function, *args)

        return await self._main_thread.call(work)

    async def open(self, handle: int, recipe: EnvRecipe, build: Callable[[Host], Any]) -> None:
        """Make an environment, and `build` a play loop beside it."""
        kept = self._kept
        self._kept = None
        if kept and kept.recipe == recipe:
            env = kept.env
        else:
            if kept:
                await self.set_up(handle, kept.env.inner.close)
            env = TracedEnv(await self.set_up(handle, foreign.make, *recipe), self._progress)
        env.handle = handle
        thread = self._main_thread
        host = Host(env, partial(self._ask, handle), self._meters, thread.call, thread.wait)
        self._loops[handle] = OpenLoop(recipe, env, build(host))
        self._unfinished[handle] = set()

    async def call(self, handle: int, method: Callable[..., Awaitable[Any]], *args: Any) -> Any:
        """Call a method of a play loop."""
        task = asyncio.current_task()
        assert task
        self._cancel_with(handle, task)
        return await method(self._loops[handle].loop, *args)

    async def cancel(self, handle: int) -> None:
        """End a play loop's calls."""
        calls = self._unfinished.pop(handle)
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)

    async def close(self, handle: int, keep: bool) -> None:
        closed = self._loops.pop(handle)
        if keep:
            await self._main_thread.call(closed.env.abandon)
            self._kept = closed._replace(loop=None)
        else:
            await self._main_thread.call(closed.env.close)

    def _cancel_with(self, handle: int, call: asyncio.Future[Any]) -> None:
        calls = self._unfinished.get(handle)
        if calls is None:
            raise asyncio.CancelledError
        calls.add(call)
        call.add_done_callback(calls.discard)

    def _heartbeat(self) -> None:
        """Show the worker that the event loop turns, even while it only waits."""
        self._progress.cells[MOVES] += 1
        asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self._heartbeat)

    def _receive(self) -> None:
        if not self._inbox.receive():
            asyncio.get_running_loop().remove_reader(self._connection)
            self._disconnected.set()
        for record in self._inbox:
            if isinstance(record, ChildRequest):
                self._tasks.start(self._answer(record))
            elif isinstance(record, Reply):
                waiting = self._asked.get(record.number)
                if waiting and not waiting.done():
                    waiting.set_result(record)

    async def _answer(self, request: ChildRequest) -> None:
        reply = Reply(request.number)
        try:
            method, args = pickle.loads(request.body)
            reply.body = wire.pack(await method(self, request.handle, *args))
        except ScrimmageError as error:
            reply.error = list(error.args)
        except SlotError as error:
            reply.fault = self._progress.fault(error.cause, request.handle, error.slot)
        except Exception as error:
            cause = f"it raised {explain(error)}"
            reply.fault = self._progress.fault(cause, request.handle, self._progress.cells[SLOT])
        finally:
            reply.counts = dict(self._meters.totals)
            self._meters.totals.clear()
            self._send(reply)

    async def _ask(self, handle: int, call: Call[Result]) -> Result:
        number = next(self._numbers)
        waiting = asyncio.get_running_loop().create_future()
        self._cancel_with(handle, waiting)
        self._asked[number] = waiting
        try:
            self._send(ChildRequest(number, handle, wire.pack(call), type(call).__name__))
            reply = await waiting
        finally:
            del self._asked[number]
        if reply.error:
            raise protocol.read_error(reply.error)
        return wire.read(call.reply_type, wire.unpack(reply.body))

    def _send(self, record: protocol.Record) -> None:
        stamps = self._files.take_new()
        with suppress(ConnectionError):
            if stamps:
                self._connection.sendall(protocol.encode(protocol.FileReport(stamps)))
            self._connection.sendall(protocol.encode(record))
