"""What each of a homeserver's failures proves."""

from collections.abc import Mapping

import aiohttp
import msgspec

from .. import MessageGone, NotSent, Refused, Unreachable


class BadToken(NotSent):
    """A send waits for a new login."""


class _Problem(msgspec.Struct):
    errcode: str = ""
    error: str = ""
    retry_after_ms: float | None = None


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Exception:
    try:
        problem = msgspec.json.decode(body, type=_Problem)
    except msgspec.DecodeError:
        problem = _Problem()
    reason = f"the homeserver answered {status} {problem.errcode} {problem.error[:200]}".rstrip()
    if status == 429:
        header = headers.get("Retry-After", "")
        seconds = (problem.retry_after_ms or 0) / 1000 or (int(header) if header.isdecimal() else 5)
        return NotSent(reason, retry_after=seconds)
    if status == 413:
        return Refused("it is too large for the homeserver")
    if status >= 500:
        return NotSent(reason) if status in (502, 503) else ConnectionError(reason)
    if not problem.errcode:  # from a proxy on the way, which says nothing about this request
        return NotSent(reason)
    if status == 401:
        return BadToken(reason)
    if status == 403:
        return Unreachable(reason)
    return MessageGone(reason) if status == 404 else Refused(reason)


def from_transport(error: Exception) -> Exception:
    """Most of aiohttp's errors carry the request, and so the token."""
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return NotSent(f"cannot connect to the homeserver: {error}")
    return ConnectionError(f"no answer from the homeserver ({type(error).__name__})")
