"""The tools that every host has, wired to the turn that calls them."""

from collections.abc import Mapping
from pathlib import Path

from ...hooks import catalog, events
from ...hooks.tools import ToolContext
from ..config import Config
from ..tools.files import apply_patch_tool, read_tool
from ..tools.function import FunctionTool
from ..tools.web_fetch import web_fetch_tool
from .attachment_tool import attachment_tool, show_pictures
from .character import check_may_read
from .message_tool import message_tool
from .ports import Directory, Poster
from .state import current_turn
from .tool_calls import hook_context


def built_in_tools(config: Config, poster: Poster, directory: Directory) -> list[FunctionTool]:
    settings = config.settings.tools
    tools = [
        message_tool(poster, directory),
        read_tool(_workspace, _check_may_read),
        apply_patch_tool(_workspace),
    ]
    if settings.web_fetch.enabled:
        file_bytes = config.settings.limits.media_bytes
        tools.append(
            web_fetch_tool(
                settings.web_fetch,
                _note_page,
                file_bytes=file_bytes,
                show=show_pictures,
                proxies=config.proxies,
            )
        )
    if settings.exec.enabled:
        from ..tools.exec import exec_tool

        tools.append(exec_tool(settings.exec, _workspace, _exec_environment))
    return [*tools, attachment_tool()]


def _note_page() -> None:
    """From the first contact on, since even an error can quote the server."""
    turn = current_turn.get()
    if turn.config.settings.tools.web_fetch.ask_after:
        turn.mark_outside_text("web_fetch")


def _check_may_read(path: str) -> None:
    check_may_read(current_turn.get().request, path)


def _workspace() -> Path:
    return current_turn.get().request.workspace


async def _exec_environment(ctx: ToolContext) -> Mapping[str, str]:
    turn = current_turn.get()
    event = events.ResolveExecEnvEvent(tool_name=ctx.tool_name, session_key=ctx.session_key)
    return await turn.hooks.run(catalog.RESOLVE_EXEC_ENV, event, hook_context(turn, ctx)) or {}
