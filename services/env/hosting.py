"""Puts a play loop beside its environment: in the worker for trusted code, and else in a child.

A play loop is any object that is built from a `Host`. Its async methods are called in the same way
wherever it is, so their arguments must be picklable, and their results records that `wire` reads.
"""

import asyncio
import contextvars
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from scrimmage.services.env.environments import games
from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import EnvironmentLost
from scrimmage.services.env.environments.host import Host
from scrimmage.services.env.environments.isolation import protocol
from scrimmage.services.env.environments.isolation.child import GRACE_SECONDS
from scrimmage.services.env.environments.isolation.protocol import ChildRequest, Reply
from scrimmage.services.env.environments.isolation.server import ChildServer, EnvRecipe
from scrimmage.services.env.play.batch_driver import warm_up
from scrimmage.services.env.play.episode_batch import episode_failure
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.rpc import explained
from scrimmage.shared.runtime.settings import settings
from scrimmage.shared.runtime.tasks import Tasks

Loop = TypeVar("Loop")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
Handlers = Mapping[type, Callable[[Any], Awaitable[Any]]]
"""For each type of `Call` that a play loop may make, how the worker answers it."""

SHARED_BATCHES = 4
"""How many full batches' worth of live sessions one child holds."""
_handles = itertools.count(protocol.NO_HANDLE + 1)


class EnvOrder(NamedTuple):
    """The environment that a play loop needs."""

    choice: EnvChoice
    slots: int
    policies: Collection[Policy] = ()
    render: bool = False
    shared: bool = False
    """Whether it may share a child, as live sessions do. Calls may then raise EnvironmentLost."""

    @property
    def is_trusted(self) -> bool:
        """Whether it runs no foreign code, and so needs no child."""
        return self.choice.id in games.IDS and not any(x.traits.foreign for x in self.policies)


class InWorker(Generic[Loop]):
    """A play loop in the worker's own process."""

    def __init__(self, loop: Loop, host: Host) -> None:
        self.loop = loop
        self.close = host.env.close

    def call(
        self,
        method: Callable[Concatenate[Loop, Arguments], Awaitable[Result]],
        *args: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Awaitable[Result]:
        return method(self.loop, *args, **keywords)


class InChild(Generic[Loop]):
    """A play loop in a child. Its constructor and `close` block, so a thread calls them."""

    def __init__(
        self,
        catalog: Catalog,
        order: EnvOrder,
        build: Callable[[Host], Loop],
        answer: Callable[["InChild[Loop]", ChildRequest], object],
        meters: Meters,
    ) -> None:
        spec = catalog.describe(order.choice)
        self.keeps_copies = False
        """Whether the child keeps the environment, for the next job that asks for the same."""
        self._spec: EnvSpec = spec
        self._slots = order.slots
        self._meters = meters
        self._handle = next(_handles)
        self._seconds = settings().step_seconds
        # Only an environment that can be replayed shares a child, since another may crash it.
        self._is_shared = order.shared and spec.deterministic
        capacity = SHARED_BATCHES * (spec.max_slots or 256) if self._is_shared else 0
        self.pool = catalog.pool
        self._child = self.pool.acquire(order.slots, spec.id, capacity)
        self.process = self._child.process
        try:
            recipe = EnvRecipe(order.choice.model_dump_json(), order.slots, order.render)
            self._child.prepare(f"Making {spec.id}", self._handle, ChildServer.open, recipe, build)
        except BaseException:
            self.pool.release(self._child, order.slots)
            raise
        self.process.listeners[self._handle] = lambda request: answer(self, request)

    async def call(
        self,
        method: Callable[Concatenate[Loop, Arguments], Awaitable[Result]],
        *args: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        assert not keywords, "a request carries only positional arguments"
        reply = await asyncio.wrap_future(self._request(ChildServer.call, method, *args))
        return wire.read(protocol.result_type(method), wire.unpack(self._body_of(reply)))

    def close(self) -> None:
        del self.process.listeners[self._handle]
        # A child of its own that is slow to answer is stopped. A shared one gets its deadline.
        reply_seconds = None if self._is_shared else GRACE_SECONDS
        try:
            self._body_of(self._request(ChildServer.cancel).result(reply_seconds))
            if self._is_shared or not self._child.failed:
                self._body_of(self._request(ChildServer.close, self.keeps_copies).result())
        except (TimeoutError, EnvironmentLost, ScrimmageError):
            self._child.failed = True
        self.pool.release(self._child, self._slots)

    def _request(self, method: Callable[..., Any], *args: Any) -> Future[Reply]:
        return self.process.request(self._seconds, self._handle, method, *args)

    def _body_of(self, reply: Reply) -> bytes:
        """Raises the reply's failure, if it holds one."""
        for name, amount in reply.counts.items():
            self._meters.count(name, amount)
        if reply.error:
            error = protocol.read_error(reply.error)
            self._child.failed |= error.code == "env_failed"
            raise error
        if reply.fault:
            self._child.failed = True
            cause, culprit, seed, step = reply.fault
            if self._is_shared and culprit != self._handle:
                raise EnvironmentLost(cause)
            raise episode_failure(self._spec, seed, step, cause)
        return reply.body


Hosted = InWorker[Loop] | InChild[Loop]


@asynccontextmanager
async def hosted(
    catalog: Catalog,
    order: EnvOrder,
    build: Callable[[Host], Loop],
    handlers: Handlers,
    meters: Meters,
) -> AsyncIterator[Hosted[Loop]]:
    """Make the environment, and `build` a play loop beside it. Both are closed afterwards."""
    event_loop = asyncio.get_running_loop()
    context = contextvars.copy_context()
    answers = Tasks()
    is_open = True

    def start_answer(child: InChild[Loop], request: ChildRequest) -> None:
        if is_open:
            answers.start(_answer(child, request, handlers))

    def on_request(child: InChild[Loop], request: ChildRequest) -> None:
        with suppress(RuntimeError):  # The event loop has closed, so nobody waits for the child.
            event_loop.call_soon_threadsafe(start_answer, child, request, context=context)

    def make() -> Hosted[Loop]:
        if not order.is_trusted:
            return InChild(catalog, order, build, on_request, meters)
        env = games.make(order.choice, order.slots)
        warm_up(env)
        host = Host(env, lambda call: handlers[type(call)](call), meters)
        return InWorker(build(host), host)

    def close(made: asyncio.Future[Hosted[Loop]]) -> None:
        if not made.cancelled() and not made.exception():
            event_loop.run_in_executor(None, made.result().close)

    # A thread makes it, since that may compile kernels or wait for a child.
    making = event_loop.run_in_executor(None, make)
    try:
        yield await asyncio.shield(making)
    finally:
        is_open = False
        making.add_done_callback(close)
        await answers.cancel()


async def call_once(
    catalog: Catalog,
    order: EnvOrder,
    function: Callable[..., Awaitable[Result]],
    *args: Any,
    handlers: Handlers | None = None,
    meters: Meters | None = None,
) -> Result:
    """Await `function(host, *args)` beside a new environment."""
    async with hosted(catalog, order, bare_host, handlers or {}, meters or Meters()) as host:
        return await host.call(function, *args)


def bare_host(host: Host) -> Host:
    """Builds no play loop, so that calls get the host itself."""
    return host


async def _answer(child: InChild[Any], request: ChildRequest, handlers: Handlers) -> None:
    reply = Reply(request.number)
    try:
        kind = next(kind for kind in handlers if kind.__name__ == request.call_name)
        call: Any = wire.read(kind, wire.unpack(request.body))
        reply.body = wire.pack(await handlers[kind](call))
    except Exception as error:
        failure = explained(error)
        reply.error = [failure.code, failure.message, failure.status, failure.option]
    child.process.send(reply)
