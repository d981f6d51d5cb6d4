"""A Bot API server in `--local` mode serves no files. It names their paths on its own disk."""

import asyncio
from pathlib import Path

from ...hooks.channel import Refused
from ...hooks.language import _
from ...hooks.proxies import is_local
from .settings import TelegramSettings

OUT_OF_REACH = _(
    "the Bot API server keeps the file where this host cannot read it: "
    "give both the server's folder under one path, or run the server without --local"
)


async def read_local(settings: TelegramSettings, path: str, max_bytes: int) -> bytes | None:
    """`None` if it is larger than `max_bytes`. No error quotes the path, which holds the token."""

    def read() -> bytes:
        file = Path(path).resolve()
        # A stranger's relay must not be able to name just any file here.
        is_trusted = is_local(settings.api_root) or settings.token.get_secret_value() in file.parts
        if not (is_trusted and file.is_file()):
            raise Refused(OUT_OF_REACH)
        with file.open("rb") as stream:
            return stream.read(max_bytes + 1)

    try:
        data = await asyncio.to_thread(read)
    except (OSError, ValueError):
        raise Refused(OUT_OF_REACH) from None
    return data if len(data) <= max_bytes else None
