"""The arguments that select samples, as a route's parameters."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .tables import Moment, encode_moment

Text = str | int
Texts = Text | Iterable[Text]
# A number is seconds, and text has its unit, as in "250us".
Duration = str | float | datetime.timedelta | np.timedelta64


def several(values: Texts | None) -> list[Text]:
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def chosen(name: str, values: Texts | None) -> list[str]:
    listed = [str(value) for value in several(values)]
    if values is not None and not listed:  # the daemon would take no parameter to mean all
        raise ValueError(f"{name} is empty; leave it out to select every {name}")
    return listed


def select(
    shot: Texts | None,
    key: Texts | None,
    labels: Mapping[str, Texts] | None,
    start: Moment | None = None,
    end: Moment | None = None,
    t0: float | None = None,
    t1: float | None = None,
) -> dict[str, Any]:
    return {
        "shot": chosen("shot", shot),
        "key": chosen("key", key),
        "label": [f"{name}={value}" for name, values in (labels or {}).items() for value in chosen(name, values)],
        "from": encode_moment(start),
        "to": encode_moment(end),
        "t0": t0,
        "t1": t1,
    }


def view(as_of: Moment | None, as_recorded: bool, allow_partial: bool) -> dict[str, Any]:
    """The parameters that say which corrections apply, and whether a part will do."""
    return {"as_of": encode_moment(as_of), "as_recorded": as_recorded, "allow_partial": allow_partial}


def encode_duration(duration: Duration | None) -> str | None:
    if duration is None or isinstance(duration, str):
        return duration
    if isinstance(duration, datetime.timedelta):  # one of pandas has nanoseconds too
        return f"{duration // datetime.timedelta(microseconds=1) * 1000 + getattr(duration, 'nanoseconds', 0)}ns"
    if isinstance(duration, np.timedelta64):
        return f"{int(duration.astype('timedelta64[ns]').astype('int64'))}ns"
    return f"{round(float(duration) * 1e9)}ns"
