"""Batches come back from Parquet byte for byte, and the file is a table that others can read."""

import io
from types import SimpleNamespace

import numpy as np
import pandas
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from scrimmage.services.grader.archive import parquet
from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.metrics import parse_metrics

DTYPES = st.sampled_from(["?", "i1", "<i2", "<u4", "<u8", "<f2", "<f4", "<f8"])


@st.composite
def logs(draw):
    """Batches whose fields come and go, and change their types and widths."""
    start, batches = draw(st.integers(0, 2**40)), []
    for size in draw(st.lists(st.integers(1, 11), min_size=1, max_size=4)):
        shapes = st.sampled_from([(size,), (size, 1), (size, 2), (size, 0), (0,), (size, 2, 2)])
        names = st.sampled_from(["a", "a_0", "a.b", "batch", "episode", "counter", "é"])
        columns = st.dictionaries(names, arrays(DTYPES, shapes), max_size=3)
        fields = {"start": start, "length": np.arange(size), "reasons": draw(st.lists(names))}
        batches.append(wire.pack(fields | draw(columns) | {"metrics": draw(columns)}))
        start += size
    return batches


@settings(max_examples=60)
@given(logs(), st.data())
def test_any_batches_come_back_as_they_were(batches, data):
    file = parquet.encode(batches)
    assert parquet.decode(file) == batches
    wanted = data.draw(st.sampled_from(batches))
    start = wire.unpack(wanted)["start"]
    assert parquet.decode(file, start, start + 1) == [wanted]


def test_the_file_has_a_row_for_each_episode():
    first = {"start": 5, "length": np.array([7, 8]), "returns": np.array([[1.0, -1], [0, 0]])}
    second = {"start": 7, "length": np.array([9]), "returns": np.array([[-1.0, 1]])}
    second["metrics"] = {"hits": np.array([[3.0]])}
    table = pq.read_table(io.BytesIO(parquet.encode([wire.pack(first), wire.pack(second)])))
    assert table.drop_columns("batch").to_pydict() == {
        "episode": [5, 6, 7],
        "length": [7, 8, 9],
        "returns_0": [1, 0, -1],
        "returns_1": [-1, 0, 1],
        "metrics.hits_0": [None, None, 3],
    }


def test_a_folder_has_the_columns_that_first_appear_in_a_later_file(tmp_path):
    spec = SimpleNamespace(trusted=False, sides=["agent"])
    plan = SimpleNamespace(metrics=parse_metrics(["hits"]), spec=spec)
    early = {"start": 0, "length": np.array([7]), "returns": np.ones((1, 1))}
    late = early | {"start": 1, "counts": {"illegal_actions": np.array([[2]])}}
    late["metrics"] = {"hits": np.array([[3.0]]), "success": np.array([[1.0]])}
    for batch in (early, late):
        file = parquet.encode([wire.pack(batch)], plan)
        assert parquet.decode(file) == [wire.pack(batch)]
        (tmp_path / f"{batch['start']}.parquet").write_bytes(file)
    assert pq.read_table(tmp_path)["metrics.hits_0"].to_pylist() == [None, 3]
    table = pandas.read_parquet(tmp_path)
    assert table["counts.illegal_actions_0"].tolist() == [0, 2]
    np.testing.assert_equal(table["metrics.hits_0"].to_numpy(), [np.nan, 3])
    np.testing.assert_equal(table["metrics.success_0"].to_numpy(), [np.nan, 1])
