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

# Providers give these no status of their own. An overflow in other words is found by a shorter request.
_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum (context|prompt) length|input token count"
    r"|(prompt|input) (is )?too long|reduce the length of the messages|exceeded model token limit"
    r"|(exceeds?|greater than|longer than) (the )?(available |model's )?context (size|window|limit|length)"
    r"|context window exceeds|range of input length|prompt exceeds max length|max_prompt_tokens_exceeded"
    r"|request too large for",  # OpenAI's 429 for a request that is over the whole allowance of a minute
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance)|credit balance is too low|reached your specified .{0,20}usage limits"
    r"|arrearage|billing_hard_limit_reached|budget(_| has been )exceeded",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(
    r"API key (not valid|expired)|(pass a valid|incorrect|invalid)[ _]API[ _]key", re.IGNORECASE
)
_BOTCHED_CALL = re.compile(
    r"tool_use_failed|(error parsing|failed to parse) (tool call|input)", re.IGNORECASE
)
# These are about the request, though they come as a 403 or a 500. Waiting would not help.
_NEVER_PASSES = re.compile(
    r"requires moderation|content[_ ](filter|policy)|data_?inspection_?failed|invalid_prompt"
    rf"|{_BOTCHED_CALL.pattern}|jinja|roles must alternate|tool call id was"
    r"|(input|role) (is )?not supported|does not support|unsupported param|required for image input"
    r"|(failed to|unable to) (load|process|decode) (input )?image",
    re.IGNORECASE,
)
# A local server's 500 for what its model's template cannot take.
_ABOUT_THE_PROMPT = re.compile(
    r"(system|assistant)\W?(role|message|prompt|instruction)|\brole\b.{0,30}(system|assistant)",
    re.IGNORECASE,
)
# A gateway's 400 for an outage behind it. If it goes on to quote a reason, that is a refusal.
_UPSTREAM_IS_DOWN = re.compile(
    r"upstream (request failed|connect error|(request )?time(d )?out)\W*$", re.IGNORECASE
)
_NOT_LOADED = re.compile("No models loaded")  # LM Studio's 400, as after a restart
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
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
        case {"code": int(status)} | {"status_code": int(status)} if 400 <= status < 600:
            pass
        case {"code": str(name)} if name in _STATUS_OF_TYPE:
            status = _STATUS_OF_TYPE[name]
        case {"type": str(name)} if name in _STATUS_OF_TYPE:
            status = _STATUS_OF_TYPE[name]
        case _:
            status = 500
    message = _describe(error)
    kind = _kind(status, message)
    # A refusal has no status here, since the answer had begun and no other form of the request is tried.
    return ModelError(
        kind, f"error after HTTP 200: {message}", status=status if kind == "unavailable" else None
    )


def is_botched_call(error: ModelError) -> bool:
    """Whether the server could not read the tool call that its own model wrote. The request was sound."""
    return bool(_BOTCHED_CALL.search(str(error)))


def for_the_log(error: ModelError, key: str) -> ModelError:
    """The same error on one short line, without the key, which some servers quote."""
    detail = str(error).replace(key, "[key]") if len(key) >= 12 else str(error)
    return ModelError(
        error.kind, " ".join(detail[:600].split()), retry_after=error.retry_after, status=error.status
    )


def _kind(status: int, message: str) -> FailureKind:
    if status in (403, 500) and _NEVER_PASSES.search(message):
        return "rejected"
    if status in (401, 403, 407) or (status == 400 and _BAD_KEY.search(message)):
        return "auth"
    if status == 402 or _QUOTA.search(message):
        return "quota"
    if status == 429 and "request too large" not in message.lower():
        return "rate_limit"
    if status == 413 or _OVERFLOW.search(message):
        return "overflow"
    if status == 400 and (_UPSTREAM_IS_DOWN.search(message) or _NOT_LOADED.search(message)):
        return "unavailable"
    if status == 500 and _ABOUT_THE_PROMPT.search(message):
        return "rejected"
    is_passing = status in (408, 409, 424, 425, 498, 499) or (status >= 500 and status not in (501, 505))
    return "unavailable" if is_passing else "rejected"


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
    named = [fields.get(name) for name in ("type", "code", "message", "param", "detail", "metadata")]
    return ": ".join(str(value) for value in named if value) or str(fields)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) / per_second) < float("inf"):
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
