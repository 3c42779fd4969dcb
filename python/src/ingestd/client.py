"""The calls of a daemon."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from . import compact
from .result import Result
from .tables import Moment, encode_moment, make_table, split
from .transport import Error, RefusedRowsError, Transport

Text = str | int


def connect(url: str | None = None, token: str | None = None, *, timeout: float = 300, patience: float = 60) -> Client:
    """Contacts nobody. The defaults are INGESTD_URL and INGESTD_TOKEN. A write is retried for `patience` seconds."""
    url = url or os.environ.get("INGESTD_URL") or "http://127.0.0.1:9470"
    return Client(Transport(url, token or os.environ.get("INGESTD_TOKEN", ""), timeout, patience))


def _several(values: Text | Iterable[Text] | None) -> list[Text]:
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


class Client:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def __repr__(self) -> str:
        return f"<ingestd.Client {self._transport.url}>"

    def topics(self) -> list[dict[str, Any]]:
        """Each topic, with its class, key, labels and fields."""
        return [topic for topic in self._transport.json("topology")["topics"] if not topic["name"].startswith("dlq.")]

    def keys(self, topic: str, *, shot: Text | None = None) -> list[dict[str, Any]]:
        """Each series, with its key, labels, unit, first and last time, and count."""
        return list(self._transport.json("keys", topic, shot=shot))

    def shots(self, machine: str) -> list[dict[str, Any]]:
        """Each shot's id, start, trigger and end, earliest first."""
        return list(self._transport.json("shots", machine))

    def shot(self, machine: str, shot: Text) -> dict[str, Any]:
        """What each feed delivered in a shot, and what is missing."""
        return dict(self._transport.json("shots", machine, shot))

    def state(self, topic: str, key: Text | None = None) -> Any:
        """The latest state of a key, or a list of every key's."""
        return self._transport.json("state", topic, *([] if key is None else [key]))

    def read(
        self,
        topic: str,
        *,
        shot: Text | None = None,
        key: Text | Iterable[Text] | None = None,
        labels: Mapping[str, Text | Iterable[Text]] | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        t0: float | None = None,
        t1: float | None = None,
        previous: bool = False,
        points: int | None = None,
        raw: bool = False,
    ) -> Result:
        """Samples from `start` up to `end`, or from `t0` up to `t1` seconds after the shot's trigger."""
        if key is not None and not (key := _several(key)):
            raise ValueError("key is empty; leave it out to read every key")
        window: dict[str, Any] = {"from": encode_moment(start), "to": encode_moment(end), "t0": t0, "t1": t1}
        pairs = [f"{name}={value}" for name, values in (labels or {}).items() for value in _several(values)]
        options: dict[str, Any] = {
            "previous": previous,
            "points": points,
            "raw": raw,
            "format": "arrow",
            "compact": True,
        }
        with self._transport.get("samples", topic, shot=shot, key=key, label=pairs, **window, **options) as response:
            table = compact.read_table(pa.ipc.open_stream(response))
            response.read()  # which fails if the daemon broke off between two batches
        return Result(table, int(response.headers["Ingestd-Labels"]))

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
        key: Text | Iterable[Text] | None = None,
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
        refused = []
        for body in (body for table in tables for body in split(table)):
            headers = {"Content-Type": "application/vnd.apache.arrow.stream", "Idempotency-Key": str(uuid.uuid4())}
            try:
                self._transport.post("samples", topic, body=body, headers=headers)
            except RefusedRowsError as error:
                refused.append(error)
        if refused:
            raise refused[0]


def _keyed(topic: Mapping[str, Any], keys: list[Text], at: int) -> dict[str, Text | None]:
    return {topic["key"]: keys[at]} if keys else {}
