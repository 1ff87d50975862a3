"""Playing one stored episode again, and filming it."""

import asyncio
from typing import Any

import numpy as np

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.play import scenes as frames
from scrimmage.services.env.play.action_batch import ActionBatch
from scrimmage.services.env.play.batch_driver import BatchDriver
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.play.opening import open_episode_batch
from scrimmage.services.env.policy_client import PolicyClient
from scrimmage.services.env.replays.frame_sampler import Frame, FrameSampler
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.replays import Look, ReplayOrder
from scrimmage.shared.runtime.meters import Meters

AT_ONCE = 4
_SLOT = np.zeros(1, np.int64)


class Replays:
    def __init__(self, catalog: Catalog, networks: PolicyClient, meters: Meters) -> None:
        self._catalog, self._networks, self._meters = catalog, networks, meters
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._filming: dict[bytes, asyncio.Future[dict[str, Any]]] = {}

    async def film(self, order: bytes) -> dict[str, Any]:
        """Answer a ReplayOrder. A slow call is sent again, and then shares the first's work."""
        if order not in self._filming:
            filming = asyncio.ensure_future(self._film(wire.load(ReplayOrder, order)))
            filming.add_done_callback(lambda _: self._filming.pop(order))
            self._filming[order] = filming
            return await filming
        return await asyncio.shield(self._filming[order])

    async def _film(self, order: ReplayOrder) -> dict[str, Any]:
        reel = FrameSampler(order.start, order.stop, order.length, order.frames)
        async with (
            self._turns,
            open_episode_batch(self._catalog, order.plan, 1, render=True) as table,
        ):
            driver = BatchDriver(table, self._networks, self._meters)
            table.episode[0] = order.episode
            seed, key = np.array([order.seed], np.uint32), np.array([order.key], np.uint64)
            await driver.call(table.start, _SLOT, seed, key, np.array([order.lineup], np.int32))
            turn = None
            while True:
                if reel.covers(int(table.slot_state.length[0])):
                    await asyncio.to_thread(_shoot, reel, table, turn, order.look)
                if not table.slot_state.live[0]:
                    outcome = wire.dump(table.outcomes(_SLOT))
                    return {"every": reel.every, "frames": reel.frames, "outcome": outcome}
                await driver.play(turn := table.ask(_SLOT))
                await asyncio.sleep(0)


def _shoot(reel: FrameSampler, table: EpisodeBatch, turn: ActionBatch | None, look: Look) -> None:
    step = int(table.slot_state.length[0])
    with table.blaming_slots():
        if turn:
            reel.note(step, wire.jsonable(table.env.events(0)))
        if reel.wants(step, ended=not table.slot_state.live[0]):
            reel.add({"step": step, **_play(table, turn), **frames.picture(table.env, 0, look)})


def _play(table: EpisodeBatch, turn: ActionBatch | None) -> Frame:
    """What was done in the step that led here, and what it earned each side."""
    spec = table.spec
    sizes = np.bincount(spec.seat_sides)
    rewards = np.bincount(spec.seat_sides, table.frame.reward[0]) if turn else np.zeros(len(sizes))
    rows = dict(zip(turn.seat.tolist(), turn.actions, strict=True)) if turn else {}
    return {
        "actions": [frames.move(spec, seat, rows[seat]) for seat in sorted(rows)],
        "rewards": (rewards / sizes).tolist(),
        "returns": (table.slot_state.returns[0] / sizes).tolist(),
    }
