"""Plays one stored episode again, and renders its frames."""

import asyncio
from functools import partial

import numpy as np

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.host import Host
from scrimmage.services.env.hosting import EnvOrder, call_once
from scrimmage.services.env.model_client import reading_log
from scrimmage.services.env.play import scenes
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.batch_driver import hosted_driver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.play.slot_state import FORFEIT
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.services.env.replays.frame_sampler import FrameSampler, ReplayFrame
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.jobs.logged_steps import ENVIRONMENT, LoggedStep
from scrimmage.shared.contracts.messages.calls import Infer, RenderedEpisode, RenderEpisode
from scrimmage.shared.contracts.requests.replays import Look, ReplayOrder
from scrimmage.shared.runtime.meters import Meters

AT_ONCE = 4
_SLOT = np.zeros(1, np.int64)


class Replayer:
    def __init__(self, catalog: Catalog, policy_client: PolicyClient, meters: Meters) -> None:
        self._catalog = catalog
        self._policy_client = policy_client
        self._meters = meters
        self._limit = asyncio.Semaphore(AT_ONCE)

    async def replay(self, call: RenderEpisode) -> RenderedEpisode:
        plan = call.order.plan
        async with self._limit:
            return await call_once(
                self._catalog,
                EnvOrder(plan.env, 1, plan.policies, render=True),
                _play_again,
                call.order,
                call.logged,
                handlers={Infer: lambda asked: self._policy_client.ask(asked.request)},
                meters=self._meters,
            )


async def _play_again(host: Host, order: ReplayOrder, logged: list[LoggedStep]) -> RenderedEpisode:
    """It runs beside the environment."""
    sampler = FrameSampler(order.start, order.stop, order.length, order.frames)
    driver = hosted_driver(host, order.plan, ask=reading_log(order.replies))
    batch = driver.batch
    batch.episode[0] = order.episode
    if batch.spec.logged:
        await driver.call(batch.env.follow, [e.data for e in logged if e.seat == ENVIRONMENT])
    actions = {(entry.step, entry.seat): entry.data for entry in logged}
    seed = np.array([order.seed], np.uint32)
    key = np.array([order.key], np.uint64)
    await driver.call(batch.start, _SLOT, seed, key, np.array([order.lineup], np.int32))
    decisions = None
    while True:
        if sampler.covers(int(batch.slot_state.length[0])):
            await host.run_slow(partial(_capture, sampler, batch, decisions, order.look))
        if not batch.slot_state.live[0]:
            return RenderedEpisode(sampler.every, sampler.frames, batch.outcomes(_SLOT))
        decisions = batch.observe(_SLOT)
        _set_logged_actions(decisions, int(batch.slot_state.length[0]), actions)
        await driver.step(decisions)
        await asyncio.sleep(0)


def _set_logged_actions(
    decisions: ActionBatch, step: int, logged: dict[tuple[int, int], bytes]
) -> None:
    """Fill in the rows of the agents that are not deterministic, which are not asked again."""
    for policy, rows in decisions.groups():
        if not policy.deterministic:
            for row in range(rows.start, rows.stop):
                if (data := logged.get((step, int(decisions.seat[row])))) is None:
                    message = (
                        f"The episode went another way this time: step {step} is not in the log."
                    )
                    raise ScrimmageError("not_replayable", message, 409)
                decisions.actions[row].view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)


def _capture(
    sampler: FrameSampler, batch: EpisodeBatch, decisions: ActionBatch | None, look: Look
) -> None:
    step = int(batch.slot_state.length[0])
    with batch.explaining_errors():
        if decisions and not _forfeited(batch):
            sampler.add_events(step, wire.jsonable(batch.env.events(0)))
        if sampler.wants(step, ended=not batch.slot_state.live[0]):
            sampler.add(
                {"step": step, **_last_step(batch, decisions), **scenes.picture(batch.env, 0, look)}
            )


def _forfeited(batch: EpisodeBatch) -> bool:
    """Whether the last step was a forfeit, in which nothing was played."""
    return bool(batch.frame.reason[0] == FORFEIT)


def _last_step(batch: EpisodeBatch, decisions: ActionBatch | None) -> ReplayFrame:
    """What was done in the step that led here, and what it earned each side."""
    spec = batch.spec
    sizes = np.bincount(spec.seat_sides)
    rewards = (
        np.bincount(spec.seat_sides, batch.frame.reward[0]) if decisions else np.zeros(len(sizes))
    )
    played = decisions and not _forfeited(batch)
    rows = dict(zip(decisions.seat.tolist(), decisions.actions, strict=True)) if decisions else {}
    return {
        "actions": [scenes.action_json(spec, seat, rows[seat]) for seat in sorted(rows) if played],
        "rewards": (rewards / sizes).tolist(),
        "returns": (batch.slot_state.returns[0] / sizes).tolist(),
    }
