import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scrimmage.services.env.environments.batched import starts

SEEDS = st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=20)
BOUNDS = st.lists(st.tuples(st.floats(-4, 0), st.floats(0, 4)), min_size=1, max_size=4)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(SEEDS, BOUNDS)
@example([0, 2**32 - 1], [(-0.05, 0.05)] * 4)
def test_starts_are_numpys_own_draws(seeds, bounds):
    low, high = np.array(bounds).T
    expected = [np.random.default_rng(seed).uniform(low, high) for seed in seeds]
    drawn = starts.uniform_starts(np.array(seeds, np.uint32), low, high)
    np.testing.assert_array_equal(drawn, expected)


def test_the_fast_draws_are_right_before_any_fallback():
    # From 0 to 1, a numpy that fuses a product with a sum gives the same bits too.
    seeds = np.random.default_rng(0).integers(2**32, size=500, dtype=np.uint32)
    expected = [np.random.default_rng(seed).random(4) for seed in seeds.tolist()]
    np.testing.assert_array_equal(starts._drawn_together(seeds, np.zeros(4), np.ones(4)), expected)
