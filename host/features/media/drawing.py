"""The `draw` tool."""

import logging
from typing import Annotated

import aiohttp
from pydantic import Field

from ....hooks.messages import ReplyPayload
from ....hooks.models import ModelError
from ....hooks.tools import ToolError
from ...agent.ports import Poster
from ...agent.request import TurnFailed
from ...agent.spending import Allowance, check_caps
from ...agent.state import TurnState, current_turn
from ...config.media import ImageSettings
from ...models import media
from ...tools.function import FunctionTool
from .spool import Spool, new_key

log = logging.getLogger("replylane.agent")

MAX_PER_TURN = 4
SENT = "The picture is on its way to the chat. You cannot see it, and there is no link to give."


def draw_tool(
    settings: ImageSettings, http: aiohttp.ClientSession, spool: Spool, poster: Poster
) -> FunctionTool:
    async def draw(prompt: Annotated[str, Field(min_length=1, max_length=4000)]) -> str:
        """Make a picture from a description, and send it to this chat. Not for charts."""
        turn = current_turn.get()
        await _check_allowed(turn)
        try:
            drawing = await media.draw(settings, http, turn.secrets.mask(prompt))
        except ModelError as error:
            log.warning("drawing with %s failed: %s", settings.name, error)
            raise ToolError(f"No picture was made. Tell the user. The cause: {error}") from None
        Allowance(turn.store, turn.config.settings.limits).warn(settings.name, drawing.usage, turn.caps)
        turn.spent.append((settings.name, drawing.usage))
        path = spool.path(new_key(turn.request.identity), f"picture.{drawing.suffix}")
        if drawing.data:
            await spool.write(path, drawing.data)
        payload = ReplyPayload(media_url=drawing.url or str(path), trusted_local_media=not drawing.url)
        if turn.request.shows_progress:
            turn.chat.dispatcher.send_tool_result(payload)
        else:
            poster.post(turn.request.message.conversation, payload, kind="tool", origin=turn.chat.origin)
        return SENT

    return FunctionTool(draw, effect="read", trusted=True)


async def _check_allowed(turn: TurnState) -> None:
    if turn.request.is_mute:
        raise ToolError("This run may send no messages.")
    if sum(step.role == "tool" and step.content == SENT for step in turn.steps) >= MAX_PER_TURN:
        raise ToolError(f"One answer has at most {MAX_PER_TURN} pictures.")
    try:
        await check_caps(turn)
    except TurnFailed as capped:
        raise ToolError(f"No picture was made: {capped}.") from None
