"""Users' arrays, frames and times, as the daemon takes them."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Moment = str | int | datetime.date | np.datetime64

_BODY_BYTES = 4 << 20


def encode_moment(moment: Moment | None) -> str | int | None:
    """A date is its midnight in UTC, and NumPy's times are UTC. Other text, such as "-1h", is left to the daemon."""
    if isinstance(moment, datetime.datetime):
        if moment.tzinfo is None:
            raise ValueError(f"{moment} has no zone: give it a tzinfo")
        return moment.isoformat()
    if isinstance(moment, datetime.date) or (isinstance(moment, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", moment)):
        return f"{moment}T00:00:00Z"
    if isinstance(moment, np.integer):
        return int(moment)
    if isinstance(moment, np.datetime64):
        return f"{moment.astype('datetime64[ns]')}Z"
    return moment


def nanoseconds(moment: Moment) -> int:
    encoded = encode_moment(moment)
    now = datetime.datetime.now(datetime.timezone.utc).timestamp()
    if isinstance(moment, int | np.integer) and any(1.01e9 < moment / each < now + 1e8 for each in (1, 1e3, 1e6)):
        raise ValueError(f"{moment} is in 1970 as nanoseconds, and recent in a coarser unit: give a datetime")
    return int(pa.scalar(encoded).cast(pa.timestamp("ns", "UTC")).value)


def times_after(zero: int, t: Any) -> NDArray[np.int64]:
    """The times that lie so many seconds, or so many timedeltas, after one."""
    offsets = np.asarray(t)
    if offsets.dtype.kind not in "mfiu" or np.isnan(offsets).any():
        raise ValueError("t is seconds or timedeltas, none of which is missing")
    if offsets.dtype.kind == "m":
        return zero + offsets.astype("timedelta64[ns]").astype(np.int64)
    if (np.abs(offsets) > 1e9).any():
        raise ValueError("t counts from a trigger, and some of it is decades away: for times since 1970, give time=")
    exact = offsets.astype(np.float64) * 1e9
    rounded = np.round(exact)
    if exact.ndim == 1 and ((np.diff(rounded) == 0) & (np.abs(np.diff(exact)) > 1e-3)).any():
        raise ValueError("some of t is less than a nanosecond apart: store such a record as one sample of an array")
    return zero + rounded.astype(np.int64)


def _column(values: Any) -> pa.Array:
    if isinstance(getattr(values, "dtype", None), np.dtype) and not hasattr(values, "to_numpy"):
        values = np.asanyarray(values)  # such as a dataset of h5py
    if not isinstance(values, np.ndarray):
        return pa.array(values)
    flat = values.ravel() if values.dtype.isnative else values.ravel().astype(values.dtype.newbyteorder())
    column = pa.array(flat)
    for length in reversed(values.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, length)
    return column


def _from_pandas(frame: Any) -> pa.Table:
    if frame.index.name == "time" or (frame.index.dtype.kind == "M" and "time" not in frame):
        frame = frame.rename_axis("time").reset_index()
    # A float's NaN stays one, where Arrow would take it for a null.
    floats = {name: isinstance(dtype, np.dtype) and dtype.kind == "f" for name, dtype in frame.dtypes.items()}
    return pa.table({str(name): pa.array(frame[name], from_pandas=not floats[name]) for name in frame})


def frame_as_table(frame: Any) -> pa.Table:
    """Takes a dict of arrays, a frame of pandas or polars, or a table."""
    if isinstance(frame, Mapping):
        return pa.table({name: _column(values) for name, values in frame.items()})
    if hasattr(frame, "to_arrow"):
        return frame.to_arrow()
    return frame if isinstance(frame, pa.Table) else _from_pandas(frame)


def make_table(
    data: Any,
    fields: Sequence[Mapping[str, Any]],
    constants: Mapping[str, object],
    time: Any,
    start: Moment | None,
    rate: float | None,
) -> pa.Table:
    if isinstance(data, Mapping) or hasattr(data, "to_arrow") or hasattr(data, "columns"):
        table = frame_as_table(data)
    elif names := getattr(getattr(data, "dtype", None), "names", None):  # a compound array, as HDF5 has them
        table = frame_as_table({name: data[name] for name in names})
    elif len(fields) == 1:
        table = pa.table({fields[0]["name"]: _column(np.asanyarray(data))})
    else:
        raise ValueError(f"the topic has the fields {[field['name'] for field in fields]}, so give a dict of arrays")
    if (start is None) != (rate is None) or (time is not None) + (rate is not None) + (
        "time" in table.schema.names
    ) > 1:
        raise ValueError("give one of: a column named time, time=, or start= with rate=")
    if start is not None and rate is not None:
        if not 0 < rate <= 1e9:
            raise ValueError(f"a rate of {rate} is not above 0 and at most 1e9")
        time = nanoseconds(start) + np.round(np.arange(table.num_rows) * 1e9 / rate).astype("int64")
    if time is not None:
        column = _column(time)
        # Times that were worked out here are nanoseconds beyond doubt, which a user's integers are not.
        table = table.append_column("time", column.cast(pa.timestamp("ns", "UTC")) if rate is not None else column)
    if "time" not in table.schema.names and table.num_rows > 1:
        raise ValueError("the rows would all have the time of their arrival: give time=, t=, or start= with rate=")
    if "time" in table.schema.names and pa.types.is_floating(table["time"].type):
        raise ValueError(
            "times are datetimes or integer nanoseconds since 1970, and not floats: for seconds in a shot, give t="
        )
    for name, value in constants.items():
        if value is not None:
            table = table.select([other for other in table.schema.names if other != name])
            table = table.append_column(name, pa.repeat(str(value), table.num_rows))
    return table


def split(table: pa.Table) -> Iterator[pa.Table]:
    """The rows in order, in parts that are each small enough for one request."""
    if table.nbytes > _BODY_BYTES and table.num_rows > 1:
        yield from split(table.slice(0, table.num_rows // 2))
        yield from split(table.slice(table.num_rows // 2))
    elif table.num_rows:
        yield table


def encode_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue().to_pybytes())
