"""Turns a chat message, with its quote and attachments, into what the model reads."""

from ...hooks.models import ChatMessage
from ..runtime.text import one_line_name, shorten
from .attachments import read_attachments
from .request import TurnFailed, TurnRequest
from .state import TurnState

MAX_QUOTE_CHARACTERS = 4000


async def user_message(turn: TurnState, request: TurnRequest) -> ChatMessage:
    """What cannot be read is told to the chat. Raises `TurnFailed` if that was all of the message."""
    message = request.message
    reading = await read_attachments(turn, message.attachments)
    notice = "\n".join(reading.problems)
    only_quotes = message.quote and message.quote.text and not message.attachments
    if not (message.text.strip() or only_quotes or reading.has_content):
        raise TurnFailed(
            "unreadable", notice or "That message looks empty to me.", "nothing in the message could be read"
        )
    if notice:
        turn.chat.dispatcher.send_tool_result({"text": notice, "presentation": {"plain": True}})
    return ChatMessage("user", "\n\n".join(_written_parts(request) + reading.parts), tuple(reading.images))


def _written_parts(request: TurnRequest) -> list[str]:
    message, parts = request.message, list[str]()
    if message.quote and message.quote.text:
        author = "you" if message.quote.from_self else one_line_name(message.quote.author) or "someone"
        quoted = shorten(message.quote.text, MAX_QUOTE_CHARACTERS).replace("\n", "\n> ")
        parts.append(f"[In reply to {author}]\n> {quoted}")
    speaker = one_line_name(message.sender.name or message.sender.username or message.sender.id)
    if message.is_group and not request.background:
        parts.append(f"{speaker}: {message.text}")
    elif message.text:
        parts.append(message.text)
    return parts
