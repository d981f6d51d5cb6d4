"""Sorts each failure by what it proves: not sent, refused for good, or uncertain."""

import re

import aiohttp
import msgspec

from ...hooks.channel import ChatMoved, MessageGone, NotSent, Refused, Unreachable

TOKEN_FIX = "Copy the token from @BotFather (/mybots, API Token) into channels.telegram.token."
WEBHOOK_FIX = (
    "If nothing uses that webhook any more, remove it with "
    "`curl https://api.telegram.org/bot<token>/deleteWebhook`; otherwise give this host a bot of its own."
)
RIVAL_POLLER = (
    "Telegram answered 409: another program polls with this token, and takes some of the messages. "
    "Stop it, or replace the token with /revoke in @BotFather."
)

_GONE = re.compile(r"message to (edit|delete) not found|message_id_invalid")
_UNREACHABLE = re.compile(r"(chat|thread) not found|topic_(closed|deleted)|rights to send (text|a message)")


class BadToken(NotSent):
    """A send waits for the token to be fixed. Receiving turns this into `ChannelFailed`."""


class RivalPoller(NotSent):
    """Telegram ended our poll because another one began."""


class BadRequest(Refused):
    """Telegram objects to the request itself, so another form of it may pass."""

    def says(self, fragment: str) -> bool:
        return fragment in str(self).lower()


class Uncertain(Exception):
    """The request may have reached Telegram."""


class _Hints(msgspec.Struct, frozen=True):
    retry_after: float | None = None
    migrate_to_chat_id: int | None = None


class _ErrorBody(msgspec.Struct):
    ok: bool
    description: str = ""
    parameters: _Hints = _Hints()


def from_response(status: int, body: bytes) -> Exception:
    """The library's own errors lose the status, and do not tell Telegram's answer from a proxy's."""
    try:
        answer = msgspec.json.decode(body, type=_ErrorBody)
    except ValueError:
        answer = _ErrorBody(ok=False)
    description = answer.description  # empty unless the Bot API itself answered
    hints = answer.parameters
    reason = f"Telegram answered {status}: {description or 'not a Bot API response'}"
    lowered = description.lower()
    if 200 <= status < 300:
        return Uncertain(reason)
    if hints.migrate_to_chat_id:
        return ChatMoved(str(hints.migrate_to_chat_id))
    if status == 413:
        return Refused("the file is too large for Telegram")
    if not description:
        return NotSent(reason)
    if status in (401, 404):
        return BadToken(f"Telegram rejected the bot token ({status})")
    if status == 409 and "webhook" in lowered:
        return NotSent(f"Telegram answered 409: the bot has a webhook, so it cannot poll. {WEBHOOK_FIX}")
    if status == 409:
        return RivalPoller(RIVAL_POLLER)
    if status == 403 or (status == 400 and _UNREACHABLE.search(lowered)):
        return Unreachable(reason)
    if status == 400:
        return MessageGone(reason) if _GONE.search(lowered) else BadRequest(reason)
    return NotSent(reason, retry_after=hints.retry_after)


def from_transport(error: Exception) -> Exception:
    """Most of aiohttp's errors quote the URL, which holds the token, so their text is left out."""
    if isinstance(error, aiohttp.ClientConnectorError):  # DNS, TCP and TLS; it names the host alone
        return NotSent(f"Telegram is unreachable: {error}")
    if isinstance(error, aiohttp.ConnectionTimeoutError):  # this covers the wait for a free connection
        return NotSent("Telegram is unreachable: no connection in time")
    if isinstance(error, aiohttp.InvalidURL):
        return NotSent("channels.telegram.api_root is not a valid address")
    if "Cannot write to closing transport" in f"{error} {error.__cause__}":
        return NotSent("the connection to Telegram closed before the request was written")
    return Uncertain(f"no answer from Telegram ({type(error).__name__})")
