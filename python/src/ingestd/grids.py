"""What the xarray forms of a result have in common."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import xarray


class Trace(NamedTuple):
    """One field of one series, over times of its own."""

    name: str
    # "t" or "time".
    clock: str
    ticks: NDArray[Any]
    values: NDArray[Any]
    axes: Sequence[str]
    attrs: dict[str, Any]


def side_by_side(traces: Iterable[Trace], attrs: Mapping[str, Any]) -> xarray.Dataset:
    """Traces with the same times share a dimension, named after the first of them unless it is the only one."""
    import xarray

    listed, taken = list(traces), {"t", "time"}
    taken.update(axis for trace in listed for axis in trace.axes)
    names = [_free_name(trace.name, taken) for trace in listed]
    leaders: list[int] = []
    for trace in listed:
        leaders.append(next((at for at in set(leaders) if _same_times(listed[at], trace)), len(leaders)))
    clocks = {at: listed[at].clock for at in leaders}
    if len(clocks) > 1:
        clocks = {at: _free_name(f"{clock}_{names[at]}", taken) for at, clock in clocks.items()}
    lengths: dict[str, int] = {}
    variables = {}
    for name, trace, leader in zip(names, listed, leaders, strict=True):
        shape = zip(trace.axes, trace.values.shape[1:], strict=True)
        axes = [axis if lengths.setdefault(axis, length) == length else f"{axis}_{name}" for axis, length in shape]
        variables[name] = ((clocks[leader], *axes), trace.values, trace.attrs)
    seconds = {"t": {"units": "s"}}
    coordinates = {name: (name, listed[at].ticks, seconds.get(listed[at].clock, {})) for at, name in clocks.items()}
    return xarray.Dataset(variables, coordinates, attrs)


def _same_times(one: Trace, other: Trace) -> bool:
    return one.clock == other.clock and np.array_equal(one.ticks, other.ticks)


def _free_name(text: str, taken: set[str]) -> str:
    """A name that NetCDF, HDF5 and Zarr all take, and that nothing else has."""
    name = re.sub(r"[^\w.+-]|^\W", "_", text)
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def shot_attributes(shot: Mapping[str, Any]) -> dict[str, Any]:
    """What is known of a shot, as attributes that NetCDF takes. That has no bools, so those become 0 and 1."""
    known = {name: shot[name] for name in ("shot_id", "start", "trigger", "end") if shot.get(name)}
    for name, value in shot.get("attributes", {}).items():
        known[name] = np.int8(value) if isinstance(value, bool) else _storable(value)
    if notes := shot.get("notes"):
        known["notes"] = "\n".join(f"{note['time']} {note['by']}: {note['text']}" for note in notes)
    return known


def _storable(value: Any) -> Any:
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def along_shots(shots: Sequence[Mapping[str, Any]]) -> dict[str, NDArray[Any]]:
    """Each attribute of several shots as an array. What a shot lacks is NaN among numbers, and empty among texts."""
    known = [shot_attributes(shot) for shot in shots]
    arrays = {}
    for name in dict.fromkeys(name for each in known for name in each if name not in ("shot_id", "notes")):
        is_text = any(isinstance(each.get(name), str) for each in known)
        values = [each.get(name, "" if is_text else np.nan) for each in known]
        arrays[name] = texts(map(str, values)) if is_text else np.array(values)
    return arrays


def texts(values: Iterable[str | None]) -> NDArray[Any]:
    """Zarr has no standard form for NumPy's own strings."""
    return np.array(list(values), dtype=object)
