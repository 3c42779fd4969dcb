"""The samples of a read, in the forms that other libraries take."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import grids
from .compact import Batch, Stream, joined_spacings

if TYPE_CHECKING:
    import pandas
    import polars
    import xarray


# A series is named by its key and its labels.
Name = tuple[str | None, ...]


class Asked(NamedTuple):
    """What a read selected, which its rows cannot tell where something has no samples."""

    shots: Sequence[str]
    keys: Sequence[str]
    labels: Mapping[str, Sequence[str]]
    raw: bool = False


class Origin(NamedTuple):
    """Where a result came from."""

    topic: str
    as_of: str
    # The parameters that repeat the read.
    query: str
    # Asks the daemon for the moments, attributes and notes of some shots.
    describe_shots: Callable[[list[str]], list[dict[str, Any]]]


class Result:
    """A row a sample: shot by shot and series by series as they were asked for, and then in time order (UTC)."""

    def __init__(self, stream: Stream, batches: list[Batch], labels: int, asked: Asked, origin: Origin) -> None:
        self._origin, self.topic = origin, origin.topic
        # The ids of the corrections that shaped the read, and the as_of that repeats it.
        self.corrections: list[str] = stream.corrections
        self.as_of: str = origin.as_of
        # The read, as a proposal's evidence names it.
        self.citation = f"{origin.topic}?{origin.query}"
        self._stream, self._schema, self._batches = stream, stream.schema, batches
        names = self._schema.names
        self._naming, self._asked = names[1 : 2 + labels], asked
        self.fields: list[str] = [name for name in names[2 + labels :] if name not in ("shot_id", "unit", "t")]

    def __len__(self) -> int:
        return sum(batch.rows for batch in self._batches)

    def __repr__(self) -> str:
        shots = f" in {len(self.shots)} shots" if len(self.shots) > 1 else ""
        return f"<ingestd.Result: {len(self):,} samples of {len(self._names)} series{shots}, {', '.join(self.fields)}>"

    @property
    def series(self) -> list[dict[str, str | None]]:
        """The key and labels of each series, in the order of the rows of `to_numpy`."""
        return [dict(zip(self._naming, name, strict=True)) for name in self._names]

    @property
    def shots(self) -> list[str]:
        """The shots that were asked for, even those with no samples, or else the shots of the samples. In order."""
        return [shot for shot in self._batches_by_shot if shot is not None]

    def by_shot(self) -> dict[str | None, Result]:
        """A result for each shot, in order. Samples of no shot are under None."""
        results = {}
        for shot, batches in self._batches_by_shot.items():
            asked = self._asked._replace(shots=[] if shot is None else [shot])
            if shot is not None and "shot_id" in self._naming:  # the keys name the other shots too
                asked = asked._replace(keys=[])
            results[shot] = Result(self._stream, batches, len(self._naming) - 1, asked, self._origin)
        return results

    @property
    def units(self) -> dict[str, str]:
        """By column. Where series differ, only the column `unit` tells."""
        given = {field.name: (field.metadata or {}).get(b"unit") for field in self._schema}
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
        """A row a series, and a column a time. What a series lacks is NaN.

        An array has no names, so it is refused where a row could be taken for another: for several shots, and where
        a key, a pattern or a label that was asked for has no samples.
        """
        if field is None and len(self.fields) > 1:
            raise ValueError(f"name one of the fields {self.fields}")
        if len(self._layers) > 1:
            raise ValueError(f"an array would mix the shots {self.shots}: use by_shot(), to_xarray() or to_pandas()")
        if len(self) and (absent := self._absent()):
            raise ValueError(f"{absent} have no samples here, so other keys would take their rows: use to_xarray()")
        self._series_units()  # which refuses a series whose unit changes
        return self._grid(field or self.fields[0])

    def to_xarray(self, *, separate: bool = False) -> xarray.Dataset:
        """Each field over series and over `t`, or `time` without a shot. Units are in `attrs["units"]`.

        Samples of several shots that were asked for have `shot_id` as their first dimension. With `separate`, each
        series is a variable over times of its own, which suits series of different rates.
        """
        import xarray

        if separate:
            return grids.side_by_side(self.traces(), self.attributes())
        axis, (ticks, places) = self._axis, self._alignment
        names = {column: [name[at] for name in self._names] for at, column in enumerate(self._naming)}
        varying = [column for column, values in names.items() if len(set(values)) > 1] or self._naming[:1]
        series = varying[0] if len(varying) == 1 else "series"
        coordinates: dict[str, Any] = {column: (series, grids.texts(values)) for column, values in names.items()}
        coordinates[axis] = (axis, ticks, {"units": "s"} if axis == "t" else {})
        if series == "series":
            coordinates[series] = grids.texts(" ".join(filter(None, name)) for name in self._names)
        if "unit" in self._schema.names:
            coordinates["unit"] = (series, grids.texts(self._series_units()))
        if axis == "t" and places is None and self._is_shared("time"):
            coordinates["time"] = (axis, self._first_row("time"))
        outer = [series]
        if len(self._layers) > 1:
            outer, coordinates["shot_id"] = ["shot_id", series], grids.texts(self._batches_by_shot)
        variables = {}
        for name in self.fields:
            grid = self._grid(name)
            dimensions = (*outer, axis, *self._stream.axes(name, grid.ndim - len(outer) - 1))
            variables[name] = (dimensions, grid, {"units": self.units[name]} if name in self.units else {})
        if len(self._asked.shots) > 1 and "shot_id" in coordinates:
            along, shots = (series, names["shot_id"]) if "shot_id" in names else ("shot_id", coordinates["shot_id"])
            taken = {*coordinates, *variables, *(each for variable in variables.values() for each in variable[0])}
            for name, values in grids.along_shots(self._origin.describe_shots([str(shot) for shot in shots])).items():
                coordinates[f"shot_{name}" if name in taken else name] = (along, values)
        return xarray.Dataset(variables, coordinates, self.attributes())

    def attributes(self) -> dict[str, Any]:
        """Where the result came from, and if it is of one shot, all that the catalogue has of that now."""
        known = {"topic": self.topic, "as_of": self.as_of, "corrections": ",".join(self.corrections)}
        shots = self._asked.shots or (self.shots if "shot_id" in self._naming else [])
        own = grids.shot_attributes(self._origin.describe_shots([shots[0]])[0]) if len(shots) == 1 else {}
        return own | {f"ingestd_{name}": value for name, value in known.items()}

    def traces(self, prefix: str = "") -> Iterator[grids.Trace]:
        """Each field of each series, with its own times and a name that starts with the prefix."""
        if len(self._layers) > 1:
            raise ValueError(f"each series would mix the shots {self.shots}: use by_shot()")
        shot_is_plain = "shot_id" in self._naming and len(self.shots) == 1
        for name, batches in self._layers[0].items():
            ticks = _distinct(_numbers(self._column(batches, self._axis)))
            named = {column: value for column, value in zip(self._naming, name, strict=True) if value is not None}
            unit = self._unit_of(name) if "unit" in self._schema.names else None
            for field in self.fields:
                parts = [prefix, *name[shot_is_plain:], field if len(self.fields) > 1 else None]
                # A series' unit is that of its values, and not of the counts that they come from.
                own = None if self._asked.raw and field == "counts" else unit
                units = {"units": found} if (found := own or self.units.get(field)) else {}
                values = self._values(batches, field)
                axes = self._stream.axes(field, values.ndim - 1)
                yield grids.Trace(
                    ".".join(filter(None, parts)) or field, self._axis, ticks, values, axes, named | units
                )

    @functools.cached_property
    def _table(self) -> pa.Table:
        columns = ([batch.spelled(name) for name in self._schema.names] for batch in self._batches)
        return pa.Table.from_batches([pa.record_batch(each, schema=self._schema) for each in columns], self._schema)

    @functools.cached_property
    def _batches_by_shot(self) -> dict[str | None, list[Batch]]:
        """The daemon never puts two shots or two series in one batch."""
        asked: dict[str | None, list[Batch]] = {shot: [] for shot in self._asked.shots}
        return asked | _group(self._batches, lambda batch: batch.constant("shot_id"))

    @functools.cached_property
    def _layers(self) -> list[dict[Name, list[Batch]]]:
        """The series of each shot that a grid must keep apart. Otherwise one layer has them all."""
        # Times since a trigger repeat from shot to shot. Where the shot is the key, it tells the series apart already.
        apart = "t" in self._schema.names and "shot_id" not in self._naming and len(self.shots) > 1
        layers = self._batches_by_shot.values() if apart else [self._batches]
        return [_group(batches, self._name_of) for batches in layers]

    def _name_of(self, batch: Batch) -> Name:
        return tuple(batch.constant(column) for column in self._naming)

    @functools.cached_property
    def _names(self) -> list[Name]:
        names = list(dict.fromkeys(name for layer in self._layers for name in layer))
        if len(self._layers) > 1 and self._asked.keys:  # a series that the first shot lacks must not go to the end
            names.sort(key=lambda name: [not _matches(key, name[0]) for key in self._asked.keys])
        elif "shot_id" in self._naming and self._asked.shots:  # a shot with no samples keeps its place among the keys
            labels = list(dict.fromkeys(name[1:] for name in names))
            names += [(shot, *each) for shot, found in self._batches_by_shot.items() if not found for each in labels]
            places = {shot: place for place, shot in enumerate(self._batches_by_shot)}
            names.sort(key=lambda name: places[name[0]])
        return names

    def _absent(self) -> list[str]:
        """The first few series that were asked for by key, pattern or label, and have no samples."""
        keys, labels = self._asked.keys, self._asked.labels
        if "shot_id" in self._naming:
            keys = self._asked.shots or keys
        patterns = [key for key in keys if "*" in key] if keys else ["*"]
        found = {
            (key, *(name[self._naming.index(label)] or "" for label in labels))
            for name in self._layers[0]
            for key in (name[0], *(pattern for pattern in patterns if _matches(pattern, name[0])))
        }
        absent = (each for each in itertools.product(keys or patterns, *labels.values()) if each not in found)
        return [" ".join(each) for each in itertools.islice(absent, 8)]

    @functools.cached_property
    def _rows(self) -> list[list[Batch]]:
        """The batches of each row of a grid, layer by layer."""
        return [layer.get(name, []) for layer in self._layers for name in self._names]

    def _unit_of(self, name: Name) -> str | None:
        found = {batch.constant("unit") for layer in self._layers for batch in layer.get(name, [])} - {None}
        if len(found) > 1:
            raise ValueError(f"a grid would mix the units {sorted(found)} of {name[0]}: use to_pandas()")
        return next(iter(found), None)

    def _series_units(self) -> list[str | None]:
        return [self._unit_of(name) for name in self._names] if "unit" in self._schema.names else []

    @functools.cached_property
    def _axis(self) -> str:
        has_triggers = "t" in self._schema.names and all(batch.trigger is not None for batch in self._batches)
        return "t" if has_triggers else "time"

    def _column(self, batches: Iterable[Batch], name: str) -> pa.ChunkedArray:
        return pa.chunked_array([batch.spelled(name) for batch in batches], self._schema.field(name).type)

    def _first_row(self, name: str) -> NDArray[Any]:
        return _numbers(self._column(next(iter(self._rows), []), name))

    def _is_shared(self, name: str) -> bool:
        spacings = [joined_spacings(batches, since_trigger=name == "t") for batches in self._rows]
        if spacings and spacings[0] is not None and spacings.count(spacings[0]) == len(spacings):
            return True
        columns = (self._column(batches, name) for batches in self._rows)
        return all(one.equals(other) for one, other in itertools.pairwise(columns))

    @functools.cached_property
    def _alignment(self) -> tuple[NDArray[Any], list[NDArray[Any]] | None]:
        """Every time, and where each row's samples are among them, unless all rows have the same times."""
        if self._is_shared(self._axis):
            return _distinct(self._first_row(self._axis)), None
        own = [_distinct(_numbers(self._column(batches, self._axis))) for batches in self._rows]
        ticks = np.unique(np.concatenate(own))
        return ticks, [np.searchsorted(ticks, times) for times in own]

    def _values(self, batches: list[Batch], name: str) -> NDArray[Any]:
        if not self._stream.is_scaled(name):
            return _numbers(self._column(batches, name))
        values, start = np.empty(sum(batch.rows for batch in batches)), 0
        for batch in batches:  # straight into their place, with no table between
            batch.scale_into(values[start : start + batch.rows])
            start += batch.rows
        return values

    def _grid(self, name: str) -> NDArray[Any]:
        ticks, places = self._alignment
        values = self._values(list(itertools.chain.from_iterable(self._rows)), name)
        inner = (len(ticks), *values.shape[1:])
        if places is not None:
            grid = np.full((len(places), *inner), np.nan, np.result_type(values, np.float32))
            rows = np.repeat(np.arange(len(places)), [len(each) for each in places])
            grid[rows, np.concatenate(places)] = values
            values = grid
        layers = [len(self._layers)] if len(self._layers) > 1 else []
        return values.reshape((*layers, len(self._names), *inner))


def _group(batches: Iterable[Batch], by: Callable[[Batch], Any]) -> dict[Any, list[Batch]]:
    """Groups are in the order of their first batches."""
    groups: dict[Any, list[Batch]] = {}
    for batch in batches:
        groups.setdefault(by(batch), []).append(batch)
    return groups


def _distinct(times: NDArray[Any]) -> NDArray[Any]:
    """Returns the times of a series, unless one repeats. Mostly they rise, which is quicker to see."""
    if not (times[1:] > times[:-1]).all() and len(np.unique(times)) < len(times):
        raise ValueError("a series has two samples at one time, and so fits no grid: use to_pandas()")
    return times


def _matches(asked: str, key: str | None) -> bool:
    pattern = ".*".join(re.escape(part) for part in asked.split("*"))
    return re.fullmatch(pattern, key or "", re.DOTALL) is not None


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
