"""Adds up the refused rows of a write that took several requests."""

from __future__ import annotations

from typing import Any

from .transport import RefusedRowsError

_MOST_DESCRIBED = 20


class Refusals:
    def __init__(self) -> None:
        self._count = 0
        self._described: list[dict[str, Any]] = []

    def add(self, error: RefusedRowsError, key: object, rows_before: int, rows: int) -> None:
        """Takes the answer to one request, whose rows follow `rows_before` others of the same table."""
        whole_request = any(refusal["item"] == 0 for refusal in error.refusals)
        self._count += rows if whole_request else max(error.refused, 1)
        for refusal in error.refusals[: _MOST_DESCRIBED - len(self._described)]:
            row = rows_before + max(refusal["item"], 1)
            self._described.append(refusal | {"item": row} | ({} if key is None else {"key": str(key)}))

    def raise_if_any(self, rows: int) -> None:
        if not self._count:
            return
        message = f"partial write: {self._count} set aside as dead letters, and the other {rows - self._count} stored"
        for refusal in self._described:
            of_key = f" of {refusal['key']}" if "key" in refusal else ""
            message += f"; row {refusal['item']}{of_key}: {refusal['detail']}"
        raise RefusedRowsError(message, 400, self._described, self._count)
