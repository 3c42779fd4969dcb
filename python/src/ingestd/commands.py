"""The calls that propose something, decide on it, and tell why it was done."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from .result import Result
from .selection import Duration, Text, Texts, chosen, encode_duration
from .tables import Moment, encode_moment
from .transport import Calls


def _encode_body(body: Any) -> bytes:
    """Bytes and text are JSON already, and are sent as they are."""
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body, allow_nan=False)).encode()


class Commands(Calls):
    def propose(
        self,
        topic: str,
        key: Text,
        body: Any,
        *,
        evidence: Result | str | Iterable[Result | str] = (),
        command: Text | None = None,
        ttl: Duration | None = None,
    ) -> str:
        """Records a proposal, which actuates nothing, and returns its id.

        `evidence` is the results of the reads that it rests on. With `command`, which is a command's key, a token
        can cite the proposal only for this very body to that key.
        """
        reads = [evidence] if isinstance(evidence, (Result, str)) else evidence
        parameters = {
            "evidence": [read if isinstance(read, str) else read.citation for read in reads],
            "for": command,
            "ttl": encode_duration(ttl),
        }
        return str(self._transport.send("POST", ("proposals", topic, key), parameters, _encode_body(body))["proposal"])

    def proposals(
        self, topic: str, *, state: Texts | None = None, start: Moment | None = None, last: int = 100
    ) -> dict[str, Any]:
        """The latest `proposals`, each with its `state`, and a count of the `earlier` ones that were left out."""
        parameters: dict[str, Any] = {"state": chosen("state", state), "from": encode_moment(start), "last": last}
        return dict(self._transport.json("proposals", topic, **parameters))

    def refuse(self, topic: str, proposal: str, *, why: str) -> dict[str, Any]:
        """Refuses an open proposal, so that no token can cite it, and returns the audit record."""
        return dict(self._transport.call("POST", "refusals", topic, proposal, body={"why": why}))

    def issue(self, topic: str, key: Text, body: Any, *, token: str) -> dict[str, Any]:
        """Sends a command through the gate, once. The body must have the bytes that the token was minted for.

        After an Error whose status is 504 or None, the command may have been issued: ask `lineage`.
        """
        headers = {"Command-Token": token.strip()}
        return dict(self._transport.send("POST", ("commands", topic, key), {}, _encode_body(body), headers))

    def report(self, topic: str, jti: str, outcome: str, *, detail: str = "") -> dict[str, Any]:
        """Records that an actuator has "carried_out" or "rejected" a command, or has "failed" at it."""
        return dict(self._transport.call("POST", "outcomes", topic, jti, body={"outcome": outcome, "detail": detail}))

    def lineage(self, machine: str, id_: str, /) -> dict[str, Any]:
        """The `proposal`, the `decisions` and the `commands` that go with a command's jti, or with a proposal's id."""
        return dict(self._transport.json("lineage", machine, id_))
