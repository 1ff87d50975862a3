"""Plays a plug-in's bot from what the frame shows, so it can play any environment."""

import numpy as np
from numpy.typing import NDArray

from scrimmage.services.env.environments.adapters.batch import MOVES, SLOT, AdapterBatch
from scrimmage.services.env.environments.contract import Environment, Indices, SlotError
from scrimmage.services.env.environments.plugins.registry import BOTS


def act(
    env: Environment, bot: str, slots: Indices, seats: Indices, rng_keys: NDArray[np.uint64]
) -> NDArray[np.generic]:
    """As `Environment.act`."""
    spec, frame = env.spec, env.frame
    choose = next(f for entry, f in BOTS.items() if entry.name == bot and entry.plays(spec.id))
    width, dtype = spec.action_row
    actions = np.zeros((len(slots), width), dtype)
    for row, (slot, seat) in enumerate(zip(slots.tolist(), seats.tolist(), strict=True)):
        AdapterBatch.progress[SLOT] = slot
        AdapterBatch.progress[MOVES] += 1
        side = spec.sides[spec.seat_sides[seat]]
        space = side.action_space
        observation = side.observation_space.unpack(frame.observation[slot, seat])
        mask = frame.mask[slot, seat, : space.mask_size].copy() if spec.masked else None
        action = choose(observation, mask, np.random.default_rng(rng_keys[row]))
        try:
            packed = space.pack(action)
            if packed.dtype.kind == "f" and (packed != packed.round())[space.choices > 0].any():
                raise ValueError(f"expected a whole number, got {action!r:.60}")
        except ValueError as error:
            raise SlotError(slot, f"it gave an action that is no {space}: {error}") from None
        actions[row, : space.size] = packed
    return actions
