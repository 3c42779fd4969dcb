"""The calls that correct samples and retire them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from .selection import Duration, Text, Texts, chosen, encode_duration, select
from .tables import Moment, encode_moment
from .transport import Calls


class Corrections(Calls):
    def correct(
        self,
        topic: str,
        *,
        why: str = "",
        shot: Texts | None = None,
        key: Texts | None = None,
        labels: Mapping[str, Texts] | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        t0: float | None = None,
        t1: float | None = None,
        gain: float | None = None,
        offset: float | None = None,
        field: str | None = None,
        swap: tuple[Text, Text] | None = None,
        shift: Duration | None = None,
        to_shot: Text | None = None,
        bad: bool = False,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """Records one change to the samples that `read` would give, and returns it with its `id`. No file changes."""
        change = {
            "gain": None if gain is None else float(gain),
            "offset": None if offset is None else float(offset),
            "field": field,
            "swap": chosen("swap", swap) or None,
            "shift": encode_duration(shift),
            "to_shot": None if to_shot is None else str(to_shot),
        }
        body = change | {"bad": bad, "why": why, "dry_run": dry_run}
        selection = select(shot, key, labels, start, end, t0, t1)
        outcome = dict(self._transport.call("POST", "corrections", topic, body=body, **selection))
        for warning in outcome.get("warnings", []):
            warnings.warn(warning, stacklevel=2)
        return outcome

    def corrections(self, machine: str) -> list[dict[str, Any]]:
        """Each correction, with who made it, when and why, earliest first."""
        return list(self._transport.json("corrections", machine))

    def undo(self, machine: str, correction: str, *, why: str = "", dry_run: bool = False) -> dict[str, Any]:
        """Takes a correction back. A read as of an earlier time still applies it."""
        body = {"why": why, "dry_run": dry_run}
        return dict(self._transport.call("POST", "corrections", machine, correction, "undo", body=body))

    def versions(
        self,
        topic: str,
        *,
        shot: Texts | None = None,
        key: Texts | None = None,
        labels: Mapping[str, Texts] | None = None,
    ) -> list[dict[str, Any]]:
        """Each version of the series that were written with `replace`. Its `time` is an `as_of` that reads it."""
        return list(self._transport.json("versions", topic, **select(shot, key, labels)))

    def retire(self, topic: str, *, before: Moment, why: str = "", confirm: bool = False) -> dict[str, Any]:
        """Says which cold files end before a time. With `confirm` it deletes them, which cannot be undone."""
        body = {"before": encode_moment(before), "why": why, "confirm": confirm}
        return dict(self._transport.call("POST", "retire", topic, body=body))
