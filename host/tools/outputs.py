"""The files that tools make: each session's output folder, and the copies that go to chats."""

import asyncio
import hashlib
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from ...hooks.tools import ToolError
from ..documents import Picture
from .workspace import open_inside

OUTPUT = "/output"
KEPT_SECONDS = 2 * 86400
"""Longer than a send is retried."""
MAX_SENT_BYTES = 100 * 2**20

TakePicture = Callable[[Picture], Awaitable[str]]
"""Passes a result's picture on, and gives the line that stands for it."""


def scratch_of(state_dir: Path) -> Path:
    """Whatever lies directly in it is deleted once it is old."""
    return state_dir / "exec"


def output_folder(state_dir: Path, session_id: str) -> Path:
    return scratch_of(state_dir) / f"output-{hashlib.sha256(session_id.encode()).hexdigest()[:24]}"


def open_output(state_dir: Path, session_id: str) -> Path:
    """Makes the session's output folder, or renews its time."""
    scratch_of(state_dir).mkdir(mode=0o700, exist_ok=True)
    folder = output_folder(state_dir, session_id)
    folder.mkdir(exist_ok=True)
    folder.chmod(0o700)
    os.utime(folder)
    return folder


def keep_output(state_dir: Path, session_id: str, data: bytes, suffix: str) -> str:
    """Gives its path as the model knows it. The name is new, as a command may have left a link under any other."""
    descriptor, path = tempfile.mkstemp(f".{suffix}", "picture-", open_output(state_dir, session_id))
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
    return f"{OUTPUT}/{Path(path).name}"


def new_folder(state_dir: Path, prefix: str) -> Path:
    scratch_of(state_dir).mkdir(mode=0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=scratch_of(state_dir)))


def copy_to_send(state_dir: Path, session_id: str, workspace: Path | None, path: str) -> str:
    """A copy that no later command can change, or swap for a link, while it waits in the outbox."""
    path, root = path.removeprefix("file://"), workspace
    for prefix in (OUTPUT, "$OUTPUT", str(output := output_folder(state_dir, session_id))):
        if path.startswith(f"{prefix}/"):
            path, root = path.removeprefix(f"{prefix}/"), output
            break
    if root is None:
        raise ToolError(f"For this user, only files in {OUTPUT} and URLs can be sent.")
    try:
        with open_inside(root, path) as source:
            if (size := os.fstat(source.fileno()).st_size) > MAX_SENT_BYTES:
                raise ToolError(f"{path} is larger than {MAX_SENT_BYTES >> 20} MiB.")
            copy = new_folder(state_dir, f"{output.name}-sent") / Path(path).name
            copy.write_bytes(source.read(size))
    except OSError as error:
        raise ToolError(f"{path} cannot be sent: {error.strerror}.") from None
    return str(copy)


def folders_of(state_dir: Path, session_id: str) -> list[Path]:
    """A session's output, and the copies that it has sent."""
    return list(scratch_of(state_dir).glob(f"{output_folder(state_dir, session_id).name}*"))


async def prune_outputs(state_dir: Path, now: float) -> None:
    def prune() -> None:
        for folder in scratch_of(state_dir).glob("*"):
            with suppress(OSError):  # the next round tries again
                if not now - KEPT_SECONDS < folder.stat().st_mtime < now + KEPT_SECONDS:
                    delete_folder(folder)

    await asyncio.to_thread(prune)


def delete_folder(folder: Path) -> None:
    """A command may have taken away the right to enter its folders."""
    folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                inner.chmod(0o700)
    shutil.rmtree(folder)
