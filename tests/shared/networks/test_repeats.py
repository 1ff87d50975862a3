"""Rows that repeat are found exactly, and evaluating them once changes no action."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from scrimmage.checkpoints import write_mlp
from scrimmage.services.policy.engines.devices import load_network
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.networks.repeats import FEWEST_ROWS, distinct_rows


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 80), min_size=1, max_size=4),
    st.integers(1, 9),
    st.sampled_from(["?", "i1", "i8"]),
)
def test_each_group_keeps_numpy_s_unique_rows(counts, width, dtype):
    rows = np.random.default_rng(width).integers(-1, 2, (sum(counts), width)).astype(dtype)
    firsts, places, kept = distinct_rows(rows, counts)
    groups = np.repeat(range(len(counts)), counts)
    assert (rows[firsts][places] == rows).all()
    assert (groups[firsts][places] == groups).all()
    assert list(kept) == [len(np.unique(rows[groups == g], axis=0)) for g in range(len(counts))]


def test_a_batch_of_repeats_acts_as_small_batches_do():
    random, spaces = np.random.default_rng(0), (Space.box(0, 1, [8], np.int8), Space.discrete(5))
    shapes = ((32, 8), (5, 32))
    layers = [(random.normal(size=s).astype("f"), np.zeros(s[0], "f")) for s in shapes]
    network, rows = load_network(write_mlp(layers), "cpu"), 4 * FEWEST_ROWS
    masks = (random.random((rows, 5)) < 0.7) | (np.arange(5) == 0)
    keys = random.integers(2**32, size=rows, dtype=np.uint64)
    columns = random.integers(2, size=(rows, 8), dtype=np.int8), masks, keys
    small = zip(*(np.split(column, 8) for column in columns), strict=True)
    expected = np.concatenate([network.act(*spaces, *part)[0] for part in small])
    assert (network.act(*spaces, *columns)[0] == expected).all()
