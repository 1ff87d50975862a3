import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.services.env.seating import THIN, Seating

MOVES = st.tuples(
    st.sampled_from(["seat", "leave", "merge"]), st.integers(0, 1), st.integers(1, 900)
)


def test_a_thin_batch_joins_the_first():
    seating = Seating(4 * THIN, 2)
    seating.seat(1, seating.free(1)[:3], np.array([7, 8, 9]))
    assert not seating.merge(1), "the first batch is asleep, and would never play them"
    seating.seat(0, seating.free(0)[:1], np.array([6]))
    assert seating.merge(1) and not len(seating.playing(1))
    assert seating.leave(0, seating.playing(0)).tolist() == [6, 7, 8, 9]


@given(st.sampled_from([2, THIN, 2 * THIN + 3]), st.lists(MOVES, max_size=30))
def test_each_episode_is_in_one_batch_and_an_idle_batch_has_room(slots, moves):
    seating, tickets, issued = Seating(slots, 2), {}, 0
    for move, batch, count in moves:
        if move == "seat":
            free = seating.free(batch)[:count]
            new = np.arange(issued, issued := issued + len(free))
            assert not tickets.keys() & free.tolist()
            tickets |= zip(free.tolist(), new.tolist(), strict=True)
            seating.seat(batch, free, new)
        elif move == "leave":
            ended = seating.playing(batch)[:count]
            assert seating.leave(batch, ended).tolist() == [tickets.pop(slot) for slot in ended]
        else:
            seating.merge(batch)
        assert sorted([*seating.playing(0), *seating.playing(1)]) == sorted(tickets)
        assert all(len(seating.playing(each)) or len(seating.free(each)) for each in (0, 1))
