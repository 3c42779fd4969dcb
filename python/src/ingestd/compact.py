"""Reads a result as the daemon stores it, and spells out its times and values only when they are asked for."""

from __future__ import annotations

import json
from http.client import HTTPResponse, IncompleteRead
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class Spacing(NamedTuple):
    """Evenly spaced times, in nanoseconds."""

    start: int
    period: int
    rows: int


class Batch:
    """Consecutive samples of one series in one shot."""

    def __init__(self, sent: pa.RecordBatch, stream: Stream) -> None:
        self.rows: int = sent.num_rows
        self._sent, self._stream = sent, stream

    def _column(self, name: str) -> pa.Array:
        return self._sent.column(self._stream.schema.get_field_index(name))

    def constant(self, name: str) -> Any:
        """The key, a label, the shot or the unit."""
        return self._column(name).values[0].as_py()

    @property
    def trigger(self) -> int | None:
        """The time that `t` counts from."""
        zero: int | None = self._column("t").values[0].value
        return zero

    @property
    def spacing(self) -> Spacing | None:
        period = self._sent.column(self._sent.num_columns - 1).values[0].as_py()
        return Spacing(self._column("time").values[0].value, period, self.rows) if period else None

    def spelled(self, name: str) -> pa.Array:
        """A column with a value for each row."""
        column = self._column(name)
        if name == "time":
            return self._stream.times(spacing) if (spacing := self.spacing) else column.values
        if name == "t":
            zero = self.trigger
            return pa.nulls(self.rows, pa.float64()) if zero is None else self._stream.since(self.spelled("time"), zero)
        if self._stream.is_scaled(name):
            nulls = column.is_null().to_numpy(zero_copy_only=False) if column.null_count else None
            return pa.array(self.scale_into(np.empty(self.rows)), mask=nulls)
        if isinstance(column, pa.RunEndEncodedArray):
            return self._stream.repeat(column.values[0], self.rows)
        return column

    def scale_into(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """Computes the values of counts as the daemon would, to the last bit. A null becomes NaN."""
        slope, intercept = (self._sent.column(self._sent.num_columns - back).values[0].as_py() for back in (3, 2))
        with np.errstate(all="ignore"):
            np.multiply(self._column("value").to_numpy(zero_copy_only=False), slope, out=values, dtype=np.float64)
            if intercept:  # adding zero would turn -0 into 0
                values += intercept
        return values


class Stream:
    """The batches of an answer to `compact=2`. They share the memory of the columns that they have alike."""

    def __init__(self, response: HTTPResponse) -> None:
        reader = pa.ipc.open_stream(_WholeReads(response))
        metadata = reader.schema.metadata or {}
        self.shots: list[str] = json.loads(metadata.get(b"shots", "[]"))
        self.corrections: list[str] = [each for each in metadata.get(b"corrections", b"").decode().split(",") if each]
        self._metadata, self._scaled = metadata, b"scaled" in metadata
        # The period, and before it any slope and intercept, follow the columns of the result.
        self.schema = pa.schema(map(self._plain_field, list(reader.schema)[: -3 if self._scaled else -1]))
        self.batches = [Batch(batch, self) for batch in reader if batch.num_rows]
        if response.read():
            raise ValueError("the stream goes on after its end marker")
        self._texts: dict[str | None, pa.Array] = {}
        self._times: dict[Spacing, pa.Array] = {}
        self._seconds: dict[tuple[int, int, int], tuple[pa.Array, pa.Array]] = {}

    def _plain_field(self, field: pa.Field) -> pa.Field:
        if pa.types.is_run_end_encoded(field.type):
            return field.with_type(pa.float64() if field.name == "t" else field.type.value_type)
        return field.with_name("value").with_type(pa.float64()) if self._scaled else field

    def axes(self, field: str, count: int) -> list[str]:
        """The names of the dimensions of an array."""
        named = json.loads(self._metadata.get(f"axes.{field}".encode(), "[]"))
        return named if len(named) == count else [f"{field}_{number}" for number in range(count)]

    def is_scaled(self, name: str) -> bool:
        """Whether a column came as counts."""
        return self._scaled and name == "value"

    def repeat(self, text: pa.Scalar, rows: int) -> pa.Array:
        known = self._texts.get(key := text.as_py())
        if known is None or len(known) < rows:
            known = self._texts[key] = pa.repeat(text, rows)
        return known[:rows]

    def times(self, spacing: Spacing) -> pa.Array:
        if spacing not in self._times:
            nanoseconds = spacing.start + spacing.period * np.arange(spacing.rows, dtype=np.int64)
            self._times[spacing] = pa.array(nanoseconds).view(pa.timestamp("ns"))
        return self._times[spacing]

    def since(self, times: pa.Array, zero: int) -> pa.Array:
        key = (zero, times[0].value, len(times))
        if key not in self._seconds or not self._seconds[key][0].equals(times):
            self._seconds[key] = times, pa.array((times.to_numpy().view(np.int64) - zero) / 1e9)
        return self._seconds[key][1]


def joined_spacings(batches: list[Batch], since_trigger: bool) -> list[Spacing] | None:
    """The times of a series in as few parts as can hold them, or None if some are not evenly spaced."""
    joined: list[Spacing] = []
    for batch in batches:
        if (spacing := batch.spacing) is None:
            return None
        start = spacing.start - ((batch.trigger or 0) if since_trigger else 0)
        if joined and (last := joined[-1]).period == spacing.period and last.start + last.period * last.rows == start:
            joined[-1] = last._replace(rows=last.rows + spacing.rows)
        else:
            joined.append(spacing._replace(start=start))
    return joined


class _WholeReads:
    """Fails where a stream stops before its end marker. Between two batches, pyarrow would take that for the end."""

    closed = False

    def __init__(self, response: HTTPResponse) -> None:
        self._response = response

    def read(self, size: int) -> pa.Buffer:
        data = pa.allocate_buffer(size)  # the response's own read would copy a batch twice more
        if (missing := size - self._response.readinto(memoryview(data).cast("B"))) > 0:
            raise IncompleteRead(b"", missing)
        return data
