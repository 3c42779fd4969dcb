"""The calls of a daemon."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from . import compact, exports, grids
from .commands import Commands
from .corrections import Corrections
from .result import Asked, Origin, Result
from .selection import Duration, Text, Texts, chosen, encode_duration, select, view
from .shots import Shots
from .tables import Moment
from .transport import Error, NotFoundError, Transport, encode_query
from .writing import Writing

if TYPE_CHECKING:
    import xarray


def connect(url: str | None = None, token: str | None = None, *, timeout: float = 300, patience: float = 60) -> Client:
    """Contacts nobody. The defaults are INGESTD_URL and INGESTD_TOKEN. A write is retried for `patience` seconds."""
    url = url or os.environ.get("INGESTD_URL") or "http://127.0.0.1:9470"
    return Client(Transport(url, token or os.environ.get("INGESTD_TOKEN", ""), timeout, patience))


class Client(Writing, Shots, Corrections, Commands):
    """A call that reads raises IncompleteError if its answer may lack something, unless `allow_partial` is set."""

    def __repr__(self) -> str:
        return f"<ingestd.Client {self._transport.url}>"

    def keys(
        self,
        topic: str,
        *,
        shot: Texts | None = None,
        key: Texts | None = None,
        labels: Mapping[str, Texts] | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        as_of: Moment | None = None,
        as_recorded: bool = False,
        allow_partial: bool = False,
    ) -> list[dict[str, Any]]:
        """Each series that `read` would give, with its key, labels, unit, first and last time, and count."""
        parameters = select(shot, key, labels, start, end) | view(as_of, as_recorded, allow_partial)
        return list(self._transport.json("keys", topic, **parameters))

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
        resample: Duration | None = None,
        method: str | None = None,
        raw: bool = False,
        as_of: Moment | None = None,
        as_recorded: bool = False,
        allow_partial: bool = False,
    ) -> Result:
        """Samples from `start` up to `end`, or from `t0` up to `t1` seconds after each shot's trigger.

        A shot is an id, a range such as "11..14", or "last". A key may be a pattern with `*`. Both take a list, and
        the result has that order. `resample` is a step, in seconds or as text such as "1ms".
        """
        selection = select(shot, key, labels, start, end, t0, t1) | view(as_of, as_recorded, allow_partial)
        options: dict[str, Any] = {"previous": previous, "points": points, "raw": raw}
        options |= {"resample": encode_duration(resample), "method": method}
        with self._transport.get("samples", topic, **selection, **options, format="arrow", compact=2) as response:
            stream = compact.Stream(response)
        values: dict[str, list[str]] = {}
        for label in selection["label"]:
            name, _, value = label.partition("=")
            values.setdefault(name, []).append(value)
        asked = Asked(stream.shots, selection["key"], values, raw)
        name = response.headers["Ingestd-Topic"]
        known_at = response.headers["Ingestd-As-Of"]
        query = encode_query(selection | options | {"as_of": None if as_recorded else known_at})
        origin = Origin(name, known_at, query, lambda shots: self._describe_shots(name, shots, known_at))
        return Result(stream, stream.batches, int(response.headers["Ingestd-Labels"]), asked, origin)

    def _describe_shots(self, topic: str, shots: list[str], as_of: str) -> list[dict[str, Any]]:
        """A shot that was never announced, or that the caller may not see, has only its id."""
        at_once = 200
        found: dict[str, dict[str, Any]] = {}
        try:
            for first in range(0, len(shots), at_once):
                some = shots[first : first + at_once]
                listed = self._transport.json("shots", topic.partition(".")[0], shot=some, as_of=as_of)
                found |= {shot["shot_id"]: shot for shot in listed}
        except Error as error:
            if error.status != 403:
                raise
        return [found.get(shot, {"shot_id": shot}) for shot in shots]

    def stats(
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
        field: str | Iterable[str] | None = None,
        stat: str | Iterable[str] | None = None,
        raw: bool = False,
        as_of: Moment | None = None,
        as_recorded: bool = False,
        allow_partial: bool = False,
    ) -> pa.Table:
        """A row for each shot, series and field, with its count, min, max, mean and rms, or with those in `stat`."""
        selection = select(shot, key, labels, start, end, t0, t1) | view(as_of, as_recorded, allow_partial)
        options: dict[str, Any] = {"field": chosen("field", field), "stat": chosen("stat", stat), "raw": raw}
        with self._transport.get("stats", topic, **selection, **options, format="arrow") as response:
            return pa.ipc.open_stream(response.read()).read_all()

    def dataset(
        self,
        machine: str,
        shot: Text,
        *,
        topic: str | Iterable[str] | None = None,
        t0: float | None = None,
        t1: float | None = None,
        resample: Duration | None = None,
        method: str | None = None,
        as_of: Moment | None = None,
        as_recorded: bool = False,
        allow_partial: bool = False,
    ) -> xarray.Dataset:
        """Every signal of a shot, or of some of its topics, side by side. Each is a variable over times of its own."""
        names = chosen("topic", topic) or [
            each["name"]
            for each in self.topics()
            if each["name"].startswith(f"{machine}.") and each["name"] != f"{machine}.shots" and each.get("tiered")
        ]
        results, unknown = [], NotFoundError(f"no topic of {machine} keeps samples", 404)
        for name in names:
            options: dict[str, Any] = {"t0": t0, "t1": t1, "resample": resample, "method": method}
            try:
                result = self.read(name, shot=shot, **options, **view(as_of, as_recorded, allow_partial))
            except (
                NotFoundError
            ) as error:  # a shot that was never announced is known only to topics whose samples name it
                if topic is not None:
                    raise
                unknown = error
            else:
                results.append(result)
                as_of = result.as_of
        if not results:
            raise unknown
        traces = [trace for result in results for trace in result.traces(result.topic.partition(".")[2])]
        corrections = sorted({each for result in results for each in result.corrections}, key=lambda c: int(c[1:]))
        attrs = results[0].attributes() | {"ingestd_corrections": ",".join(corrections)}
        return grids.side_by_side(traces, {name: value for name, value in attrs.items() if name != "ingestd_topic"})

    def export(
        self,
        machine: str,
        *,
        shot: Texts,
        out: str | os.PathLike[str],
        topic: str | Iterable[str] | None = None,
        key: Texts | None = None,
        labels: Mapping[str, Texts] | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        t0: float | None = None,
        t1: float | None = None,
        as_of: Moment | None = None,
        as_recorded: bool = False,
        allow_partial: bool = False,
    ) -> dict[str, Any]:
        """Writes a corrected Parquet file for each topic of a shot to a folder, and returns their manifest."""
        selection = select(shot, key, labels, start, end, t0, t1) | view(as_of, as_recorded, allow_partial)
        return exports.download(self._transport, machine, Path(out), selection | {"topic": chosen("topic", topic)})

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
