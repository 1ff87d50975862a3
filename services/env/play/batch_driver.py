"""Opens a batch of episodes for a plan, and steps it from the event loop."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Environment, Indices
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.play.model_turns import AskModels, apply_replies, model_turns
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.jobs.plans import RANDOM, Plan
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest
from scrimmage.shared.contracts.messages.model_calls import AskModel
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.scheduler import take_turn

if TYPE_CHECKING:  # A child has no catalog, and need not import the built-in games.
    from scrimmage.services.env.environments.catalog import Catalog

Result = TypeVar("Result")
Infer = Callable[[InferenceRequest], Awaitable[InferenceReply]]

_AGENT = Side(
    name="agent", seats=(0,), observation_space=Space.box(0, 1, [1]), action_space=Space.discrete(2)
)
_TYPICAL_SPEC = EnvSpec(id="typical", version="", sides=(_AGENT,))


class BatchDriver:
    """Several tasks may step one batch at once, each with slots of its own."""

    def __init__(self, batch: EpisodeBatch, infer: Infer, ask: AskModels, meters: Meters) -> None:
        self.batch, self._infer, self._ask, self._meters = batch, infer, ask, meters
        self._one_at_a_time = asyncio.Lock()
        self.call_seconds = 0.0
        """How long the last `call` took: after a step, that of the bots and the environment."""

    async def call(self, work: Callable[..., Result], *args: Any) -> Result:
        """Run what touches the environment, in a thread if it could block the event loop."""
        timed = partial(self._timed, work, args)
        if not self.batch.slow:
            return await take_turn(timed, threaded=False)
        async with self._one_at_a_time:
            return await take_turn(timed, threaded=True)

    async def infer(self, decisions: ActionBatch) -> None:
        """Have the policy service decide the networks' rows."""
        for block, request in self.batch.requests(decisions):
            self.batch.apply(decisions, block, await self._infer(request))

    async def ask_models(self, decisions: ActionBatch, *, logged_only: bool = False) -> None:
        """Have the language models decide their rows, all at once."""
        turns = await self.call(lambda: dict(model_turns(self.batch, decisions)))
        calls = (AskModel(turn, logged_only=logged_only) for turn in turns.values())
        asking = [asyncio.ensure_future(self._ask(call)) for call in calls]
        try:
            for row, replies in zip(turns, await asyncio.gather(*asking), strict=True):
                apply_replies(self.batch, decisions, row, replies)
        finally:
            for task in asking:
                task.cancel()

    async def step(self, decisions: ActionBatch) -> Indices:
        """Decide all but the caller's rows, and step. Returns the slots that ended."""
        await self.infer(decisions)
        if self.batch.has_models:
            await self.ask_models(decisions)
        ended = await self.call(self._act_and_step, decisions)
        self._meters.count("env.steps", len(decisions.slots))
        return ended

    def _act_and_step(self, decisions: ActionBatch) -> Indices:
        self.batch.act(decisions)
        return self.batch.step(decisions)

    def _timed(self, work: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        began = time.perf_counter()
        result = work(*args)
        self.call_seconds = time.perf_counter() - began
        self._meters.count("env.step_seconds", self.call_seconds)
        return result


class _DummyEnvironment(Environment):
    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        self.frame.acting[slots] = self.frame.mask[slots] = True

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        pass


def check_playable(catalog: "Catalog", plan: Plan) -> None:
    """Refuse a plan that this worker would not play as it was admitted."""
    if objection := plan.objection_to(catalog.describe(plan.env)):
        raise objection


@lru_cache(maxsize=64)
def compile_kernels(spec: EnvSpec = _TYPICAL_SPEC) -> None:
    """Load or compile the play loop's kernels for these spaces, without running foreign code."""
    _warm_up(EpisodeBatch(_DummyEnvironment(spec, 1), [RANDOM]))


def episode_batch(env: Environment, plan: Plan) -> EpisodeBatch:
    return EpisodeBatch(env, plan.policies, plan.settings, metrics=plan.metrics, bounds=plan.bounds)


@asynccontextmanager
async def open_environment(
    catalog: "Catalog", plan: Plan, slots: int, *, render: bool = False, shared: bool = False
) -> AsyncIterator[Environment]:
    """It is built in a thread, since that may compile kernels or wait for a child."""

    def build() -> Environment:
        env = catalog.make(plan.env, slots, policies=plan.policies, render=render, shared=shared)
        if not env.isolated:
            _warm_up(EpisodeBatch(env, [RANDOM]))
        return env

    building = asyncio.get_running_loop().run_in_executor(None, build)
    try:
        yield await asyncio.shield(building)
    finally:
        building.add_done_callback(_close)


@asynccontextmanager
async def open_episode_batch(
    catalog: "Catalog", plan: Plan, slots: int, *, render: bool = False, shared: bool = False
) -> AsyncIterator[EpisodeBatch]:
    """A batch of at most `slots`, which this process steps."""
    async with open_environment(catalog, plan, slots, render=render, shared=shared) as env:
        if env.isolated:
            await asyncio.to_thread(compile_kernels, env.spec)
        yield episode_batch(env, plan)


def _warm_up(batch: EpisodeBatch) -> None:
    slot, lineup = np.zeros(1, np.int64), np.zeros((1, len(batch.spec.sides)), np.int32)
    batch.start(slot, np.zeros(1, np.uint32), np.zeros(1, np.uint64), lineup)
    batch.advance(slot)
    batch.outcomes(slot)


def _close(building: asyncio.Future[Environment]) -> None:
    if not building.cancelled() and not building.exception():
        building.get_loop().run_in_executor(None, building.result().close)
