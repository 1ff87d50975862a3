"""Gets networks' priors and values for a search's positions, and remembers recent ones."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.contract import Indices
from scrimmage.services.env.play.actors import ActorContext
from scrimmage.services.env.play.search.playouts import Positions
from scrimmage.shared.contracts.jobs.plans import Policy
from scrimmage.shared.contracts.messages.batches import InferenceRequest

CACHE_BYTES = 64 * 2**20
_ENTRY_BYTES = 150
"""What Python spends on an entry, besides the bytes of its position and its evaluation."""


class Evaluations(NamedTuple):
    priors: NDArray[np.float32]
    """`[positions, actions]`"""
    values: NDArray[np.float32]
    """`[positions]`: for the side to move. NaN where the network gives none."""


class PositionEvaluator:
    """A position often recurs: by another order of moves, at the next move, or in another game."""

    def __init__(self, context: ActorContext) -> None:
        self._context = context
        self._known: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        """By policy and position. Each evaluation is the bytes of a row of priors and a value."""
        self._known_bytes = 0

    async def evaluate(
        self, policies: Sequence[Policy], owners: Indices, positions: Positions
    ) -> Evaluations:
        """`owners` `[positions]` index `policies`, in ascending order. It takes one request."""
        if self._known_bytes > CACHE_BYTES:
            self._known = defaultdict(dict)
            self._known_bytes = 0
        seen = positions.observations.view(np.uint8)
        keys = _row_bytes(np.hstack([seen, np.packbits(positions.masks, axis=1)]))
        stops = pairwise(np.searchsorted(owners, np.arange(len(policies) + 1)).tolist())
        groups = [(self._known[p.id], range(*own)) for p, own in zip(policies, stops, strict=True)]
        # For each policy, one row of each position that it has not evaluated.
        new = [{keys[r]: r for r in rows if keys[r] not in known} for known, rows in groups]
        if any(new):
            answers = iter(await self._ask(policies, [[*own.values()] for own in new], positions))
            for (known, _), own in zip(groups, new, strict=True):
                known.update(zip(own, answers, strict=False))
            entry_bytes = _ENTRY_BYTES + len(keys[0]) + 4 * positions.masks.shape[1]
            self._known_bytes += entry_bytes * sum(map(len, new))
        found = bytearray().join([known[keys[row]] for known, rows in groups for row in rows])
        table = np.frombuffer(found, np.float32).reshape(len(keys), positions.masks.shape[1] + 1)
        return Evaluations(table[:, :-1].copy(), table[:, -1])

    async def _ask(
        self, policies: Sequence[Policy], rows_of: list[list[int]], positions: Positions
    ) -> list[bytes]:
        spec = self._context.batch.spec
        inputs = spec.sides[0].observation_space
        asked = [policy for policy, own in zip(policies, rows_of, strict=True) if own]
        rows = np.concatenate([own for own in rows_of if own])
        request = InferenceRequest(
            policies=[policy.id for policy in asked],
            kinds=[policy.kind for policy in asked],
            counts=[len(own) for own in rows_of if own],
            observation_space=inputs.text,
            action_space=spec.sides[0].action_space.text,
            observations=np.asarray(positions.observations[rows], inputs.row_dtype),
            masks=positions.masks[rows] if spec.masked else None,
            rng_keys=None,
            states=[None] * len(asked),
            evaluates=True,
        )
        return _row_bytes((await self._context.infer(request)).actions)


def _row_bytes(table: NDArray[np.generic]) -> list[bytes]:
    rows = np.ascontiguousarray(table)
    return rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0].tolist()
