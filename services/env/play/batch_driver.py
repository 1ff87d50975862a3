"""Opens a batch of episodes for a plan, and plays its steps: actors decide, and the batch steps."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Environment, Indices
from scrimmage.services.env.environments.host import Host
from scrimmage.services.env.play.action_batch import ActionBatch, Block, Group
from scrimmage.services.env.play.actors import ACTORS, ActorRows, Infer
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvSpec, Side
from scrimmage.shared.contracts.jobs.plans import RANDOM, Plan, Policy
from scrimmage.shared.contracts.messages.batches import InferenceReply, InferenceRequest
from scrimmage.shared.runtime.meters import Meters
from scrimmage.shared.runtime.scheduler import take_turn
from scrimmage.shared.runtime.tasks import gather_or_cancel, run_now

if TYPE_CHECKING:  # A child has no catalog, and need not import the built-in games.
    from scrimmage.services.env.environments.catalog import Catalog

Result = TypeVar("Result")
Run = Callable[[Callable[[], Any]], Awaitable[Any]]
Ask = Callable[[Any], Awaitable[Any]]
"""Answers a `Call` for a language model, or for the reply log."""

_AGENT = Side(
    name="agent", seats=(0,), observation_space=Space.box(0, 1, [1]), action_space=Space.discrete(2)
)
_TYPICAL_SPEC = EnvSpec(id="typical", version="", sides=(_AGENT,))


class BatchDriver:
    """Plays a batch's steps. Several tasks may step one batch at once, each with its own slots.

    `infer` answers for networks, and `ask` for language models. If `run` is given, it runs all the
    work that touches the environment, in place of the worker's scheduler and threads.
    """

    def __init__(
        self,
        batch: EpisodeBatch,
        infer: Infer,
        ask: Ask,
        meters: Meters,
        run: Run | None = None,
    ) -> None:
        self.batch = batch
        self.infer = infer
        self.ask = ask
        self.call_seconds = 0.0
        """How long the last `call` took. After `step`, it includes the time of the bots."""
        self._meters = meters
        self._run = run
        self._actors = {name: actor(self) for name, actor in ACTORS.items()}
        self._one_at_a_time = asyncio.Lock()

    async def call(self, work: Callable[..., Result], *args: Any, slow: bool = False) -> Result:
        """Run work that touches the environment, in a thread if it could block the event loop."""
        timed = partial(self._timed, work, args)
        if self._run:
            return await self._run(timed)
        waits = self.batch.spec.waits
        if not (waits or self.batch.any_slow):
            return await take_turn(timed, threaded=False)
        async with self._one_at_a_time:
            return await take_turn(timed, threaded=waits or slow)

    async def step(self, decisions: ActionBatch) -> Indices:
        """Decide all but the caller's rows, and step. Returns the slots that ended."""
        bot_seconds = await self.decide(decisions)
        ended = await self.play(decisions)
        self.call_seconds += bot_seconds
        return ended

    async def play(self, decisions: ActionBatch) -> Indices:
        """Step with the actions that are decided. Returns the slots that ended."""
        ended = await self.call(self.batch.step, decisions)
        self._meters.count("env.steps", len(decisions.slots))
        return ended

    def ask_bots(self, decisions: ActionBatch) -> None:
        """Let all plug-ins' bots begin their moves, so that those which wait do so together."""
        with self.batch.explaining_errors():
            for policy, rows in _foreign_groups(decisions):
                given = (decisions.slot[rows], decisions.seat[rows], decisions.rng_keys[rows])
                self.batch.env.ask(policy.id, *given)

    async def decide(self, decisions: ActionBatch) -> float:
        """Have the actors fill in their rows. Returns the seconds that the environment spent."""
        blocks = decisions.blocks
        if self.batch.any_slow and len(_foreign_groups(decisions)) > 1:
            await self.call(self.ask_bots, decisions)
        if self.batch.any_slow and sum(map(_asks_a_server, blocks)) > 1:
            # Servers take so long that one side's questions must not wait for another's.
            return sum(await gather_or_cancel(self._act(decisions, block) for block in blocks))
        seconds = 0.0
        for block in blocks:
            seconds += await self._act(decisions, block)
        return seconds

    async def decide_again(self, decisions: ActionBatch) -> None:
        """Rebuild the memory and counts of a step that a session's log holds only the actions of.

        `decisions.actions` are the logged actions, and are left as they are.
        """
        played = decisions.actions.copy()
        replaces = self.batch.settings.on_illegal == "random"
        for block in decisions.blocks:
            if any(_must_act_again(policy, replaces) for policy, _ in block.groups):
                await self._act(decisions, block, again=True)
        if replaces:
            self.batch.settle(decisions)
        decisions.actions[:] = played

    async def _act(self, decisions: ActionBatch, block: Block, *, again: bool = False) -> float:
        actor = self._actors.get(block.groups[0].policy.traits.actor)
        if actor is None:
            return 0.0
        rows = ActorRows(decisions, block, again=again)
        memory = self.batch.memory
        if memory.size:
            rows.memory = [
                memory[rows.slot[own], rows.seat[own], : policy.state_bytes]
                if policy.state_bytes
                else None
                for policy, own in rows.by_policy()
            ]
        answer = await actor.act(rows)
        decisions.actions[block.rows, : answer.actions.shape[1]] = answer.actions
        if memory.size and answer.memory:
            for (policy, own), kept in zip(rows.by_policy(), answer.memory, strict=True):
                if kept is not None:
                    self.batch.memory[rows.slot[own], rows.seat[own], : policy.state_bytes] = kept
        if answer.no_action:
            for row, reason in answer.no_action.items():
                decisions.no_action[block.rows.start + row] = reason
        return answer.env_seconds

    def _timed(self, work: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        began = time.perf_counter()
        result = work(*args)
        self.call_seconds = time.perf_counter() - began
        self._meters.count("env.step_seconds", self.call_seconds)
        return result


def _foreign_groups(decisions: ActionBatch) -> list[Group]:
    return [group for group in decisions.groups() if group.policy.traits.foreign]


def _asks_a_server(block: Block) -> bool:
    return any(policy.traits.logged for policy, _ in block.groups)


def _must_act_again(policy: Policy, replaces_illegal: bool) -> bool:
    """Whether the policy's acting changes memory or counts, which a log of actions lacks."""
    has_counts = policy.counts_overrides or (policy.unmasked and replaces_illegal)
    return bool(policy.state_bytes) or has_counts or not policy.traits.pure


async def run_here(work: Callable[[], Result]) -> Result:
    """A `Run` that calls the work at once, on the event loop's own thread."""
    return work()


class BlockingDriver:
    """Plays a batch's steps without an event loop, for checks. No language model can play."""

    def __init__(
        self,
        batch: EpisodeBatch,
        infer: Callable[[InferenceRequest], InferenceReply] | None = None,
    ) -> None:
        async def answer(request: Any) -> Any:
            assert infer, "only bots can play"
            return infer(request)

        self.batch = batch
        self._driver = BatchDriver(batch, answer, answer, Meters(), run_here)

    def decide(self, decisions: ActionBatch) -> None:
        run_now(self._driver.decide(decisions))

    def advance(self, slots: Indices) -> tuple[ActionBatch, Indices]:
        """Play one whole step. Returns its decisions, and the slots that ended."""
        decisions = self.batch.observe(slots)
        self.decide(decisions)
        return decisions, self.batch.step(decisions)


class _DummyEnvironment(Environment):
    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        self.frame.acting[slots] = True
        self.frame.mask[slots] = True

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        pass


def check_playable(catalog: "Catalog", plan: Plan) -> None:
    """Refuse a plan that this worker would not play as it was admitted."""
    if objection := plan.objection_to(catalog.describe(plan.env)):
        raise objection


@lru_cache(maxsize=64)
def compile_kernels(spec: EnvSpec = _TYPICAL_SPEC) -> None:
    """Load or compile the play loop's kernels for these spaces, without running foreign code."""
    warm_up(_DummyEnvironment(spec, 1))


def episode_batch(env: Environment, plan: Plan) -> EpisodeBatch:
    # A job of format 1 or 2 was played without the text in a Dict, and its digests lack that text.
    has_text = env.spec.sides[0].observation_space.has_text
    had_text = plan.spec.sides[0].observation_space.has_text
    return EpisodeBatch(
        env,
        plan.policies,
        plan.settings,
        metrics=plan.metrics,
        bounds=plan.bounds,
        digest_skips_text=has_text and not had_text,
    )


def hosted_driver(
    host: Host, plan: Plan, *, infer: Infer | None = None, ask: Ask | None = None
) -> BatchDriver:
    """Drives the host's environment. By default, networks and models act through the worker."""
    batch = episode_batch(host.env, plan)
    return BatchDriver(batch, infer or host.infer, ask or host.ask, host.meters, host.run_foreign)


def warm_up(env: Environment) -> None:
    """Play one step at random, which loads or compiles the kernels that the environment needs."""
    batch = EpisodeBatch(env, [RANDOM])
    slot = np.zeros(1, np.int64)
    lineup = np.zeros((1, len(batch.spec.sides)), np.int32)
    batch.start(slot, np.zeros(1, np.uint32), np.zeros(1, np.uint64), lineup)
    BlockingDriver(batch).advance(slot)
    batch.outcomes(slot)
