import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.gym_spaces import from_gymnasium, to_gymnasium
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.errors import ScrimmageError

quick = settings(max_examples=60)
shapes = array_shapes(min_dims=0, max_dims=3, max_side=3)


@st.composite
def boxes(draw):
    dtype = np.dtype(draw(st.sampled_from(["f2", "f4", "f8", "u1", "i1", "i4", "i8"])))
    if dtype.kind == "f":
        values = st.floats(-1024, 1024, width=8 * dtype.itemsize)
    else:
        values = st.integers(max(np.iinfo(dtype).min, -(2**40)), min(np.iinfo(dtype).max, 2**40))
    ends = np.sort(draw(arrays(dtype, (2, *draw(shapes)), elements=values)), axis=0) + 0  # No -0.0
    low, high = np.array(ends[0]), np.array(ends[1])
    if dtype.kind == "f":
        low[draw(arrays(bool, low.shape))] = -np.inf
        high[draw(arrays(bool, low.shape))] = np.inf
    return spaces.Box(low, high, low.shape, dtype)


@st.composite
def multi_discretes(draw):
    counts = draw(
        arrays(np.int64, array_shapes(max_dims=2, max_side=3), elements=st.integers(1, 5))
    )
    starts = draw(arrays(np.int64, counts.shape, elements=st.integers(-3, 3)))
    return spaces.MultiDiscrete(counts, draw(st.sampled_from([np.int64, np.int8])), start=starts)


leaves = st.one_of(
    boxes(),
    multi_discretes(),
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-5, 5)),
    st.builds(spaces.MultiBinary, st.integers(1, 4) | array_shapes(min_dims=2, max_side=3)),
)
any_space = st.recursive(
    leaves,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text(max_size=3), parts, min_size=1, max_size=3).map(
            lambda named: spaces.Dict(list(named.items()))
        )
    ),
    max_leaves=5,
)


@quick
@given(any_space)
def test_a_client_rebuilds_an_equal_space_from_strict_json(space):
    text = json.dumps(from_gymnasium(space).to_json(), allow_nan=False, sort_keys=True)
    rebuilt = to_gymnasium(Space.from_json(json.loads(text)))
    assert rebuilt == space
    space.seed(0), rebuilt.seed(0)
    assert data_equivalence(rebuilt.sample(), space.sample(), exact=True)


@quick
@given(any_space, st.integers(0, 99))
def test_values_cross_the_wire_unchanged(space, seed):
    space.seed(seed)
    ours, value = from_gymnasium(space), space.sample()
    row = wire.unpack(wire.pack(ours.pack(value).astype(ours.row_dtype)))
    assert row.shape == (ours.size,)
    np.testing.assert_equal(ours.unpack(row), value)
    np.testing.assert_array_equal(
        spaces.flatten(space, ours.unpack(row)), spaces.flatten(space, value)
    )


junk = st.recursive(
    st.none() | st.integers(-3, 2**70) | st.floats() | st.sampled_from(["inf", "int8", "Box", "O"]),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore:overflow")
@quick
@given(leaves, st.data())
def test_a_damaged_description_is_a_value_error_or_a_sound_space(space, data):
    described = from_gymnasium(space).to_json()
    described[data.draw(st.sampled_from(sorted(described)))] = data.draw(junk)
    try:
        read = Space.from_json(described)
    except ValueError:
        return
    assert (read.low <= read.high).all() and Space.from_json(read.to_json()) == read


@pytest.mark.parametrize(
    "space", [spaces.Sequence(spaces.Text(5)), spaces.Tuple([spaces.Sequence(spaces.Discrete(2))])]
)
def test_a_space_without_a_fixed_shape_is_refused_by_name(space):
    with pytest.raises(ScrimmageError, match=r"Text|Sequence"):
        from_gymnasium(space)
