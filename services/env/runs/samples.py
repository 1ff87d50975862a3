"""Plays the few episodes of a spot check, as a job's own are played, and delivers them nowhere."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import numpy as np

from scrimmage.services.env.environments.catalog import Catalog
from scrimmage.services.env.policy_client import InferenceRoute, PolicyClient
from scrimmage.services.env.runs.shard_player import PlayEvents, PlaysShards
from scrimmage.shared.contracts.jobs.episodes import Episodes
from scrimmage.shared.contracts.jobs.machines import Machine
from scrimmage.shared.contracts.jobs.plans import Plan
from scrimmage.shared.contracts.messages import spot_checks
from scrimmage.shared.contracts.messages.batches import Outcomes
from scrimmage.shared.contracts.messages.spot_checks import PlayedSample, PlaySample
from scrimmage.shared.runtime.tasks import run_until_first

OpenPlayer = Callable[[Plan, InferenceRoute, Machine], AbstractAsyncContextManager[PlaysShards]]


class Samples:
    def __init__(self, catalog: Catalog, policies: PolicyClient, open_player: OpenPlayer) -> None:
        self._catalog = catalog
        self._policies = policies
        self._open_player = open_player

    async def play(self, call: PlaySample, machine: Machine | None = None) -> PlayedSample:
        """Play as `machine`, or else as the kind of machine that this worker prefers."""
        route = await self._policies.route(call.plan)
        machine = machine or (await self._policies.machines(route))[0]
        played: list[Outcomes] = []
        ended = asyncio.Event()

        def keep(start: int, outcomes: Outcomes, recorded: object) -> None:
            outcomes.machine = machine
            played.append(outcomes)
            ended.set()

        async with self._open_player(call.plan, route, machine) as player:
            player.add(call.shard)
            watching = [self._policies.raise_when_gone(machine)] if route.inference == "bus" else []
            playing = player.run(PlayEvents(keep, lambda: None))
            await run_until_first(playing, ended.wait(), *watching)
        return PlayedSample(played[0], await asyncio.to_thread(self._catalog.files_changed))

    async def repeats(self, plan: Plan, episodes: Episodes, machine: Machine | None = None) -> bool:
        """Whether this worker plays a sample of a job's `episodes` as they were stored."""
        # All workers draw the same sample, so that those of one kind come to the same answer.
        rows = spot_checks.sample_rows(episodes, np.random.default_rng(episodes.start))
        again = await self.play(spot_checks.repetition(plan, episodes, rows), machine)
        return spot_checks.are_repeated(plan, episodes, rows, again.outcomes)
