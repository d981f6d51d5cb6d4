"""The one check that keeps file access inside the workspace."""

import errno
import os
from pathlib import Path

from ...hooks.channel import Refused
from ...hooks.tools import ToolError


def inside(workspace: Path, path: str | Path) -> Path:
    """Where `path` leads, with links resolved. It need not exist. Touches the disk: call it on a thread."""
    try:
        if len(str(path)) > 4096:
            raise OSError(errno.ENAMETOOLONG, "too long")
        root = workspace.resolve()
        target = Path(os.path.realpath(root / path))
        # At a loop of links, realpath gives up and leaves the rest of the path unresolved.
        if any(part.is_symlink() for part in (target, *target.parents)):
            raise OSError(errno.ELOOP, "its links form a loop")
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ToolError(f"{str(path)[:200]!r} is no usable path: {reason}.") from None
    if not target.is_relative_to(root):
        raise ToolError(f"{path} is outside the workspace. Give a path relative to it.")
    return target


def sendable_file(workspace: Path, path: str, *, is_trusted: bool = False) -> str:
    """The absolute path of a file that may go to a chat. Raises `Refused` for any other."""
    path = path.removeprefix("file://")
    try:
        file = workspace / path if is_trusted else inside(workspace, path)
    except ToolError:
        raise Refused("it names a local file outside the workspace") from None
    if not file.is_file():
        raise Refused("it names a file that does not exist")
    return str(file)
