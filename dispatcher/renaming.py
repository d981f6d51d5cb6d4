"""Sends a file under the name that the guards gave it, through any channel: the channel is handed a copy."""

import asyncio
import contextlib
import mimetypes
import re
import shutil
import tempfile
from collections.abc import AsyncGenerator
from pathlib import Path

from ..hooks.channel import Refused

MAX_STEM_BYTES = 200
_UNFIT = re.compile(r'[\x00-\x1f<>:"/\\|?*]')


def alias_of(file: str, name: str) -> str:
    """`FILE/NAME`. It reads as a path to a file of that name, and no real file can have it."""
    name = _UNFIT.sub("_", name).strip(". ") or "file"
    name = name.encode(errors="ignore")[:MAX_STEM_BYTES].decode(errors="ignore")
    if mimetypes.guess_type(file)[0] not in (None, mimetypes.guess_type(name)[0]):
        name += Path(file).suffix  # it says how to open the file
    return str(Path(file, name))


def file_of(alias: str) -> str:
    return str(Path(alias).parent)


@contextlib.asynccontextmanager
async def copy_named_like(file: str, alias: str) -> AsyncGenerator[str]:
    with contextlib.ExitStack() as stack:
        try:
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="replylane-", ignore_cleanup_errors=True)
            )
            copy = await asyncio.to_thread(shutil.copyfile, file, Path(folder, Path(alias).name))
        except OSError as error:
            raise Refused(f"the file cannot be copied to its new name: {error.strerror}") from None
        yield str(copy)
