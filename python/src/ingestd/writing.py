"""The call that stores samples."""

from __future__ import annotations

import json
import uuid
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from . import datasets
from .refusals import Refusals
from .selection import Text, Texts, several
from .tables import Moment, encode_table, make_table, nanoseconds, split, times_after
from .transport import Calls, Error, RefusedRowsError


class Writing(Calls):
    def write(
        self,
        topic: str,
        data: Any,
        *,
        key: Texts | None = None,
        labels: Mapping[str, Text] | None = None,
        shot: Text | None = None,
        time: Any = None,
        t: Any = None,
        start: Moment | None = None,
        rate: float | None = None,
        replace: bool = False,
        why: str = "",
    ) -> str | None:
        """Stores a frame, an Arrow table, an xarray dataset, a dict of arrays, or the array of a topic's only field.

        With a list of keys, an array has a column for each. Times come from a column or index named `time`, from
        `time`, from `start` and `rate`, or from `t`, which is seconds after the shot's trigger or after `start`.
        It returns once all is on the daemon's disk, and stores nothing twice.

        With `replace`, the samples are a new version of their series in their shot, and it returns the correction's id.
        """
        described = self._describe(topic)
        given = {name: value for name, value in {"shot_id": shot, **(labels or {})}.items() if value is not None}
        parts = []
        for signal in _signals(data, described, key, given):
            if time is not None or t is not None or rate is not None:
                signal = signal._replace(time=time, t=t)
            if signal.t is None:
                table = make_table(signal.data, described["fields"], signal.names, signal.time, start, rate)
            elif signal.time is None:
                zero = self._zero(described, signal.names.get("shot_id")) if start is None else nanoseconds(start)
                times = times_after(zero, datasets.in_seconds(signal.t))
                table = make_table(signal.data, described["fields"], signal.names, times.astype("M8[ns]"), None, rate)
            else:
                raise ValueError("give one of time= and t=")
            parts.append((datasets.with_units(table, signal.units), signal.names.get(described["key"])))
        if replace:
            return self._replace(topic, parts, why)
        self._store(("samples", topic), parts)
        return None

    def _describe(self, topic: str) -> dict[str, Any]:
        described = next((t for t in self.topics() if topic in (t["name"], *t.get("aliases", []))), None)
        if described is None or "fields" not in described:
            self._transport.json("keys", topic)  # for the daemon's error, which offers a near name
            raise Error(f"{topic} takes no samples")
        return described

    def _zero(self, topic: Mapping[str, Any], shot: object) -> int:
        """The time that a shot's `t` counts from."""
        found = [] if shot is None else self._transport.json("shots", topic["name"].partition(".")[0], shot=str(shot))
        if not found or not (zero := found[0]["trigger"] or found[0]["start"]):
            raise ValueError("the times are in seconds, so give shot= with a shot that has been announced, or start=")
        return nanoseconds(zero)

    def _store(self, route: Sequence[str], parts: Sequence[tuple[pa.Table, Text | None]]) -> None:
        refusals = Refusals()
        for table, key in parts:
            rows_before = 0
            for part in split(table):
                headers = {"Content-Type": "application/vnd.apache.arrow.stream", "Idempotency-Key": str(uuid.uuid4())}
                try:
                    self._transport.post(*route, body=encode_table(part), headers=headers)
                except RefusedRowsError as error:
                    refusals.add(error, key, rows_before, part.num_rows)
                rows_before += part.num_rows
        refusals.raise_if_any(sum(table.num_rows for table, _ in parts))

    def _replace(self, topic: str, parts: Sequence[tuple[pa.Table, Text | None]], why: str) -> str:
        shots: set[str | None] = set()
        for table, _ in parts:
            named = "shot_id" in table.schema.names
            shots.update(table["shot_id"].cast(pa.string()).unique().to_pylist() if named else [None])
        if not shots or None in shots:
            raise ValueError(
                "replace works on the samples of a shot, so give some, with shot= or a shot_id in each row"
            )
        version = self._transport.call("POST", "versions", topic, body={})["version"]
        try:
            self._store(("versions", topic, version, "samples"), parts)
        except RefusedRowsError as error:
            raise Error(f"nothing was replaced, since some rows were refused: {error}", 400, error.refusals) from None
        commit = {"shots": list(shots), "samples": sum(table.num_rows for table, _ in parts), "why": why}
        answer = self._transport.post(
            "versions", topic, version, "commit", body=json.dumps(commit).encode(), headers={}
        )
        outcome = json.loads(answer)
        for warning in outcome.get("warnings", []):
            warnings.warn(warning, stacklevel=3)
        return str(outcome["id"])


def _signals(data: Any, topic: Mapping[str, Any], key: Texts | None, given: dict[str, Any]) -> list[datasets.Signal]:
    keys = several(key)
    if datasets.is_xarray(data):
        if len(keys) > 1:
            raise ValueError(f"an xarray dataset names its keys itself, in a coordinate {topic['key']}")
        return datasets.signals_of(data, topic, given | ({topic["key"]: keys[0]} if keys else {}))
    if key is None or keys == [key]:
        return [datasets.signal_of(data, topic, given | ({topic["key"]: key} if keys else {}), data)]
    columns = list(np.moveaxis(np.asanyarray(data), 1, 0)) if np.ndim(data) > 1 else list(data)
    if len(columns) != len(keys):
        raise ValueError(f"there are {len(keys)} keys for {len(columns)} columns")
    named = zip(columns, keys, strict=True)
    return [datasets.signal_of(column, topic, given | {topic["key"]: each}, data) for column, each in named]
