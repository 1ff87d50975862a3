"""Plays a batched version beside plain Gymnasium, and expects the same bits."""

import gymnasium
import numpy as np

from scrimmage.services.env.environments.adapters import library
from scrimmage.services.env.environments.adapters.wrappers import Wrapping
from scrimmage.services.env.environments.batched.environment import BatchedGym
from scrimmage.services.env.environments.contract import RUNNING, TERMINATED, TRUNCATED
from scrimmage.services.env.environments.isolation.watched import WatchedEnv
from scrimmage.shared.contracts.environments.specs import EnvChoice


def assert_same_episodes(env_id, args=None, wrap=None, seed=0, episodes=5, slots=3, policy=None):
    """Whole episodes with random seeds and actions. Returns each one's length and ending.

    Slots are reused, and each step moves a random part of them in a random order. A `policy`,
    which takes one observation, gives the actions in place of chance.
    """
    choice = EnvChoice(id=env_id, args=args or {}, wrap=wrap)
    factory = library.find(choice)
    assert factory.spec.batched, factory.spec.stepping
    batch = WatchedEnv(factory.make(slots, False))
    assert isinstance(batch.inner, BatchedGym)
    frame = batch.frame
    space = factory.spec.sides[0].action_space
    wrapping = Wrapping(choice)
    copies = [
        wrapping(gymnasium.make(env_id, disable_env_checker=True, **choice.args))
        for _ in range(slots)
    ]
    rng = np.random.default_rng(seed)
    live = np.zeros(slots, bool)
    expected = {}
    endings = []
    while len(endings) < episodes:
        free = rng.permutation(np.flatnonzero(~live))[: episodes - len(endings) - live.sum()]
        if len(free):
            seeds = rng.integers(2**32, size=len(free), dtype=np.uint32)
            batch.reset(free, seeds)
            live[free] = True
            for slot, env_seed in zip(free.tolist(), seeds.tolist(), strict=True):
                observation, info = copies[slot].reset(seed=env_seed)
                expected[slot] = (observation, 0, RUNNING, info)
                _assert_shows(batch, slot, *expected[slot])

        moving = rng.permutation(np.flatnonzero(live))
        if rng.random() < 0.3:
            moving = moving[: rng.integers(len(moving)) + 1]
        actions = _random_actions(rng, space, slots)
        if policy:
            actions[:, 0, 0] = [policy(observation) for observation in frame.observation[:, 0]]
        batch.step(moving, actions.copy())
        for slot in moving.tolist():
            action = space.unpack(actions[slot, 0])
            observation, reward, terminated, truncated, info = copies[slot].step(action)
            status = TERMINATED if terminated else TRUNCATED if truncated else RUNNING
            expected[slot] = (observation, reward, status, info)
            if status != RUNNING:
                live[slot] = False
                endings.append((int(frame.turn[slot]), status))
        for slot, shown in expected.items():  # The slots that stood still must be as they were.
            _assert_shows(batch, slot, *shown)
    return endings


def _random_actions(rng, space, slots):
    low, high = space.bounds
    shape = (slots, 1, space.size)
    if space.kind == "Discrete":
        return rng.integers(low, high, shape, endpoint=True)
    reach = rng.choice([0.1, 1, 3])
    return rng.uniform(reach * low, reach * high, shape).astype(space.dtype)


def _assert_shows(batch, slot, observation, reward, status, info):
    frame = batch.frame
    where = f"slot {slot}, step {frame.turn[slot]}"
    assert frame.observation[slot, 0].tobytes() == observation.tobytes(), where
    assert frame.reward[slot, 0].tobytes() == np.float64(reward).tobytes(), where
    assert frame.status[slot] == status, where
    assert frame.acting[slot, 0] == (status == RUNNING), where
    ours = batch.info(slot)
    assert list(ours) == list(info), where
    for key, value in info.items():
        assert np.asarray(ours[key]).tolist() == np.asarray(value).tolist(), f"{key} in {where}"
