"""The one check that keeps file access inside the workspace."""

import errno
import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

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


def regular(target: Path, name: str) -> Path:
    """Opening a pipe or a device could block for ever."""
    if not target.is_file():
        raise ToolError(f"{name} is not a regular file." if target.exists() else f"{name} does not exist.")
    return target


def open_inside(workspace: Path, path: str) -> BinaryIO:
    """A running sandbox can swap a file for a link after any check, so what was opened is checked too."""
    target = regular(inside(workspace, path), path)
    if sys.platform != "linux":
        return target.open("rb")
    file = os.fdopen(os.open(target, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb")
    if (opened := Path(f"/proc/self/fd/{file.fileno()}")).readlink() != target or not opened.is_file():
        file.close()
        raise ToolError(f"{path} changed while it was opened.")
    return file


@contextmanager
def without_sandboxes(workspace: Path) -> Generator[None]:
    """Each sandbox that can write there holds a shared lock on the folder."""
    if sys.platform != "linux":
        yield
        return
    import fcntl

    workspace.mkdir(parents=True, exist_ok=True)
    lock = os.open(workspace, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ToolError("A command is running in the workspace. Try again when it has ended.") from None
        yield
    finally:
        os.close(lock)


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
