"""The calls of a daemon."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from . import compact
from .refusals import Refusals
from .result import Asked, Result
from .tables import Moment, encode_moment, encode_table, make_table, split
from .transport import Error, RefusedRowsError, Transport

Text = str | int
Texts = Text | Iterable[Text]


def connect(url: str | None = None, token: str | None = None, *, timeout: float = 300, patience: float = 60) -> Client:
    """Contacts nobody. The defaults are INGESTD_URL and INGESTD_TOKEN. A write is retried for `patience` seconds."""
    url = url or os.environ.get("INGESTD_URL") or "http://127.0.0.1:9470"
    return Client(Transport(url, token or os.environ.get("INGESTD_TOKEN", ""), timeout, patience))


def _several(values: Texts | None) -> list[Text]:
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _selection(
    shot: Texts | None,
    key: Texts | None,
    labels: Mapping[str, Texts] | None,
    start: Moment | None,
    end: Moment | None,
) -> dict[str, Any]:
    """The parameters that select samples."""

    def chosen(name: str, values: Texts | None) -> list[str]:
        listed = [str(value) for value in _several(values)]
        if values is not None and not listed:  # the daemon would take no parameter to mean all
            raise ValueError(f"{name} is empty; leave it out to read every {name}")
        return listed

    return {
        "shot": chosen("shot", shot),
        "key": chosen("key", key),
        "label": [f"{name}={value}" for name, values in (labels or {}).items() for value in chosen(name, values)],
        "from": encode_moment(start),
        "to": encode_moment(end),
    }


class Client:
    """A call that reads raises IncompleteError if its answer may lack something, unless `allow_partial` is set."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def __repr__(self) -> str:
        return f"<ingestd.Client {self._transport.url}>"

    def topics(self) -> list[dict[str, Any]]:
        """Each topic, with its class, key, labels and fields."""
        return [topic for topic in self._transport.json("topology")["topics"] if not topic["name"].startswith("dlq.")]

    def keys(
        self,
        topic: str,
        *,
        shot: Texts | None = None,
        key: Texts | None = None,
        labels: Mapping[str, Texts] | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        allow_partial: bool = False,
    ) -> list[dict[str, Any]]:
        """Each series that `read` would give, with its key, labels, unit, first and last time, and count."""
        selection = _selection(shot, key, labels, start, end)
        return list(self._transport.json("keys", topic, **selection, allow_partial=allow_partial))

    def shots(self, machine: str, *, allow_partial: bool = False) -> list[dict[str, Any]]:
        """Each shot's id, start, trigger and end, earliest first."""
        return list(self._transport.json("shots", machine, allow_partial=allow_partial))

    def shot(self, machine: str, shot: Text) -> dict[str, Any]:
        """What each feed delivered in a shot, and what is missing. Only the `verdict` "whole" means complete."""
        return dict(self._transport.json("shots", machine, shot))

    def state(self, topic: str, key: Text | None = None, *, allow_partial: bool = False) -> Any:
        """The latest state of a key, or a list of every key's."""
        return self._transport.json("state", topic, *([] if key is None else [key]), allow_partial=allow_partial)

    def read(
        self,
        topic: str,
        *,
        shot: Texts | None = None,
        key: Texts | None = None,
        labels: Mapping[str, Texts] | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        t0: float | None = None,
        t1: float | None = None,
        previous: bool = False,
        points: int | None = None,
        raw: bool = False,
        allow_partial: bool = False,
    ) -> Result:
        """Samples from `start` up to `end`, or from `t0` up to `t1` seconds after each shot's trigger.

        A shot is an id, a range such as "11..14", or "last". A key may be a pattern with `*`. Both take a list, and
        the result has that order.
        """
        selection = _selection(shot, key, labels, start, end) | {"t0": t0, "t1": t1}
        options: dict[str, Any] = {"previous": previous, "points": points, "raw": raw, "allow_partial": allow_partial}
        with self._transport.get("samples", topic, **selection, **options, format="arrow", compact=2) as response:
            stream = compact.Stream(response)
        values: dict[str, list[str]] = {}
        for label in selection["label"]:
            name, _, value = label.partition("=")
            values.setdefault(name, []).append(value)
        asked = Asked(stream.shots, selection["key"], values)
        return Result(stream, stream.batches, int(response.headers["Ingestd-Labels"]), asked)

    def tail(self, pattern: str) -> Iterator[dict[str, Any]]:
        """Each sample and event of some topics, from this call on."""
        lines = self._follow(pattern)
        next(lines)
        return lines

    def _follow(self, pattern: str) -> Iterator[dict[str, Any]]:
        with self._transport.get("tail", pattern, endless=True) as response:
            yield {}
            yield from map(json.loads, response)
        raise Error("the daemon ended the tail")

    def write(
        self,
        topic: str,
        data: Any,
        *,
        key: Texts | None = None,
        labels: Mapping[str, Text] | None = None,
        shot: Text | None = None,
        time: Any = None,
        start: Moment | None = None,
        rate: float | None = None,
    ) -> None:
        """Stores a data frame, an Arrow table, a dict of arrays, or the array of a topic's only field.

        With a list of keys, an array has a column for each. Times come from a column or index named `time`, from
        `time`, or from `start` and `rate`. It returns once all is on the daemon's disk, and stores nothing twice.
        """
        described = next((t for t in self.topics() if topic in (t["name"], *t.get("aliases", []))), None)
        if described is None or "fields" not in described:
            self._transport.json("keys", topic)  # for the daemon's error, which offers a near name
            raise Error(f"{topic} takes no samples")
        constants = {"shot_id": shot, **(labels or {})}
        keys = _several(key)
        columns = [data] if key is None or keys == [key] else list(data.T)
        if len(columns) != max(len(keys), 1):
            raise ValueError(f"there are {len(keys)} keys for {len(columns)} columns")
        tables = [
            make_table(column, described["fields"], constants | _keyed(described, keys, at), time, start, rate)
            for at, column in enumerate(columns)
        ]
        refusals = Refusals()
        for at, table in enumerate(tables):
            self._store(topic, table, keys[at] if keys else None, refusals)
        refusals.raise_if_any(sum(table.num_rows for table in tables))

    def _store(self, topic: str, table: pa.Table, key: Text | None, refusals: Refusals) -> None:
        rows_before = 0
        for part in split(table):
            headers = {"Content-Type": "application/vnd.apache.arrow.stream", "Idempotency-Key": str(uuid.uuid4())}
            try:
                self._transport.post("samples", topic, body=encode_table(part), headers=headers)
            except RefusedRowsError as error:
                refusals.add(error, key, rows_before, part.num_rows)
            rows_before += part.num_rows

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

    def dead_letters(self, topic: str, *, allow_partial: bool = False) -> dict[str, Any]:
        """The counts of a topic's dead letters by reason, and the latest with their senders. "unrouted" is a topic."""
        return dict(self._transport.json("dlq", topic, allow_partial=allow_partial))

    def replay(self, topic: str, *, sender: str | None = None, allow_partial: bool = False) -> dict[str, Any]:
        """Reads a topic's dead letters again, and counts those that were replayed, refused, skipped and held.

        `sender` is the principal whose rights hold for letters that came over HTTP and name none.
        """
        options: dict[str, Any] = {"sender": sender, "allow_partial": allow_partial}
        return {"held": 0} | dict(self._transport.call("POST", "dlq", topic, "replay", body={}, **options))

    def gaps(self, topic: str | None = None) -> list[dict[str, Any]]:
        """Each stretch of samples that were acknowledged and are lost, of one topic or of all."""
        return list(self._transport.json("gaps", *([] if topic is None else [topic])))

    def accept_gaps(self, topic: str, *, why: str) -> list[dict[str, Any]]:
        """Accepts a topic's gaps for good, so that reads across them succeed with a warning, and returns them."""
        return list(self._transport.call("POST", "gaps", topic, "accept", body={"why": why}))

    def adopt_kafka(self, *, confirm: bool = False) -> dict[str, Any]:
        """Has the daemon go on with the cluster that its brokers now are, and give up what only the old one holds.

        If that is part of a chain, or events that a subscriber still waits for, it needs `confirm`.
        """
        return dict(self._transport.call("POST", "adopt", "kafka", body={"confirm": confirm}))

    def adopt_archive(self) -> dict[str, Any]:
        """Has the daemon go on with its cold store as that now is. What only the old one holds becomes gaps."""
        return dict(self._transport.call("POST", "adopt", "archive", body={}))


def _keyed(topic: Mapping[str, Any], keys: list[Text], at: int) -> dict[str, Text | None]:
    return {topic["key"]: keys[at]} if keys else {}
