"""The `message` tool: lets the model send a message, files or choice buttons in the middle of a turn."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import msgspec
from pydantic import Field

from ...hooks.channel import Refused
from ...hooks.messages import Button, Conversation, Presentation, ReplyPayload
from ...hooks.models import ChatMessage
from ...hooks.tools import ToolError
from ..agent.history import with_calls
from ..agent.state import TurnState, current_turn

CHOICE = "say:"
"""Starts the data of a button that stands for typing the rest."""
SENT_HERE = "Sent. Do not repeat it in your answer."


async def message(
    text: str = "",
    files: Annotated[tuple[str, ...], Field(max_length=10)] = (),
    choices: Annotated[tuple[str, ...], Field(max_length=20)] = (),
    to: str | None = None,
) -> str:
    """Send a chat message now. Your final answer is sent anyway: use this only for files, buttons or another chat.

    files: http(s) URLs or workspace paths. choices: short button labels; a press comes back as a user message.
    to: another chat, as `channel:account:chat_id` (owners only).
    """
    turn = current_turn.get()
    if (errand := turn.exchange.job.errand) and errand.is_mute:
        raise ToolError("This run may send no messages.")
    exchange, here = turn.exchange, turn.exchange.message.conversation
    target = here if to in (None, "", here.key, here.chat_id) else _other_chat(turn, to or "")
    local = [file for file in files if not file.startswith(("http://", "https://"))]
    if local and "read" not in turn.tools:
        raise ToolError("Workspace files cannot be sent for this user. Only URLs can.")
    for file in local:
        try:
            await asyncio.to_thread(exchange.account.local_file, file)
        except Refused as refusal:
            raise ToolError(f"{file} cannot be sent: {refusal}.") from None
    buttons = Presentation(tuple((_button(choice),) for choice in choices)) if choices else None
    payload = ReplyPayload(text, media_urls=files, presentation=buttons)
    if target == here and exchange.may_stream:
        is_queued = exchange.dispatcher.send_tool_result(payload)
    else:
        is_queued = turn.host.conversations.post(target, payload, kind="tool") is not None
    if not is_queued:
        raise ToolError("There was nothing to send.")
    return SENT_HERE if target == here else f"Queued for {target.key}."


def _button(choice: str) -> Button:
    data = CHOICE + choice  # Telegram takes 64 bytes
    if not choice.strip() or choice.lstrip().startswith("/") or len(data.encode()) > 64:
        raise ToolError("A choice is up to 60 bytes of text, and does not start with a slash.")
    return Button(choice, data)


def _other_chat(turn: TurnState, to: str) -> Conversation:
    if not (turn.exchange.job.is_owner and turn.exchange.is_private):
        raise ToolError("For this user, messages can only go to the current conversation. Leave `to` out.")
    address, _, thread = to.partition(":thread:")
    here, parts = turn.exchange.message.conversation, address.split(":", 2)
    channel, account_id, chat_id = parts if len(parts) == 3 else (here.channel, here.account_id, address)
    if len(parts) == 2 or turn.host.accounts.get(channel, account_id) is None:
        accounts = ", ".join(account.key for account in turn.host.accounts)
        raise ToolError(f"Write `to` as channel:account:chat_id. The accounts are: {accounts}.")
    return Conversation(channel, account_id, chat_id, thread or None)


def texts_sent_here(steps: Sequence[ChatMessage]) -> set[str]:
    """What this turn's `message` calls have already said in its own chat."""
    return {
        str(msgspec.json.decode(call.arguments.strip() or "{}").get("text", "")).strip()
        for step, call in with_calls(steps)
        if call and call.name == "message" and step.content == SENT_HERE
    }
