"""Turns a chat message, with its quote and attachments, into what the model reads."""

import re

from msgspec.structs import replace

from ...hooks.language import _, join
from ...hooks.messages import Quote
from ...hooks.models import ChatMessage
from ..runtime.text import one_line_name, shorten
from .attachments import read_attachments
from .request import TurnFailed, TurnRequest
from .stamp import stamp_of
from .state import TurnState
from .untrusted import FORWARDS, OTHER_PEOPLE

MAX_QUOTE_CHARACTERS = 8000
_MARKUP = re.compile(r"[\W_]+")


async def user_message(turn: TurnState, request: TurnRequest) -> ChatMessage:
    """What cannot be read is told to the chat. Raises `TurnFailed` if that was all of the message."""
    message = request.message
    reading = await read_attachments(turn, message.attachments)
    notice = join("\n", reading.problems) if reading.problems else None
    only_quotes = message.quote and not message.attachments
    if not (message.text.strip() or only_quotes or reading.has_content):
        raise TurnFailed(
            "unreadable",
            notice or _("That message looks empty to me."),
            "nothing in the message could be read",
            quotes=bool(notice),
        )
    if notice:
        turn.chat.dispatcher.send_tool_result({"text": notice, "presentation": {"plain": True}})
    own = ChatMessage("user", "\n\n".join(_written_parts(request) + reading.parts), tuple(reading.images))
    if message.is_forward or message.has_outside_text:
        turn.mark_outside_text(FORWARDS)
    if message.quote:
        if not _is_in_history(turn, message.quote):
            turn.mark_outside_text(OTHER_PEOPLE if message.is_group else FORWARDS)
        own = _with_quote(await _read_quote(turn, message.quote, "In reply to"), own)
    if message.conversation.thread_id and not (turn.session.turns or turn.steps):
        own = await _with_opening_post(turn, own)
    background = request.background
    is_relayed = bool(background and (background.report_from or background.has_outside_text))
    return replace(
        own, stamp=stamp_of(request, turn.timezone), is_relayed=is_relayed and request.trigger != "event"
    )


def _is_in_history(turn: TurnState, quote: Quote) -> bool:
    """Even the bot's own message can bring a page's words over from an earlier session."""
    words = _MARKUP.sub("", quote.text)
    return any(words in _MARKUP.sub("", entry.content) for entry in reversed(turn.history))


async def _with_opening_post(turn: TurnState, own: ChatMessage) -> ChatMessage:
    post, quote = await turn.chat.opening_post(), turn.request.message.quote
    if post is None or (quote and quote.message_id == post.message_id):
        return own
    turn.mark_outside_text(OTHER_PEOPLE)
    return _with_quote(await _read_quote(turn, post, "This thread began with a post by"), own)


async def _read_quote(turn: TurnState, quote: Quote, heading: str) -> ChatMessage:
    """Only the model is told of a file that cannot be read, since the sender may not have meant it."""
    earlier = len(turn.files.unchecked)
    reading = await read_attachments(turn, quote.attachments)
    for file in turn.files.unchecked[earlier:]:
        file.about.quoted_from = one_line_name(quote.author)
    parts = [shorten(quote.text, MAX_QUOTE_CHARACTERS), *reading.parts]
    if reading.images:
        parts.append(f"[Pictures, attached: {len(reading.images)}]")
    body = "\n".join(filter(None, parts)) or "[That message is not available.]"
    author = "you" if quote.from_self else one_line_name(quote.author) or "someone"
    quoted = body.replace("\n", "\n> ")
    return ChatMessage("user", f"[{heading} {author}]\n> {quoted}", tuple(reading.images))


def _with_quote(quote: ChatMessage, own: ChatMessage) -> ChatMessage:
    content = "\n\n".join(filter(None, (quote.content, own.content)))
    return ChatMessage("user", content, quote.images + own.images)


def _written_parts(request: TurnRequest) -> list[str]:
    message = request.message
    if message.is_group and not request.background:
        speaker = one_line_name(message.sender.name or message.sender.username or message.sender.id)
        return [f"{speaker}: {message.text}"]
    return [message.text] if message.text else []
