"""HTTP to a daemon, and what can go wrong with it."""

from __future__ import annotations

import contextlib
import inspect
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
    """The daemon refused a request, or did not answer. In the second case, `status` is None.

    `busy` is set if it had no memory for the request, and `retry_after` is the seconds to wait before another try.
    """

    busy = False
    retry_after = 0.5

    def __init__(
        self, message: str, status: int | None = None, refusals: Sequence[dict[str, Any]] = (), refused: int = 0
    ) -> None:
        super().__init__(message)
        self.status, self.refusals, self.refused = status, list(refusals), refused


class NotFoundError(Error, LookupError):
    """There is no such topic, key or shot."""


class RefusedRowsError(Error):
    """Some rows of a write became dead letters, and the others are stored.

    `refused` counts those rows, and `refusals` describes the first few.
    """


class IncompleteError(Error):
    """The answer would lack stored samples, or it broke off. With status 503, waiting can mend that."""


class IncompleteWarning(UserWarning):
    """An answer lacks samples, and the caller allowed that, or an operator accepted their loss or retired them."""


def encode_query(parameters: Mapping[str, Any]) -> str:
    given = {name: value for name, value in parameters.items() if value is not None and value is not False}
    return urllib.parse.urlencode(given, doseq=True)


class Transport:
    def __init__(self, url: str, token: str, timeout: float, patience: float) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.timeout, self.patience, self._token = timeout, patience, token

    def _request(self, parts: Sequence[object], parameters: Mapping[str, Any], body: bytes | None) -> Any:
        # Dots are escaped too, or a key of ".." would be another route.
        path = "/".join(urllib.parse.quote(str(part), safe="").replace(".", "%2E") for part in parts)
        request = urllib.request.Request(f"{self.url}/v1/{path}?{encode_query(parameters)}", body)
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        return request

    @contextlib.contextmanager
    def get(self, *parts: object, endless: bool = False, **parameters: Any) -> Iterator[HTTPResponse]:
        with self._answer(self._request(parts, parameters, None), None if endless else self.timeout) as response:
            yield response

    def json(self, *parts: object, **parameters: Any) -> Any:
        with self.get(*parts, **parameters) as response:
            return json.load(response)

    def call(self, method: str, *parts: object, body: Mapping[str, Any], **parameters: Any) -> Any:
        return self.send(method, parts, parameters, json.dumps(body).encode())

    def send(
        self,
        method: str,
        parts: Sequence[object],
        parameters: Mapping[str, Any],
        body: bytes,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Sends JSON once, and returns the JSON of the answer, or None if that is empty."""
        request = self._request(parts, parameters, body)
        request.method = method
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            request.add_unredirected_header(name, value)
        with self._answer(request, self.timeout) as response:
            return json.loads(response.read() or "null")

    def post(self, *parts: object, body: bytes, headers: Mapping[str, str]) -> bytes:
        """Tries again for as long as its patience lasts, so a repeat of the request must change nothing."""
        request, give_up = self._request(parts, {}, body), time.monotonic() + self.patience
        for name, value in headers.items():
            request.add_header(name, value)
        while True:
            try:
                with self._open_once(request, self.timeout) as response:
                    return response.read()
            except Error as error:
                if error.status not in (None, 502, 503, 504) or time.monotonic() > give_up:
                    raise
                time.sleep(error.retry_after)

    @contextlib.contextmanager
    def _answer(self, request: urllib.request.Request, timeout: float | None) -> Iterator[HTTPResponse]:
        with self._open(request, timeout) as response:
            for warning in response.headers.get_all("Ingestd-Warning", []):
                _warn(warning.encode("latin1").decode(errors="replace"))
            try:
                yield response
            except (HTTPException, OSError, ValueError) as cause:  # parsers raise the last for a part of an answer
                raise IncompleteError(f"the answer from {self.url} broke off: {cause!r}") from cause

    def _open(self, request: urllib.request.Request, timeout: float | None) -> HTTPResponse:
        """A daemon that is busy has done nothing of a request, so any request can be sent to it again."""
        give_up = time.monotonic() + self.patience
        while True:
            try:
                return self._open_once(request, timeout)
            except Error as error:
                if not error.busy or time.monotonic() > give_up:
                    raise
                time.sleep(error.retry_after)

    def _open_once(self, request: urllib.request.Request, timeout: float | None) -> HTTPResponse:
        try:
            response: HTTPResponse = urllib.request.urlopen(request, timeout=timeout)
        except urllib.error.HTTPError as refusal:
            error, seconds = _explain(refusal), refusal.headers.get("Retry-After", "")
            if seconds.isdecimal():
                error.retry_after = max(error.retry_after, int(seconds))
            raise error from None
        except (HTTPException, OSError) as cause:
            raise Error(f"no answer from a daemon at {self.url}: {cause}") from cause
        return response


class Calls:
    """What every group of a client's calls has."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def topics(self) -> list[dict[str, Any]]:
        """Each topic, with its class, key, labels and fields."""
        return [topic for topic in self._transport.json("topology")["topics"] if not topic["name"].startswith("dlq.")]


def _warn(text: str) -> None:
    """Attributes the warning to the user's own line, since Python shows a warning only once for each line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in (__package__, "contextlib"):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, IncompleteWarning, stacklevel=level)


def _explain(refusal: urllib.error.HTTPError) -> Error:
    try:
        failure = json.load(refusal)
        message = failure["error"]
    except (ValueError, KeyError, TypeError, HTTPException, OSError):
        return Error(str(refusal), refusal.code)  # it is not a daemon's answer, but perhaps a proxy's
    kind = Error
    if failure.get("incomplete"):
        kind = IncompleteError
    elif refusal.code == 404:
        kind = NotFoundError
    elif message.startswith("partial write") or (refusal.code == 400 and failure.get("refusals")):
        kind = RefusedRowsError
    error = kind(message, refusal.code, failure.get("refusals", []), failure.get("refused", 0))
    error.busy = bool(failure.get("busy"))
    return error
