"""Opening a table for a plan."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.environments.contract import Environment, Indices
from scrimmage.services.env.play.episode_batch import RANDOM, EpisodeBatch
from scrimmage.shared.contracts.environments import EnvSpec, Side
from scrimmage.shared.contracts.plans import Plan
from scrimmage.shared.contracts.spaces import Space

_AGENT = Side(
    name="agent", seats=(0,), observation_space=Space.box(0, 1, [1]), action_space=Space.discrete(2)
)
_TYPICAL = EnvSpec(id="typical", version="", sides=(_AGENT,))


class _StandIn(Environment):
    def reset(self, slots: Indices, seeds: NDArray[np.uint32]) -> None:
        self.frame.acting[slots] = self.frame.mask[slots] = True

    def step(self, slots: Indices, actions: NDArray[Any]) -> None:
        pass


def check_playable(catalog: Catalog, plan: Plan) -> None:
    """Refuse a plan that this worker would not play as it was admitted."""
    if objection := plan.objection_to(catalog.describe(plan.env)):
        raise objection


@lru_cache(maxsize=64)
def compile_kernels(spec: EnvSpec = _TYPICAL) -> None:
    """Load or compile the play loop's kernels for these spaces, without running foreign code."""
    _warm_up(EpisodeBatch(_StandIn(spec, 1), [RANDOM]))


@asynccontextmanager
async def open_episode_batch(
    catalog: Catalog, plan: Plan, slots: int, *, render: bool = False, shared: bool = False
) -> AsyncIterator[EpisodeBatch]:
    """A table of at most `slots`. It is built in a thread, since that may compile kernels."""

    def build() -> EpisodeBatch:
        env = catalog.make(plan.env, slots, bots=plan.bots, render=render, shared=shared)
        if env.isolated:
            compile_kernels(env.spec)
        else:
            _warm_up(EpisodeBatch(env, [RANDOM]))
        return EpisodeBatch(
            env, plan.policies, greedy=plan.greedy, max_steps=plan.max_steps, openings=plan.openings
        )

    building = asyncio.get_running_loop().run_in_executor(None, build)
    try:
        yield await asyncio.shield(building)
    finally:
        building.add_done_callback(_close)


def _warm_up(table: EpisodeBatch) -> None:
    slot, lineup = np.zeros(1, np.int64), np.zeros((1, len(table.spec.sides)), np.int32)
    table.start(slot, np.zeros(1, np.uint32), np.zeros(1, np.uint64), lineup)
    table.step(slot)


def _close(building: asyncio.Future[EpisodeBatch]) -> None:
    if not building.cancelled() and not building.exception():
        building.get_loop().run_in_executor(None, building.result().env.close)
