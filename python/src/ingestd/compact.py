"""Spells out a compact result, whose batches name their series once."""

from __future__ import annotations

import json
from http.client import HTTPResponse, IncompleteRead

import numpy as np
import pyarrow as pa


def read_table(response: HTTPResponse) -> tuple[pa.Table, list[str]]:
    """Returns the rows, and the shots that were asked for. Batches share the memory of columns that they have alike."""
    stream = pa.ipc.open_stream(_WholeReads(response))
    schema = pa.schema(field.with_type(_plain_type(field)) for field in stream.schema)
    speller = _Speller()
    batches = [
        pa.record_batch([speller.spell(batch, field) for field in stream.schema], schema=schema) for batch in stream
    ]
    if response.read():
        raise ValueError("the stream goes on after its end marker")
    return pa.Table.from_batches(batches, schema), json.loads((stream.schema.metadata or {}).get(b"shots", "[]"))


class _WholeReads:
    """Fails where a stream stops before its end marker. Between two batches, pyarrow would take that for the end."""

    closed = False

    def __init__(self, response: HTTPResponse) -> None:
        self._response = response

    def read(self, size: int) -> bytes:
        data = self._response.read(size)
        if len(data) < size:
            raise IncompleteRead(data, size - len(data))
        return data


def _plain_type(field: pa.Field) -> pa.DataType:
    if not pa.types.is_run_end_encoded(field.type):
        return field.type
    return pa.float64() if field.name == "t" else field.type.value_type


class _Speller:
    def __init__(self) -> None:
        self._texts: dict[str | None, pa.Array] = {}
        self._seconds: dict[tuple[int, int, int], tuple[pa.Array, pa.Array]] = {}

    def spell(self, batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        column = batch[field.name]
        if not isinstance(column, pa.RunEndEncodedArray):
            return column
        value = column.values[0]
        if field.name != "t":
            return self._repeat(value, len(column))
        return self._since(batch["time"], value.value) if value.is_valid else pa.nulls(len(column), pa.float64())

    def _repeat(self, text: pa.Scalar, rows: int) -> pa.Array:
        known = self._texts.get(key := text.as_py())
        if known is None or len(known) < rows:
            known = self._texts[key] = pa.repeat(text, rows)
        return known[:rows]

    def _since(self, times: pa.Array, zero: int) -> pa.Array:
        key = (zero, times[0].value, len(times))
        if key not in self._seconds or not self._seconds[key][0].equals(times):
            self._seconds[key] = times, pa.array((times.to_numpy().view(np.int64) - zero) / 1e9)
        return self._seconds[key][1]
