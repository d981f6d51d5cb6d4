"""Sorts what a provider reports into a `ModelError`: the one place that knows statuses and error bodies."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import msgspec

from ...hooks.models import FailureKind, ModelError

MALFORMED = (ValueError, RecursionError)
"""What decoding raises for bad JSON, a wrong shape, bad UTF-8 or deep nesting."""

# Providers give an overflow and an empty account no status of their own.
_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum (context|prompt) length|input token count"
    r"|(prompt|input) is too long|reduce the length of the messages|exceeded model token limit"
    r"|(exceeds?|greater than) (the )?(available )?context (size|window|limit|length)|context window exceeds",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient_quota|credit balance is too low|reached your specified .{0,20}usage limits"
)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


def response_error(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    try:
        message = _describe(msgspec.json.decode(body))
    except MALFORMED:
        message = body.decode(errors="replace")
    return ModelError(
        _kind(status, message), f"HTTP {status}: {message}", retry_after=_retry_after(headers), status=status
    )


def event_error(error: Any) -> ModelError:
    """An error that came inside an answer, after HTTP 200."""
    match error:
        case {"code": int(status)} if 400 <= status < 600:
            pass
        case {"code": str(name)} | {"type": str(name)} if name in _STATUS_OF_TYPE:
            status = _STATUS_OF_TYPE[name]
        case _:
            status = 500
    message = _describe(error)
    return ModelError(_kind(status, message), f"error after HTTP 200: {message}")


def for_the_log(error: ModelError, key: str) -> ModelError:
    """The same error on one short line, without the key, which some servers quote."""
    detail = str(error).replace(key, "[key]") if len(key) >= 12 else str(error)
    return ModelError(
        error.kind, " ".join(detail[:600].split()), retry_after=error.retry_after, status=error.status
    )


def _kind(status: int, message: str) -> FailureKind:
    if status in (401, 403):
        return "auth"
    if status == 402 or _QUOTA.search(message):
        return "quota"
    if status == 429:
        return "rate_limit"
    if status == 413 or _OVERFLOW.search(message):
        return "overflow"
    return "unavailable" if status in (408, 409) or status >= 500 else "rejected"


def _describe(body: Any) -> str:
    error: Any
    match body:
        case [{"error": error}, *_] | {"error": error} if error:  # Gemini wraps it in a list
            pass
        case _:
            error = body
    if not isinstance(error, dict):
        return str(error)
    fields = msgspec.convert(error, dict[str, Any])
    named = [fields.get(name) for name in ("type", "code", "message", "detail", "metadata")]
    return ": ".join(str(value) for value in named if value) or str(fields)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) / per_second) < float("inf"):
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
