"""What each of Discord's failures proves, and what the operator can do about it."""

from collections.abc import Mapping

import aiohttp
import msgspec

from ...hooks.channel import ChannelFailed, MessageGone, NotSent, Refused, Unreachable
from ...hooks.proxy_connector import ProxyFailed

PORTAL = "https://discord.com/developers/applications"
TOKEN_FIX = f"Reset the token on the Bot page at {PORTAL}, and set `token` under [channels.discord]."
INTENT_FIX = f"Switch on Message Content Intent on the Bot page at {PORTAL}, then restart."
BAD_TOKEN = "Discord rejected the bot token"

_UNKNOWN_MESSAGE = 10008
# Slowmode, direct chats opened too fast, sending or a feature disabled for now, blocked by Cloudflare.
_TEMPORARY = {20016, 40003, 40004, 40006, 40333}
# Unknown channel, no access, direct messages closed, locked thread, no shared server. Missing Permissions is not
# among them: it may be about a file or an embed alone, and then a notice passes.
_UNREACHABLE = {10003, 50001, 50007, 160005, 50278}
_FATAL_CLOSES = {
    4004: f"{BAD_TOKEN}. {TOKEN_FIX}",
    4010: "Discord rejected the shard number. Give every host the same `shards` under [channels.discord].",
    4011: "The bot is in too many servers for its shards. Raise `shards` under [channels.discord].",
    4012: "Discord no longer serves this gateway version. Upgrade replylane.",
    4013: "Discord rejected the intents as invalid. Upgrade replylane.",
    4014: f"The bot may not use the Message Content intent. {INTENT_FIX} "
    "Or remove `message_content` under [channels.discord].",
}


class BadToken(NotSent):
    """A send waits for a new token. Logging in with this one is pointless."""


class Rejected(Refused):
    def __init__(self, reason: str, code: int) -> None:
        super().__init__(reason)
        self.code = code


class _Problem(msgspec.Struct):
    code: int | None = None
    message: str = ""
    retry_after: float | None = None


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> Exception:
    """Leaves out the body's `errors`, which can quote the message."""
    try:
        problem = msgspec.json.decode(body, type=_Problem)
    except msgspec.DecodeError:
        problem = _Problem()
    code = f" (code {problem.code})" if problem.code else ""
    reason = f"Discord answered {status} {problem.message[:200]}".rstrip() + code
    if status == 401:
        return BadToken(f"{BAD_TOKEN}. {TOKEN_FIX}")
    if status == 429:
        header = headers.get("Retry-After", "")
        return NotSent(reason, retry_after=problem.retry_after or (int(header) if header.isdecimal() else 5))
    # Without a code, the answer came from a proxy on the way, and says nothing about this message.
    if status >= 500 or problem.code in _TEMPORARY or (problem.code is None and status != 413):
        return NotSent(reason, retry_after=problem.retry_after)
    if problem.code in _UNREACHABLE:
        return Unreachable(reason)
    if problem.code == _UNKNOWN_MESSAGE:
        return MessageGone(reason)
    return Rejected(reason, problem.code or 0)


def from_transport(error: Exception, method: str) -> Exception:
    """Names only the error's class: aiohttp's errors carry the request, and so the token."""
    kind = type(error).__name__
    if isinstance(error, ProxyFailed):
        return NotSent(f"could not connect to Discord: {error.strerror}")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return NotSent(f"could not connect to Discord ({kind})")
    reason = f"no usable answer from Discord ({kind})"
    return NotSent(reason) if method == "GET" else ConnectionError(reason)


def from_close(code: int) -> ChannelFailed | None:
    return ChannelFailed(_FATAL_CLOSES[code]) if code in _FATAL_CLOSES else None
