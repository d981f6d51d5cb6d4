"""The `message` tool: lets the model send a message, files or choice buttons in the middle of a turn."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import Field

from ...dispatcher.outbox import Handle, Origin
from ...hooks.channel import Refused
from ...hooks.messages import CHOICE, Button, Conversation, Presentation, ReplyPayload
from ...hooks.models import ChatMessage
from ...hooks.tools import ToolError
from ..runtime.text import one_line_name
from ..tools.arguments import parse_arguments
from ..tools.function import FunctionTool
from ..tools.outputs import OUTPUT, copy_to_send
from ..tools.workspace import sendable_file
from .character import check_may_read
from .history import with_calls
from .ports import Directory, Poster
from .recipients import find_chat
from .state import TurnState, current_turn

DESCRIPTION = """\
Send a chat message now. Your final answer is sent anyway: use this only for files, buttons or another chat.

files: http(s) URLs or workspace paths. choices: short button labels; a press comes back as a user message.
to: another person or group, by name or address."""
SENT_HERE = "Sent. Do not repeat it in your answer."
OUTCOME_SECONDS = 5


def message_tool(poster: Poster, directory: Directory) -> FunctionTool:
    async def message(
        text: str = "",
        files: Annotated[tuple[str, ...], Field(max_length=10)] = (),
        choices: Annotated[tuple[str, ...], Field(max_length=20)] = (),
        to: str | None = None,
    ) -> str:
        turn = current_turn.get()
        if turn.request.is_mute:
            raise ToolError("This run may send no messages.")
        here = turn.request.message.conversation
        target = await find_chat(turn, directory, to) if to and _is_elsewhere(to, here) else here
        as_copy = turn.config.settings.tools.exec.enabled or any(f.startswith(f"{OUTPUT}/") for f in files)
        files = tuple([await _sendable(turn, file, as_copy=as_copy) for file in files])
        buttons = Presentation(tuple((_button(choice),) for choice in choices)) if choices else None
        payload = ReplyPayload(
            text, media_urls=files, presentation=buttons, trusted_local_media=as_copy and bool(files)
        )
        if target != here:
            return await _send_elsewhere(turn, poster, target, payload)
        if turn.request.shows_progress:
            is_queued = turn.chat.dispatcher.send_tool_result(payload)
        else:
            is_queued = (
                poster.post(target, payload, kind="tool", origin=await _origin(turn, target)) is not None
            )
        if not is_queued:
            raise ToolError("There was nothing to send.")
        return SENT_HERE

    async def check_recipient(params: dict[str, Any]) -> None:
        turn = current_turn.get()
        if _is_elsewhere(params.get("to"), turn.request.message.conversation):
            await find_chat(turn, directory, str(params["to"]))

    return FunctionTool(
        message,
        description=DESCRIPTION,
        effect=lambda params, ctx: "act" if _is_elsewhere(params.get("to"), ctx.conversation) else "read",
        trusted=True,
        check=check_recipient,
    )


async def _send_elsewhere(turn: TurnState, poster: Poster, to: Conversation, payload: ReplyPayload) -> str:
    """The sender cannot see that chat, so the model must hear whether it arrived."""
    if not turn.request.is_owner and (payload.text or payload.media_urls or payload.presentation):
        if payload.presentation:  # a press would put this sender's words in the reader's mouth
            raise ToolError("For this user, choices can only go to the current conversation.")
        name = one_line_name(turn.request.message.sender.name) or turn.request.person.key
        payload = replace(payload, text=f"✉️ {name}:\n{payload.text}".strip())
    handle = Handle(turn.store.ids.next(), "send")
    stored = poster.post(to, payload, kind="tool", origin=await _origin(turn, to), handle=handle)
    if stored is None:
        raise ToolError("There was nothing to send.")
    await stored
    outcome = await turn.store.outbox.wait_for_outcome(handle.id, OUTCOME_SECONDS)
    if outcome.status == "delivered":
        return f"Delivered to {to.key}."
    if outcome.status == "pending":
        return f"Queued for {to.key}. It has not arrived yet, and is tried again by itself."
    raise ToolError(f"It was not delivered to {to.key}: {outcome.reason or 'a plugin stopped it'}.")


async def _sendable(turn: TurnState, file: str, *, as_copy: bool) -> str:
    if file.startswith(("http://", "https://")):
        return file
    request = turn.request
    check_may_read(request, file)
    if as_copy:
        workspace = request.workspace if request.has_owner_rights or "read" in turn.tools else None
        return await asyncio.to_thread(copy_to_send, turn.config.state_dir, turn.session.id, workspace, file)
    if "read" not in turn.tools:
        raise ToolError("Workspace files cannot be sent for this user. Only URLs can.")
    try:
        await asyncio.to_thread(sendable_file, request.workspace, file)
    except Refused as refusal:
        raise ToolError(f"{file} cannot be sent: {refusal}.") from None
    return file


async def _origin(turn: TurnState, target: Conversation) -> Origin:
    """A chat whose own session does not hold this call learns of it as an aside."""
    background = turn.request.background
    if target == turn.request.message.conversation and not (background and background.session_key):
        return turn.chat.origin
    is_members = target != turn.request.message.conversation and not turn.request.is_owner
    is_untrusted = is_members or await turn.has_outside_text()
    return replace(turn.chat.origin, aside="untrusted" if is_untrusted else "trusted")


def _is_elsewhere(to: object, here: Conversation) -> bool:
    return to not in (None, "", here.key, here.chat_id)


def _button(choice: str) -> Button:
    data = CHOICE + choice  # Telegram takes 64 bytes
    if not choice.strip() or choice.lstrip().startswith("/") or len(data.encode()) > 64:
        raise ToolError("A choice is up to 60 bytes of text, and does not start with a slash.")
    return Button(choice, data)


def texts_sent_here(steps: Sequence[ChatMessage]) -> set[str]:
    """What this turn's `message` calls have already said in its own chat."""
    return {
        str(parse_arguments(call.arguments).get("text") or "").strip()
        for step, call in with_calls(steps)
        if call and call.name == "message" and step.content == SENT_HERE
    }
