"""Runs the searches of a batch's games in step, so that their leaves share forward passes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import RUNNING, Indices, SlotError
from scrimmage.services.env.play.actors import ActorContext, ActorRows
from scrimmage.services.env.play.episode_batch import EpisodeBatch
from scrimmage.services.env.play.search.evaluator import Evaluations, PositionEvaluator
from scrimmage.services.env.play.search.playouts import Keys, Playouts
from scrimmage.services.env.play.search.trees import Trees
from scrimmage.services.env.play.search.value_check import Endings, check_values, random_endings
from scrimmage.shared import rng
from scrimmage.shared.contracts.jobs.plans import NO_VALUE, Policy

MOST_NODES = 2**17
"""Games are searched in groups whose trees have about this many nodes, which bounds memory."""
_SOME_NO_VALUE = "A network gives no value, so its search scores positions by random rollouts."


class Searcher:
    def __init__(self, context: ActorContext) -> None:
        self._context = context
        self._batch = context.batch
        self._evaluator = PositionEvaluator(context)
        self._endings: Endings | None = None
        self._gives_value: dict[str, bool] = {}
        """For each network that has been checked."""

    async def moves(self, rows: ActorRows) -> Indices:
        """`[rows]`: the move that each row's search finds, counted from 0."""
        for policy, own in rows.by_policy():
            await self._check(policy, rows.slot[own])
        owners = np.repeat(np.arange(len(rows.policies)), rows.counts)
        size = max(MOST_NODES // max(policy.simulations for policy in rows.policies), 1)
        moves = np.empty(len(owners), np.int64)
        for start in range(0, len(owners), size):
            own = slice(start, start + size)
            games = (owners[own], rows.slot[own], rows.rng_keys[own])
            moves[own] = await self._run(_Search(self._batch, rows.policies, *games))
        return moves

    async def _run(self, search: "_Search") -> Indices:
        # The work is marked as slow, since rollouts and compiling would stall a worker's heartbeat.
        await self._context.call(search.descend, slow=True)
        while search.moves is None:
            leaves = (search.policies, search.leaf_owners, search.leaves)
            evaluations = (
                await self._evaluator.evaluate(*leaves) if len(search.leaf_owners) else None
            )
            await self._context.call(search.advance, evaluations, slow=True)
        return search.moves

    async def _check(self, policy: Policy, slots: Indices) -> None:
        """Check a network's value before its first search, and say so if it has none."""
        batch = self._batch
        if NO_VALUE in policy.notes:  # Admission could tell, and has said so.
            return
        if policy.id not in self._gives_value:
            if self._endings is None:
                self._endings = await self._context.call(self._play_endings, slots[0], slow=True)
            endings = self._endings
            owners = np.zeros(len(endings.results), np.int64)
            _, values = await self._evaluator.evaluate([policy], owners, endings.positions)
            gives_value = not np.isnan(values).any()
            if gives_value:
                check_values(batch, policy, endings, values)
            self._gives_value[policy.id] = gives_value
        if not self._gives_value[policy.id]:
            batch.warn(slots, _SOME_NO_VALUE)

    def _play_endings(self, slot: int) -> Endings:
        try:
            return random_endings(self._batch, slot)
        except SlotError as error:
            raise self._batch.failure(slot, f"in a random game, {error.cause}") from None


class _Search:
    """The searches for one move in each of `slots`. `owners` `[slots]` index `policies`."""

    def __init__(
        self,
        batch: EpisodeBatch,
        policies: Sequence[Policy],
        owners: Indices,
        slots: Indices,
        keys: Keys,
    ) -> None:
        self.policies = policies
        self.moves: Indices | None = None
        """The result, once every simulation has been made."""
        self._batch = batch
        self._owners = owners
        self._slots = slots
        self._keys = keys
        self._budgets = np.array([policy.simulations for policy in policies])[owners]
        self._trees = Trees(self._budgets)
        self._simulation = 0
        """Number 0 only evaluates the roots, and is not counted."""

    def descend(self) -> None:
        """Begin the next simulation. It leaves the positions to be evaluated in `leaves`."""
        self._active = np.flatnonzero(self._budgets >= self._simulation)
        keys = rng.fold(self._keys[self._active], np.array([self._simulation], np.uint64))
        self._playouts = Playouts(self._batch, self._slots[self._active], keys)
        with self._explaining_errors():
            self._trees.descend(self._active, self._playouts)
        self._at_leaves = np.flatnonzero(self._playouts.frame.status == RUNNING)
        self.leaves = self._playouts.positions(self._at_leaves)
        self.leaf_owners = self._owners[self._active[self._at_leaves]]

    def advance(self, evaluations: Evaluations | None) -> None:
        """Finish the simulation with its leaves' evaluations, if it has any, and go on."""
        values = np.empty((len(self._active), len(self._batch.spec.sides)))
        if evaluations is not None:
            self._trees.expand(self._at_leaves, self.leaves, evaluations.priors)
            values[self._at_leaves] = self._for_each_side(evaluations.values)
            unvalued = self._at_leaves[np.isnan(evaluations.values)]
            with self._explaining_errors():
                while len(unvalued):
                    unvalued = self._playouts.step_at_random(unvalued)
        ended = np.flatnonzero(self._playouts.frame.status != RUNNING)
        if len(ended):
            values[ended] = self._playouts.results(ended)
        self._trees.back_up(values)
        self._simulation += 1
        if self._simulation <= self._budgets.max():
            self.descend()
        else:
            samples = np.array([policy.samples_visits for policy in self.policies])[self._owners]
            self.moves = self._trees.moves(samples, self._keys)

    def _for_each_side(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """`[leaves, sides]`. The other sides share the opposite of the mover's value."""
        sides = len(self._batch.spec.sides)
        is_mover = self.leaves.sides[:, None] == np.arange(sides)
        shares = np.where(is_mover, 1, -1 / max(sides - 1, 1))
        return shares * values.astype(float).clip(-1, 1)[:, None]

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except SlotError as error:
            slot = self._slots[self._active[error.slot]]
            raise self._batch.failure(slot, f"during a search, {error.cause}") from None
