"""One seat's agent in one episode, and what an agent may return or raise besides an action."""

import copy
import inspect
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from scrimmage.services.env.environments.contract import SlotError
from scrimmage.shared.contracts.arguments import arguments_of


@dataclass(frozen=True)
class Chunk:
    """Several actions, such as the rows of an array. They are played before the agent acts again.

    Those that are left when the episode ends are dropped.
    """

    actions: Iterable[Any]


class ServerFault(Exception):
    """An agent raises this if its server failed in a way that may pass, as by closing the socket.

    The agent is closed, and its episode starts again from the reset with a new one. Give the
    server's address in the message, which the job's error shows if the fault does not pass.
    """


class Agent:
    """A bot's function, or an instance of its class, with the actions that it has given ahead."""

    def __init__(self, bot: str, factory: Callable[..., Any], slot: int, task: str | None) -> None:
        if problem := _misfit(bot, factory):
            raise SlotError(slot, problem)
        arguments = _arguments(bot, factory, task)
        self.queued: deque[Any] = deque()
        self.close: Callable[[], Any] | None = None
        if inspect.isclass(factory):
            instance: Any = factory(**arguments)
            self.act: Callable[..., Any] = instance.act
            if callable(getattr(instance, "close", None)):
                self.close = instance.close
        else:
            self.act = partial(factory, **arguments)


def detached(answer: Any) -> Any:
    """A copy of what `act` returned, since a bot may write each answer into the same array."""
    if isinstance(answer, Chunk):
        return Chunk(copy.deepcopy(list(answer.actions)))
    return answer.copy() if isinstance(answer, np.ndarray | list | dict) else answer


def _arguments(bot: str, factory: Any, task: str | None) -> dict[str, Any]:
    """Those in its name, and the episode's task if it has a parameter for that."""
    parameter = _task_parameter(factory)
    is_given = parameter and (task is not None or parameter.default is parameter.empty)
    return ({"task": task} if is_given else {}) | arguments_of(bot)


@lru_cache(maxsize=16)
def _task_parameter(factory: Any) -> inspect.Parameter | None:
    try:
        return inspect.signature(factory).parameters.get("task")
    except ValueError:
        return None


@lru_cache(maxsize=16)
def _misfit(bot: str, factory: Any) -> str | None:
    """Why the agent does not take the arguments in its name."""
    try:
        signature = inspect.signature(factory)
    except ValueError:  # Compiled code may have none.
        return None
    positional = () if inspect.isclass(factory) else [None] * 3
    try:
        signature.bind(*positional, **_arguments(bot, factory, None))
    except TypeError as error:
        return f"its arguments are {signature}, so it cannot be called: {error}"
    return None
