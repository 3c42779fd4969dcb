"""The samples of a read, in the forms that other libraries take."""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas
    import polars
    import xarray


class Result:
    """A row a sample, series by series in time order. Times are UTC."""

    def __init__(self, table: pa.Table, labels: int) -> None:
        names = table.schema.names
        self._table, self._naming = table, names[1 : 2 + labels]
        self.fields: list[str] = [name for name in names[2 + labels :] if name not in ("shot_id", "unit", "t")]

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def __repr__(self) -> str:
        return f"<ingestd.Result: {len(self):,} samples of {len(self._series)} series, {', '.join(self.fields)}>"

    @property
    def units(self) -> dict[str, str]:
        """By column. Where series differ, only the column `unit` tells."""
        given = {field.name: (field.metadata or {}).get(b"unit") for field in self._table.schema}
        return {name: unit.decode() for name, unit in given.items() if unit}

    def to_arrow(self) -> pa.Table:
        """Units are in the fields' metadata."""
        return self._table

    def to_pandas(self) -> pandas.DataFrame:
        """Units are in `attrs["units"]`. Integers and bools that have a null get pandas' nullable types."""
        import pandas

        frame = self._table.to_pandas()
        for name in self.fields:
            if (column := self._table[name]).null_count and not pa.types.is_floating(column.type):
                frame[name] = pandas.array(column, dtype=pandas.ArrowDtype(column.type))
        frame.attrs["units"] = self.units
        return frame

    def to_polars(self) -> polars.DataFrame:
        """Polars has no place for units but the column `unit`; see `units`."""
        import polars

        return polars.DataFrame(self._table)

    def to_numpy(self, field: str | None = None) -> NDArray[Any]:
        """A row a series, and a column a time. What a series lacks is NaN."""
        if field is None and len(self.fields) > 1:
            raise ValueError(f"name one of the fields {self.fields}")
        return self._grid(field or self.fields[0])

    def to_xarray(self) -> xarray.Dataset:
        """Each field over series and over `t`, or `time` without a shot. Units are in `attrs["units"]`."""
        import xarray

        axis, (ticks, places) = self._axis, self._alignment
        names = {name: [key[at] for key in self._series] for at, name in enumerate(self._naming)}
        varying = [name for name, values in names.items() if len(set(values)) > 1] or self._naming[:1]
        series = varying[0] if len(varying) == 1 else "series"
        coordinates: dict[str, Any] = {name: (series, values) for name, values in names.items()}
        coordinates[axis] = (axis, ticks, {"units": "s"} if axis == "t" else {})
        if series == "series":
            coordinates[series] = [" ".join(filter(None, key)) for key in self._series]
        if "unit" in self._table.schema.names:
            coordinates["unit"] = (series, [batches[0]["unit"][0].as_py() for batches in self._series.values()])
        if axis == "t" and places is None and self._is_shared("time"):
            coordinates["time"] = (axis, self._first_series("time"))
        variables = {}
        for name in self.fields:
            grid = self._grid(name)
            dimensions = (series, axis, *(f"{name}_{number}" for number in range(grid.ndim - 2)))
            variables[name] = (dimensions, grid, {"units": self.units[name]} if name in self.units else {})
        return xarray.Dataset(variables, coordinates)

    @functools.cached_property
    def _series(self) -> dict[tuple[str | None, ...], list[pa.RecordBatch]]:
        """The daemon never puts two series in one batch."""
        by_series = itertools.groupby(self._table.to_batches(), lambda b: tuple(b[n][0].as_py() for n in self._naming))
        return {key: list(batches) for key, batches in by_series}

    @property
    def _axis(self) -> str:
        return "t" if "t" in self._table.schema.names and not self._table["t"].null_count else "time"

    def _column(self, batches: list[pa.RecordBatch], name: str) -> pa.ChunkedArray:
        return pa.chunked_array([batch[name] for batch in batches], self._table[name].type)

    def _first_series(self, name: str) -> NDArray[Any]:
        return _numbers(self._column(next(iter(self._series.values()), []), name))

    def _is_shared(self, name: str) -> bool:
        columns = (self._column(batches, name) for batches in self._series.values())
        return all(one.equals(other) for one, other in itertools.pairwise(columns))

    @functools.cached_property
    def _alignment(self) -> tuple[NDArray[Any], list[NDArray[Any]] | None]:
        """Every time, and where each series' samples are among them, unless all have the same."""
        if self._is_shared(self._axis):
            return self._first_series(self._axis), None
        own = [_numbers(self._column(batches, self._axis)) for batches in self._series.values()]
        if any(len(np.unique(times)) < len(times) for times in own):
            raise ValueError("a series has two samples at one time, and so fits no grid: use to_pandas()")
        ticks = np.unique(np.concatenate(own))
        return ticks, [np.searchsorted(ticks, times) for times in own]

    def _grid(self, name: str) -> NDArray[Any]:
        (ticks, places), values = self._alignment, _numbers(self._table[name])
        shape = (len(self._series), len(ticks), *values.shape[1:])
        if places is None:
            return values.reshape(shape)
        grid = np.full(shape, np.nan, np.result_type(values, np.float32))
        rows = np.repeat(np.arange(len(places)), [len(each) for each in places])
        grid[rows, np.concatenate(places)] = values
        return grid


def _numbers(column: pa.ChunkedArray) -> NDArray[Any]:
    """An array a row becomes further dimensions, with NaN where it is short or null."""
    if not (pa.types.is_list(column.type) or pa.types.is_fixed_size_list(column.type)):
        return np.asarray(column.to_numpy())
    lists = column.combine_chunks()
    items, lengths = _numbers(pa.chunked_array([lists.flatten()])), lists.value_lengths().fill_null(0).to_numpy()
    shape = (len(lists), lengths.max(initial=0), *items.shape[1:])
    if (lengths == shape[1]).all():
        return items.reshape(shape)
    padded = np.full(shape, np.nan, np.result_type(items, np.float32))
    padded[np.arange(shape[1]) < lengths[:, None]] = items
    return padded
