from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.services.env.runs.batch_sizes import (
    FIRST_COPIES,
    MAX_COPIES,
    SAMPLE_STEPS,
    BatchSizer,
)
from scrimmage.services.grader.schedule import Schedule
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import EnvChoice, EnvSpec, Side
from scrimmage.shared.contracts.jobs.kinds import Round
from scrimmage.shared.contracts.jobs.plans import RANDOM, Plan, Player
from scrimmage.shared.contracts.jobs.settings import PlaySettings

SPACE = Space.discrete(2)
SIDE = Side(name="agent", seats=(0,), observation_space=SPACE, action_space=SPACE)
PLAN = Plan(
    env=EnvChoice(id="foreign"),
    spec=EnvSpec(id="foreign", version="", sides=(SIDE,)),
    seed=0,
    settings=PlaySettings(actions="greedy", max_steps=1000),
    players=(Player(name="random", policies=(0,)),),
    policies=(RANDOM,),
)


def shards(episodes, rotation=1, plan=PLAN):
    round_ = Round(np.zeros((1, 1), np.int32), np.array([episodes]), np.zeros(1, np.int64))
    plan = plan.model_copy(update={"rotation": rotation})
    return list(Schedule(plan, round_, 0).shards(0, episodes))


@pytest.mark.parametrize(
    ("row_seconds", "least", "most"),
    [(1e-2, FIRST_COPIES, FIRST_COPIES), (6e-5, 16, 48), (1e-7, MAX_COPIES, MAX_COPIES)],
)
def test_cheaper_steps_get_more_copies_despite_stalls(row_seconds, least, most):
    sizer = BatchSizer(PLAN, on_bus=False)
    for step in range(100):
        sizer.record(sizer.size, sizer.size * row_seconds + (step % 5 == 0), ended=1)
    assert least <= sizer.size <= most


@pytest.mark.parametrize(("row_seconds", "size"), [(2**-12, 24), (2**-16, 256), (2**-18, 524)])
def test_a_cheap_environment_takes_longer_steps_to_have_enough_copies(row_seconds, size):
    spec = PLAN.spec.model_copy(update={"step_cost": "cheap"})
    sizer = BatchSizer(PLAN.model_copy(update={"spec": spec}), on_bus=False)
    for _ in range(SAMPLE_STEPS):
        sizer.record(sizer.size, sizer.size * row_seconds, ended=1)
    assert sizer.size == size


def test_a_job_stays_small_until_its_first_result():
    sizer = BatchSizer(PLAN, on_bus=True)
    for ended, slots, sizes in [(0, 8, [8, 0]), (1, 98, [49, 49])]:
        for _ in range(SAMPLE_STEPS):
            sizer.record(sizer.size, sizer.size * 6.1e-5, ended)
        assert (sizer.slots, [sizer.size_of(batch, 1000) for batch in (0, 1)]) == (slots, sizes)
    assert sizer.size_of(1, unfinished=10) == 0


@pytest.mark.parametrize(
    ("batched", "episodes", "at_once"),
    [(True, 128, True), (True, 10**5, False), (False, 128, False)],
)
def test_a_short_round_of_a_batched_environment_plays_at_once(batched, episodes, at_once):
    spec = PLAN.spec.model_copy(update={"batched": batched})
    sizer = BatchSizer(PLAN.model_copy(update={"spec": spec}), on_bus=False)
    sizer.expect(episodes)
    for _ in range(SAMPLE_STEPS):
        sizer.record(sizer.size, sizer.size * 6e-5)
    assert (sizer.size >= 128) == at_once


def test_a_cheap_batched_environment_starts_with_a_full_batch_of_large_shards():
    facts = {"batched": True, "step_cost": "cheap", "max_slots": 4096}
    plan = PLAN.model_copy(update={"spec": PLAN.spec.model_copy(update=facts)})
    assert BatchSizer(plan, on_bus=False).size == 4096
    assert [len(shard) for shard in shards(2048, plan=plan)] == [256] * 8
    assert [len(shard) for shard in shards(10, plan=plan)] == [10]


def test_ten_episodes_can_go_to_ten_cores_and_a_long_job_starts_small():
    assert [len(shard) for shard in shards(10)] == [1] * 10
    sizes = [len(shard) for shard in shards(100_000)]
    assert max(sizes[:16]) == 1 and len(sizes) < 500


@given(st.integers(1, 2000), st.integers(1, 3))
def test_shards_cover_their_round_in_whole_rotations(rotations, rotation):
    found = shards(rotations * rotation, rotation)
    assert all(one.start + len(one) == other.start for one, other in pairwise(found))
    assert sum(map(len, found)) == rotations * rotation
    assert not any(len(shard) % rotation for shard in found)
