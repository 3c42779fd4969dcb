"""An xarray dataset, taken apart into the series of a topic."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: "ns nsec nanosecond",
        1e-6: "us µs μs usec microsecond",
        1e-3: "ms msec millisecond",
        1.0: "s sec second",
        60.0: "min minute",
        3600.0: "h hr hour",
        86400.0: "d day",
    }.items()
    for spelling in spellings.split()
}


class Signal(NamedTuple):
    """The samples of one series. It may have its times, or its seconds from a trigger."""

    data: Any
    # The key, the labels, the shot and the unit, as far as they are known.
    names: dict[str, Any]
    time: Any = None
    t: Any = None
    units: Mapping[str, str] = {}


def is_xarray(data: Any) -> bool:
    return hasattr(data, "coords") and hasattr(data, "dims")


def signals_of(data: Any, topic: Mapping[str, Any], given: Mapping[str, Any]) -> list[Signal]:
    """The variables are the topic's fields. Where it has only one, they may also be its series, named by their keys.

    A key, a label or a shot that is given counts in place of the data's own.
    """
    fields = {field["name"]: field for field in topic["fields"]}
    variables = dict(data.data_vars) if hasattr(data, "data_vars") else {data.name: data}
    if set(variables) <= set(fields):
        return list(_split(variables, topic, {}, given))
    if len(fields) > 1:
        raise ValueError(
            f"{topic['name']} has the fields {list(fields)}, and not {sorted(map(str, variables - fields.keys()))}"
        )
    signals: list[Signal] = []
    for name, variable in variables.items():
        own = {column: variable.attrs[column] for column in _naming(topic) if column in variable.attrs}
        if topic["key"] != "shot_id" and name is not None:
            own.setdefault(topic["key"], name)
        signals += _split({next(iter(fields)): variable}, topic, own, given)
    if len({tuple(sorted(signal.names.items())) for signal in signals}) < len(signals):
        raise ValueError(
            f"the variables {list(variables)} would be one series of {topic['name']}: write each by itself"
        )
    return signals


def _naming(topic: Mapping[str, Any]) -> list[str]:
    return [topic["key"], *topic.get("labels", []), "shot_id"]


def _split(
    variables: Mapping[Any, Any], topic: Mapping[str, Any], assumed: Mapping[str, Any], given: Mapping[str, Any]
) -> Iterator[Signal]:
    """Yields a signal for each place along the dimensions that tell series or shots apart."""
    first = next(iter(variables.values()))
    naming = [name for name in (*_naming(topic), "unit") if name in first.coords]
    outer = list(dict.fromkeys(dimension for name in naming for dimension in first[name].dims))
    clock = _clock(first, outer)
    if clock in outer:
        raise ValueError(f"the series changes along {clock}, so write data.to_dataframe().reset_index()")
    for name in given:
        if name in naming and len(set(first[name].values.ravel())) > 1:
            raise ValueError(f"the data has several of {name}, which the one that is given would merge: leave that out")
    units = {name: unit_of(variable) for name, variable in variables.items() if unit_of(variable)}
    for place in itertools.product(*(range(first.sizes[dimension]) for dimension in outer)):
        chosen = {name: variable.isel(dict(zip(outer, place, strict=True))) for name, variable in variables.items()}
        one = next(iter(chosen.values()))
        names = {name: one[name].item() for name in naming}
        names = {name: value for name, value in names.items() if value == value and value not in (None, "")}
        arrays = {name: _in_order(variable, clock, topic, name) for name, variable in chosen.items()}
        yield Signal(arrays, {**assumed, **names, **given}, *_times(one, clock), units)


def _clock(variable: Any, outer: list[Any]) -> Any:
    """The dimension of time, which its name or its type tells."""
    for dimension in variable.dims:
        if re.fullmatch(r"(t|time)(_.*)?", str(dimension)) or variable[dimension].dtype.kind in "mM":
            return dimension
    if others := [dimension for dimension in variable.dims if dimension not in outer]:
        return others[0]
    raise ValueError(f"{variable.name} has no dimension of time")


def _in_order(variable: Any, clock: Any, topic: Mapping[str, Any], name: str) -> Any:
    """Puts time first, and then the axes in the topic's order if the variable has their names."""
    axes = next(field.get("axes", []) for field in topic["fields"] if field["name"] == name)
    return variable.transpose(clock, *(axes if set(axes) <= set(variable.dims) else []), ...).values


def _times(variable: Any, clock: Any) -> tuple[Any, Any]:
    """Returns the times, or else the seconds from a trigger, or neither."""
    if clock not in variable.coords:
        return None, None
    axis = variable[clock]
    if axis.dtype.kind == "M":
        return axis.values, None
    if axis.dtype.kind == "m":
        return None, axis.values
    return None, (axis if unit_of(axis) or re.fullmatch(r"t(_.*)?", str(clock)) else None)


def unit_of(array: Any) -> str:
    """The unit among the attributes of an array of xarray or h5py, or ""."""
    attributes = getattr(array, "attrs", {})
    unit = attributes.get("units", attributes.get("unit", ""))
    return (unit.decode() if isinstance(unit, bytes) else str(unit)).strip()


def in_seconds(t: Any) -> Any:
    """Heeds the unit that an array of times may have."""
    unit = unit_of(t)
    if not unit or np.asarray(t).dtype.kind == "m":
        return t
    seconds = _SECONDS.get(unit.lower(), _SECONDS.get(unit.lower().removesuffix("s")))
    if seconds is None:
        raise ValueError(f"t is in {unit!r}, which is no known unit of time: convert it to seconds")
    return np.asarray(t, np.float64) * seconds


def signal_of(data: Any, topic: Mapping[str, Any], names: dict[str, Any], whole: Any) -> Signal:
    """Takes data that is no xarray, with the units of its arrays. It may be one column of a whole array."""
    arrays = data if isinstance(data, Mapping) else {topic["fields"][0]["name"]: whole}
    return Signal(data, names, units={name: unit_of(array) for name, array in arrays.items() if unit_of(array)})


def with_units(table: pa.Table, units: Mapping[str, str]) -> pa.Table:
    """The daemon then keeps each unit or checks it."""
    fields = [
        field.with_metadata({"unit": units[field.name]}) if field.name in units else field for field in table.schema
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields)) if units else table
