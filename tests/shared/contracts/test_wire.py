import json
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import stats

from scrimmage.shared import rng
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.errors import ScrimmageError
from scrimmage.shared.contracts.messages.batches import InferenceReply
from scrimmage.shared.contracts.policies.records import ReadOptions
from scrimmage.shared.contracts.roles import Role

DTYPES = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0))


@given(ARRAYS)
def test_arrays_come_back_bit_for_bit(array):
    (back,) = wire.unpack(wire.pack([array.T]))
    assert (back.dtype, back.shape, back.tobytes()) == (
        array.dtype,
        array.T.shape,
        array.T.tobytes(),
    )
    assert back.flags.writeable


@given(ARRAYS, st.sampled_from([1, 7, 255, 256, 2**32 - 1, -1]))
def test_tight_packing_loses_nothing(array, most):
    large = np.resize(array if array.size else np.zeros(1, array.dtype), (1501, 3))
    if large.dtype.kind in "iu":
        large = (large.astype(np.int64) & most).astype(large.dtype)[:, ::-1]
    back = wire.unpack(wire.pack(large, tight=True))
    assert (back.dtype, back.shape, back.tobytes()) == (large.dtype, large.shape, large.tobytes())
    assert back.flags.writeable


def test_a_board_travels_as_bits():
    assert len(wire.pack(np.ones((1000, 84), np.int8), tight=True)) < 10_600


@given(st.integers(0, 30), st.binary(min_size=1, max_size=4))
def test_damaged_bytes_raise_only_value_errors(place, damage):
    data = wire.pack({"rows": np.arange(4, dtype=np.int16)})
    try:
        value = wire.unpack(data[:place] + damage + data[place + len(damage) :])
    except ValueError:
        return
    assert not isinstance(value, np.ndarray) or value.dtype.kind in "biuf"


@given(ARRAYS, st.floats())
def test_anything_becomes_strict_json(array, number):
    text = json.dumps(wire.jsonable({1: array, "x": (number, object())}), allow_nan=False)
    assert json.loads(text).keys() == {"1", "x"}


def test_a_newer_format_is_refused():
    with pytest.raises(ScrimmageError, match="Upgrade"):
        wire.load(InferenceReply, wire.pack({"format": wire.FORMAT + 1}))


@dataclass
class Inner:
    role: Role
    rows: np.ndarray
    added_since: int = 3


@dataclass
class Outer:
    parts: list[Inner]
    options: ReadOptions | None
    absent: Inner | None


def test_unknown_fields_are_ignored_at_every_depth():
    later = {"later": 1}
    fields = {
        "parts": [{"role": "env", "rows": np.arange(2)} | later],
        "options": {"frame_stack": 4} | later,
        "absent": None,
    }
    outer = wire.load(Outer, wire.pack({"format": wire.FORMAT} | fields | later))
    (inner,) = outer.parts
    assert inner.role is Role.env and (inner.rows.tolist(), inner.added_since) == ([0, 1], 3)
    assert (outer.options, outer.absent) == (ReadOptions(frame_stack=4), None)


def test_fold_is_splitmix64():
    # The first outputs of Vigna's reference implementation, for the seed 1234567.
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert rng.fold(1234567, np.arange(3, dtype=np.uint64)).tolist() == expected


def test_draws_have_their_distributions():
    keys = rng.derive(0, rng.ACTION_NOISE, np.arange(20_000))
    with np.errstate(over="ignore"):
        assert stats.kstest(rng.uniform(keys, 0), "uniform").pvalue > 0.01
        assert stats.kstest(rng.normal(keys, 1), "norm").pvalue > 0.01
        assert stats.chisquare(np.bincount(rng.below(keys, 2, 7))).pvalue > 0.01
