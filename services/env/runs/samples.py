"""Plays the few episodes of a spot check, as a job's own are played, and delivers them nowhere."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import numpy as np

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.runs.shard_player import PlayEvents, PlaysShards
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages import spot_checks
from scrimmage.shared.contracts.messages.batches import Outcomes
from scrimmage.shared.contracts.messages.spot_checks import PlayedSample, PlaySample
from scrimmage.shared.runtime.tasks import run_until_first

OpenPlayer = Callable[[Plan], AbstractAsyncContextManager[PlaysShards]]


class Samples:
    def __init__(self, catalog: Catalog, open_player: OpenPlayer) -> None:
        self._catalog = catalog
        self._open_player = open_player

    async def play(self, call: PlaySample) -> PlayedSample:
        played: list[Outcomes] = []
        ended = asyncio.Event()

        def keep(start: int, outcomes: Outcomes, recorded: object) -> None:
            played.append(outcomes)
            ended.set()

        async with self._open_player(call.plan) as player:
            player.add(call.shard)
            await run_until_first(player.run(PlayEvents(keep, lambda: None)), ended.wait())
        return PlayedSample(played[0], await asyncio.to_thread(self._catalog.files_changed))

    async def repeats(self, plan: Plan, episodes: Episodes) -> bool:
        """Whether this worker plays a sample of a job's `episodes` as they were stored."""
        # All workers draw the same sample, so that those of one kind come to the same answer.
        rows = spot_checks.sample_rows(episodes, np.random.default_rng(episodes.start))
        again = await self.play(spot_checks.repetition(plan, episodes, rows))
        return spot_checks.are_repeated(plan, episodes, rows, again.outcomes)
