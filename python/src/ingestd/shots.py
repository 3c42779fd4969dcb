"""The calls that announce shots, describe them and search them."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from .selection import Text, several
from .tables import Moment, encode_moment, frame_as_table
from .transport import Calls

Attribute = str | float | bool | None

_MOMENTS = ("start", "trigger", "end")
_BODY_BYTES = 512 << 10


class Shots(Calls):
    def shots(
        self, machine: str, *, where: str | Iterable[str] = (), allow_partial: bool = False
    ) -> list[dict[str, Any]]:
        """Each shot's id, moments, attributes and notes, earliest first. `where` has conditions such as "ip>1e6"."""
        return list(self._transport.json("shots", machine, where=several(where), allow_partial=allow_partial))

    def catalogue(self, machine: str, *, where: str | Iterable[str] = (), allow_partial: bool = False) -> pa.Table:
        """The same as a table, with a row for each shot and a column for each attribute."""
        shots = self.shots(machine, where=where, allow_partial=allow_partial)
        columns = {"shot_id": pa.array([shot["shot_id"] for shot in shots], pa.string())}
        for name in _MOMENTS:
            columns[name] = pa.array([shot[name] for shot in shots], pa.string()).cast(pa.timestamp("ns", "UTC"))
        attributes = [shot.get("attributes", {}) for shot in shots]
        for name in sorted({name for each in attributes for name in each}):
            columns[name] = _attribute_column([each.get(name) for each in attributes])
        notes = [[note["text"] for note in shot.get("notes", [])] for shot in shots]
        return pa.table(columns | {"notes": pa.array(notes, pa.list_(pa.string()))})

    def shot(self, machine: str, shot: Text) -> dict[str, Any]:
        """What each feed delivered in a shot, and what is missing. Only the `verdict` "whole" means complete."""
        return dict(self._transport.json("shots", machine, shot))

    def announce(
        self,
        machine: str,
        shot: Text,
        *,
        start: Moment | None = None,
        trigger: Moment | None = None,
        end: Moment | None = None,
        amend: bool = False,
    ) -> dict[str, Any]:
        """Gives a shot some of its moments, each of which may be "now", and returns the shot.

        Moments that look like a second use of the shot's id are refused, unless `amend` is set.
        """
        moments = {"start": encode_moment(start), "trigger": encode_moment(trigger), "end": encode_moment(end)}
        body = moments | ({"amend": True} if amend else {})
        return dict(self._transport.call("PUT", "shots", machine, shot, body=body))

    @contextlib.contextmanager
    def open_shot(self, machine: str, shot: Text) -> Iterator[OpenShot]:
        """Starts a shot now, and ends it when the block does, also if that raises."""
        self.announce(machine, shot, start="now")
        try:
            yield OpenShot(self, machine, str(shot))
        finally:
            self.announce(machine, shot, end="now")

    def set_attributes(self, machine: str, shot: Text, /, **attributes: Attribute) -> dict[str, Any]:
        """Gives a shot some attributes, and returns the shot. None or NaN takes one away."""
        body = {str(shot): {name: _plain(value) for name, value in attributes.items()}}
        return dict(self._transport.call("POST", "attributes", machine, body=body)[0])

    def set_catalogue(self, machine: str, table: Any) -> None:
        """Gives many shots attributes, from a frame or a table with a column `shot_id`. An empty cell changes nothing.

        The shots' moments and notes, which `catalogue` has too, are left aside.
        """
        part: dict[str, dict[str, Attribute]] = {}
        size, rows = 0, frame_as_table(table)
        # `catalogue` makes text of a column that has text and numbers. Those numbers must stay numbers.
        has_text = any(pa.types.is_string(t) or pa.types.is_large_string(t) for t in rows.drop("shot_id").schema.types)
        stored = {shot["shot_id"]: shot.get("attributes", {}) for shot in (self.shots(machine) if has_text else [])}
        for row in rows.to_pylist():
            shot = str(row.pop("shot_id"))
            given = {name: _plain(value) for name, value in row.items() if name not in (*_MOMENTS, "notes")}
            spelled = {name: json.dumps(value) for name, value in stored.get(shot, {}).items()}
            if given := {name: value for name, value in given.items() if value not in (None, spelled.get(name))}:
                part.setdefault(shot, {}).update(given)
                size += len(json.dumps({shot: given}))
            if size > _BODY_BYTES:
                self._transport.call("POST", "attributes", machine, body=part)
                part, size = {}, 0
        if part:
            self._transport.call("POST", "attributes", machine, body=part)

    def add_note(self, machine: str, shot: Text, text: str) -> dict[str, Any]:
        """Adds a dated note to a shot, and returns the shot."""
        return dict(self._transport.call("POST", "notes", machine, shot, body={"text": text}))

    def mark_gone(
        self,
        machine: str,
        *,
        why: str,
        feed: str | None = None,
        topic: str | None = None,
        key: Text | None = None,
        labels: Mapping[str, Text] | None = None,
    ) -> list[dict[str, Any]]:
        """Says that a feed or some series that the last shot lacks are no longer expected, and returns them."""
        named = {"feed": feed, "topic": topic, "key": key}
        body: dict[str, Any] = {name: str(value) for name, value in named.items() if value is not None}
        body |= {"why": why, "labels": {name: str(value) for name, value in (labels or {}).items()}}
        return list(self._transport.call("POST", "gone", machine, body=body))


@dataclasses.dataclass(frozen=True)
class OpenShot:
    """A shot that has been started."""

    _client: Shots
    machine: str
    id: str

    def trigger(self, at: Moment = "now") -> None:
        """Sets the moment that the shot's `t` counts from."""
        self._client.announce(self.machine, self.id, trigger=at)


def _plain(value: Any) -> Attribute:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and math.isnan(value):
        return None
    if not isinstance(value, str | int | float | None) or value in (math.inf, -math.inf):
        raise ValueError(f"an attribute is a finite number, text or a bool, and {value!r} is not")
    return value


def _attribute_column(values: list[Attribute]) -> pa.Array:
    """An attribute that no one type holds exactly becomes text."""
    kinds = {type(value) for value in values if value is not None}
    largest = 2**63 - 1 if kinds == {int} else 2**53
    if (len(kinds) == 1 or kinds == {int, float}) and all(abs(v) <= largest for v in values if isinstance(v, int)):
        return pa.array(values)
    return pa.array([value if isinstance(value, str | None) else json.dumps(value) for value in values], pa.string())
