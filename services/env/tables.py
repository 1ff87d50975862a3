"""Opening a table for a plan."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np

from scrimmage.services.env.catalog import Catalog
from scrimmage.services.env.table import RANDOM, Table
from scrimmage.shared.plans import Plan


def check_playable(catalog: Catalog, plan: Plan) -> None:
    """Refuse a plan that this worker would not play as it was admitted."""
    if objection := plan.objection_to(catalog.describe(plan.env)):
        raise objection


@asynccontextmanager
async def open_table(
    catalog: Catalog, plan: Plan, slots: int, *, render: bool = False, shared: bool = False
) -> AsyncIterator[Table]:
    """A table of at most `slots`. It is built in a thread, since that may compile kernels."""

    def build() -> Table:
        env = catalog.make(plan.env, slots, bots=plan.bots, render=render, shared=shared)
        if not env.isolated:
            _warm_up(Table(env, [RANDOM]))
        return Table(
            env, plan.policies, greedy=plan.greedy, max_steps=plan.max_steps, openings=plan.openings
        )

    building = asyncio.get_running_loop().run_in_executor(None, build)
    try:
        yield await asyncio.shield(building)
    finally:
        building.add_done_callback(_close)


def _warm_up(table: Table) -> None:
    slot, lineup = np.zeros(1, np.int64), np.zeros((1, len(table.spec.sides)), np.int32)
    table.start(slot, np.zeros(1, np.uint32), np.zeros(1, np.uint64), lineup)
    table.step(slot)


def _close(building: asyncio.Future[Table]) -> None:
    if not building.cancelled() and not building.exception():
        building.get_loop().run_in_executor(None, building.result().env.close)
