"""What a play loop is given by the process that holds its environment: the worker, or a child."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from scrimmage.services.env.environments.contract import Environment
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest
from scrimmage.shared.contracts.messages.calls import Call, Infer
from scrimmage.shared.runtime.meters import Meters

Result = TypeVar("Result")


@dataclass
class Host:
    env: Environment
    ask: Callable[[Call[Any]], Awaitable[Any]]
    """Has the worker answer a call, such as one for a network's actions or a model's reply."""
    meters: Meters
    run_foreign: Callable[[Callable[[], Any]], Awaitable[Any]] | None = None
    """In a child, all that may run foreign code goes through this: see `MainThread.call`."""
    wait: Callable[[Coroutine[Any, Any, Any]], Any] | None = None
    """How work that was given to `run_foreign` waits for a coroutine: see `MainThread.wait`."""

    def infer(self, request: InferenceRequest) -> Awaitable[InferenceReply]:
        return self.ask(Infer(request))

    def run_slow(self, work: Callable[[], Result]) -> Awaitable[Result]:
        """Run something that uses the environment, and must not block a worker's event loop."""
        return self.run_foreign(work) if self.run_foreign else asyncio.to_thread(work)
