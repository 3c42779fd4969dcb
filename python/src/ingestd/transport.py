"""HTTP to a daemon, and what can go wrong with it."""

from __future__ import annotations

import contextlib
import json
import time
import urllib.error
import urllib.parse
import urllib.request
import warnings
from collections.abc import Iterator, Mapping, Sequence
from http.client import HTTPException, HTTPResponse
from typing import Any


class Error(Exception):
    """The daemon refused, or did not answer; then `status` is None."""

    def __init__(self, message: str, status: int | None = None, refusals: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(message)
        self.status, self.refusals = status, list(refusals)


class NotFoundError(Error, LookupError):
    """There is no such topic, key or shot."""


class RefusedRowsError(Error):
    """Some rows of a write are dead letters, of which `refusals` has the first few. The others are stored."""


class IncompleteWarning(UserWarning):
    """A result may lack samples."""


class Transport:
    def __init__(self, url: str, token: str, timeout: float, patience: float) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.timeout, self.patience, self._token = timeout, patience, token

    def _request(self, parts: Sequence[object], parameters: Mapping[str, Any], body: bytes | None) -> Any:
        # Dots too, or a key of ".." would be another route.
        path = "/".join(urllib.parse.quote(str(part), safe="").replace(".", "%2E") for part in parts)
        query = urllib.parse.urlencode({name: v for name, v in parameters.items() if v is not None}, doseq=True)
        request = urllib.request.Request(f"{self.url}/v1/{path}?{query}", body)
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        return request

    @contextlib.contextmanager
    def get(self, *parts: object, endless: bool = False, **parameters: Any) -> Iterator[HTTPResponse]:
        with self._open(self._request(parts, parameters, None), None if endless else self.timeout) as response:
            for warning in response.headers.get_all("Ingestd-Warning", []):
                warnings.warn(warning.encode("latin1").decode(), IncompleteWarning, stacklevel=4)
            try:
                yield response
            except (HTTPException, OSError) as cause:
                raise Error(f"the answer from {self.url} broke off: {cause!r}") from cause

    def json(self, *parts: object, **parameters: Any) -> Any:
        with self.get(*parts, **parameters) as response:
            return json.load(response)

    def post(self, *parts: object, body: bytes, headers: Mapping[str, str]) -> None:
        """Tries again for as long as its patience lasts, so the headers must have an Idempotency-Key."""
        request, give_up = self._request(parts, {}, body), time.monotonic() + self.patience
        for name, value in headers.items():
            request.add_header(name, value)
        while True:
            try:
                return self._open(request, self.timeout).close()
            except Error as error:
                if error.status not in (None, 502, 503, 504) or time.monotonic() > give_up:
                    raise
            time.sleep(0.5)

    def _open(self, request: urllib.request.Request, timeout: float | None) -> HTTPResponse:
        try:
            response: HTTPResponse = urllib.request.urlopen(request, timeout=timeout)
        except urllib.error.HTTPError as refusal:
            raise _explain(refusal) from None
        except (HTTPException, OSError) as cause:
            raise Error(f"no answer from a daemon at {self.url}: {cause}") from cause
        return response


def _explain(refusal: urllib.error.HTTPError) -> Error:
    try:
        failure = json.load(refusal)
        message, refusals = failure["error"], failure.get("refusals", [])
    except (ValueError, KeyError, HTTPException, OSError):
        message, refusals = str(refusal), []
    kind = NotFoundError if refusal.code == 404 else RefusedRowsError if message.startswith("partial write") else Error
    return kind(message, refusal.code, refusals)
