"""Batches of the result log as a Parquet file, a row for each episode, and back without loss.

An array with a value for each episode is a column, and one with a value for each position too is a
column for each: `returns_0`, `returns_1`. All else that a batch holds is msgpack, in the column
`batch` of its first row. So a field that is added to `Episodes` needs no change here.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from scrimmage.shared.contracts import wire
from scrimmage.shared.contracts.environments.metrics import kept_metrics
from scrimmage.shared.contracts.jobs.counts import Count
from scrimmage.shared.contracts.jobs.plans import Plan

FieldPath = tuple[str, ...]
ASCENDING = ("episode", "counter")
RANDOM = ("seed", "digest")

# pyarrow's own allocator would keep about 50 MB after a large job, beside the process's heap.
pa.set_memory_pool(pa.system_memory_pool())


def encode(batches: list[bytes], plan: Plan | None = None) -> bytes:
    """`batches` must follow one another without a gap.

    Readers of a folder take its columns from the first file. So each file of a job that has several
    is given the job's `plan`, and then has every column that any of the others can have.
    """
    unpacked = [wire.unpack(data) for data in batches]
    bounds = np.cumsum([0, *(len(batch["length"]) for batch in unpacked)])
    rows = int(bounds[-1])
    values: dict[str, NDArray[Any]] = {"episode": unpacked[0]["start"] + np.arange(rows)}
    present = {"episode": np.ones(rows, np.bool_)}
    headers: list[bytes] = []
    sources: dict[str, object] = {"episode": None, "batch": None}
    for batch, (low, high) in zip(unpacked, pairwise(bounds), strict=True):
        layout = []
        for path, holder, array in list(_per_episode(batch, high - low)):
            width = array.shape[1] if array.ndim == 2 else None
            names = _column_names(path, width)
            source = (path, array.dtype)
            if any(sources.setdefault(name, source) != source for name in names):
                continue  # A column has one field and one type, so this stays in the header.
            for name, column in zip(names, array.reshape(high - low, -1).T, strict=True):
                if name not in values:
                    values[name] = np.zeros(rows, array.dtype)
                    present[name] = np.zeros(rows, bool)
                values[name][low:high] = column
                present[name][low:high] = True
            holder[path[-1]] = None
            layout.append((path, width, array.dtype.str))
        headers.append(wire.pack([batch | {"start": None}, layout]))

    if plan:
        for path, width, dtype in _optional_fields(plan):
            for name in _column_names(path, width):
                values.setdefault(name, np.zeros(rows, dtype))
                present.setdefault(name, np.zeros(rows, bool))
    for name in present:
        if name.startswith("counts."):  # A batch leaves out a count that is zero throughout.
            present[name][:] = True

    columns = {name: _column(values[name], present[name]) for name in values}
    table = pa.Table.from_arrays(
        [*columns.values(), _header_column(headers, bounds)], [*columns, "batch"]
    )
    ascending = [name for name in ASCENDING if name in values and values[name].dtype == np.int64]
    file = pa.BufferOutputStream()
    pq.write_table(
        table,
        file,
        row_group_size=rows,
        compression="zstd",
        use_dictionary=[name for name in table.column_names if name not in (*ascending, *RANDOM)],
        column_encoding=dict.fromkeys(ascending, "DELTA_BINARY_PACKED"),
        write_statistics=["episode"],
    )
    return file.getvalue().to_pybytes()


def decode(data: bytes, start: int = 0, stop: int = 2**63 - 1) -> list[bytes]:
    """The batches that hold episodes `start` to `stop`."""
    table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).combine_chunks()
    columns = {name: table[name].chunk(0) for name in table.column_names}
    first = columns["episode"][0].as_py()
    headers = columns.pop("batch")
    bounds = [*np.flatnonzero(_bits(headers.buffers()[0], len(table))).tolist(), len(table)]
    batches = []
    for low, high in pairwise(bounds):
        if first + high <= start or first + low >= stop:
            continue
        batch, layout = wire.unpack(headers[low].as_py())
        for path, width, dtype in layout:
            parts = [
                _values(columns[name], dtype, low, high) for name in _column_names(path, width)
            ]
            holder = batch
            for key in path[:-1]:
                holder = holder[key]
            holder[path[-1]] = parts[0] if width is None else np.stack(parts, axis=1)
        batches.append(wire.pack(batch | {"start": first + low}))
    return batches


def _optional_fields(plan: Plan) -> Iterator[tuple[FieldPath, int, type]]:
    """The arrays of `Episodes` that one batch of a job may have, and another may lack."""
    positions = len(plan.spec.sides)
    for metric in kept_metrics(plan.metrics, plan.spec.trusted):
        yield ("metrics", metric.name), positions, np.float64
    for count in Count:
        yield ("counts", count.key), positions, np.int64


def _per_episode(
    fields: dict[str, Any], episodes: int, outer: FieldPath = ()
) -> Iterator[tuple[FieldPath, dict[str, Any], NDArray[Any]]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _per_episode(value, episodes, (*outer, name))
        elif isinstance(value, np.ndarray) and value.size and value.dtype.isnative:
            fits = value.ndim <= 2 and value.shape[:1] == (episodes,)
            if fits:
                yield (*outer, name), fields, value


def _column_names(path: FieldPath, width: int | None) -> list[str]:
    name = ".".join(path)
    return [name] if width is None else [f"{name}_{position}" for position in range(width)]


# Arrays are built from buffers, since `pyarrow.array` imports pandas wherever that is installed.
def _column(values: NDArray[Any], present: NDArray[np.bool_]) -> pa.Array:
    buffers = [_bitmap(present), _bitmap(values) if values.dtype == bool else pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _header_column(headers: list[bytes], bounds: NDArray[np.int64]) -> pa.Array:
    ends = np.zeros(bounds[-1] + 1, np.int32)
    ends[bounds[:-1] + 1] = list(map(len, headers))
    buffers = [pa.py_buffer(ends.cumsum(dtype=np.int32)), pa.py_buffer(b"".join(headers))]
    return pa.Array.from_buffers(pa.binary(), bounds[-1], [_bitmap(ends[1:] > 0), *buffers])


def _values(column: pa.Array, dtype: str, low: int, high: int) -> NDArray[Any]:
    buffer = column.buffers()[1]
    if column.type == pa.bool_():
        return _bits(buffer.slice(low // 8), low % 8 + high - low)[low % 8 :]
    return np.frombuffer(buffer, dtype, high)[low:]


def _bitmap(flags: NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _bits(bitmap: pa.Buffer | None, count: int) -> NDArray[np.bool_]:
    """An Arrow validity bitmap as booleans. Arrow leaves out a bitmap that would be all ones."""
    if bitmap is None:
        return np.ones(count, np.bool_)
    return np.unpackbits(np.frombuffer(bitmap, np.uint8), count=count, bitorder="little").view(bool)
