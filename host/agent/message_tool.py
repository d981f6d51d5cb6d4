"""The `message` tool: lets the model send a message, files or choice buttons in the middle of a turn."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from ...dispatcher.outbox import Origin
from ...hooks.channel import Refused
from ...hooks.messages import CHOICE, Button, Conversation, Presentation, ReplyPayload
from ...hooks.models import ChatMessage
from ...hooks.tools import ToolError
from ..tools.arguments import parse_arguments
from ..tools.function import FunctionTool
from ..tools.workspace import sendable_file
from .character import check_may_read
from .history import with_calls
from .ports import Directory, Poster
from .request import TurnRequest
from .state import TurnState, current_turn

DESCRIPTION = """\
Send a chat message now. Your final answer is sent anyway: use this only for files, buttons or another chat.

files: http(s) URLs or workspace paths. choices: short button labels; a press comes back as a user message.
to: another chat, as `channel:account:chat_id` (owners only)."""
SENT_HERE = "Sent. Do not repeat it in your answer."


def message_tool(poster: Poster, directory: Directory) -> FunctionTool:
    async def message(
        text: str = "",
        files: Annotated[tuple[str, ...], Field(max_length=10)] = (),
        choices: Annotated[tuple[str, ...], Field(max_length=20)] = (),
        to: str | None = None,
    ) -> str:
        turn = current_turn.get()
        if turn.request.background and turn.request.background.is_mute:
            raise ToolError("This run may send no messages.")
        here = turn.request.message.conversation
        target = _other_chat(turn.request, directory, to) if to and _is_elsewhere(to, here) else here
        local = [file for file in files if not file.startswith(("http://", "https://"))]
        if local and "read" not in turn.tools:
            raise ToolError("Workspace files cannot be sent for this user. Only URLs can.")
        for file in local:
            check_may_read(turn.request, file)
            try:
                await asyncio.to_thread(sendable_file, turn.request.workspace, file)
            except Refused as refusal:
                raise ToolError(f"{file} cannot be sent: {refusal}.") from None
        buttons = Presentation(tuple((_button(choice),) for choice in choices)) if choices else None
        payload = ReplyPayload(text, media_urls=files, presentation=buttons)
        if target == here and turn.request.shows_progress:
            is_queued = turn.chat.dispatcher.send_tool_result(payload)
        else:
            is_queued = (
                poster.post(target, payload, kind="tool", origin=await _origin(turn, target)) is not None
            )
        if not is_queued:
            raise ToolError("There was nothing to send.")
        return SENT_HERE if target == here else f"Queued for {target.key}."

    return FunctionTool(
        message,
        description=DESCRIPTION,
        effect=lambda params, ctx: "act" if _is_elsewhere(params.get("to"), ctx.conversation) else "read",
        trusted=True,
    )


async def _origin(turn: TurnState, target: Conversation) -> Origin:
    """A chat whose own session does not hold this call learns of it as an aside."""
    background = turn.request.background
    if target == turn.request.message.conversation and not (background and background.session_key):
        return turn.chat.origin
    is_untrusted = await turn.has_outside_text()
    return replace(turn.chat.origin, aside="untrusted" if is_untrusted else "trusted")


def _is_elsewhere(to: object, here: Conversation) -> bool:
    return to not in (None, "", here.key, here.chat_id)


def _button(choice: str) -> Button:
    data = CHOICE + choice  # Telegram takes 64 bytes
    if not choice.strip() or choice.lstrip().startswith("/") or len(data.encode()) > 64:
        raise ToolError("A choice is up to 60 bytes of text, and does not start with a slash.")
    return Button(choice, data)


def _other_chat(request: TurnRequest, directory: Directory, to: str) -> Conversation:
    if not request.has_owner_rights:
        raise ToolError("For this user, messages can only go to the current conversation. Leave `to` out.")
    address, _, thread = to.partition(":thread:")
    here, parts = request.message.conversation, address.split(":", 2)
    channel, account_id, chat_id = parts if len(parts) == 3 else (here.channel, here.account_id, address)
    if len(parts) == 2 or f"{channel}:{account_id}" not in directory.account_keys():
        accounts = ", ".join(directory.account_keys())
        raise ToolError(f"Write `to` as channel:account:chat_id. The accounts are: {accounts}.")
    return Conversation(channel, account_id, chat_id, thread or None)


def texts_sent_here(steps: Sequence[ChatMessage]) -> set[str]:
    """What this turn's `message` calls have already said in its own chat."""
    return {
        str(parse_arguments(call.arguments).get("text") or "").strip()
        for step, call in with_calls(steps)
        if call and call.name == "message" and step.content == SENT_HERE
    }
