"""Episodes as a Parquet file. It is imported only when one is asked for, as pyarrow is large."""

import asyncio
import io
from collections.abc import AsyncIterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from scrimmage.services.gateway.presentation.rows import flattened

ROWS_PER_GROUP = 2**16


async def pieces(tables: AsyncIterator[dict[str, list[Any]]]) -> AsyncIterator[bytes]:
    """One file, a row group at a time, with the columns of the CSV."""
    sink = io.BytesIO()
    writer = None
    async for columns in _row_groups(tables):
        writer = writer or pq.ParquetWriter(sink, _schema(columns), compression="zstd")
        await asyncio.to_thread(_write, writer, columns)
        yield _drained(sink)
    (writer or pq.ParquetWriter(sink, pa.schema({"episode": pa.int64()}))).close()
    yield _drained(sink)


async def _row_groups(
    tables: AsyncIterator[dict[str, list[Any]]],
) -> AsyncIterator[dict[str, list[Any]]]:
    group: dict[str, list[Any]] = {}
    async for table in tables:
        for name, values in flattened(table).items():
            group.setdefault(name, []).extend(values)
        if len(group["episode"]) >= ROWS_PER_GROUP:
            yield group
            group = {}
    if group:
        yield group


def _schema(columns: dict[str, list[Any]]) -> pa.Schema:
    """Each column's type, from its first value that is not null. A draw's `winner` is null."""
    types = {}
    for name, values in columns.items():
        fallback = 0 if name == "winner" else 0.0
        types[name] = pa.infer_type([next((v for v in values if v is not None), fallback)])
    return pa.schema(types)


def _write(writer: pq.ParquetWriter, columns: dict[str, list[Any]]) -> None:
    writer.write_table(pa.table(columns, writer.schema))


def _drained(sink: io.BytesIO) -> bytes:
    """Empty `sink`, and return what it held. The Parquet writer counts its position by itself."""
    piece = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return piece
