import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.services.env.runs.slots import SMALL_BATCH, SlotAllocator

MOVES = st.tuples(
    st.sampled_from(["seat", "leave", "merge"]), st.integers(0, 1), st.integers(1, 900)
)


def test_a_thin_batch_joins_the_first():
    allocator = SlotAllocator(4 * SMALL_BATCH, 2)
    allocator.fill(1, allocator.free(1)[:3], np.array([7, 8, 9]))
    assert not allocator.merge(1), "the first batch is asleep, and would never play them"
    allocator.fill(0, allocator.free(0)[:1], np.array([6]))
    assert allocator.merge(1) and not len(allocator.playing(1))
    assert allocator.release(0, allocator.playing(0)).tolist() == [6, 7, 8, 9]


@given(st.sampled_from([2, SMALL_BATCH, 2 * SMALL_BATCH + 3]), st.lists(MOVES, max_size=30))
def test_each_episode_is_in_one_batch_and_an_idle_batch_has_room(slots, moves):
    allocator, tickets, issued = SlotAllocator(slots, 2), {}, 0
    for move, batch, count in moves:
        if move == "seat":
            free = allocator.free(batch)[:count]
            new = np.arange(issued, issued := issued + len(free))
            assert not tickets.keys() & free.tolist()
            tickets |= zip(free.tolist(), new.tolist(), strict=True)
            allocator.fill(batch, free, new)
        elif move == "leave":
            ended = allocator.playing(batch)[:count]
            assert allocator.release(batch, ended).tolist() == [tickets.pop(slot) for slot in ended]
        else:
            allocator.merge(batch)
        assert sorted([*allocator.playing(0), *allocator.playing(1)]) == sorted(tickets)
        assert all(len(allocator.playing(each)) or len(allocator.free(each)) for each in (0, 1))
