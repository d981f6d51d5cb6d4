"""The tools that every host has, wired to the turn that calls them."""

from pathlib import Path

from ..config import Config
from ..tools.files import apply_patch_tool, read_tool
from ..tools.function import FunctionTool
from ..tools.web_fetch import web_fetch_tool
from .attachment_tool import attachment_tool, show_pictures
from .character import check_may_read
from .message_tool import message_tool
from .ports import Directory, Poster
from .state import ProgramFolders, current_turn


def built_in_tools(
    config: Config, poster: Poster, directory: Directory, program_folders: ProgramFolders
) -> list[FunctionTool]:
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
        from .exec_tool import exec_tool

        tools.append(exec_tool(config, program_folders))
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
