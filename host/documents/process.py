"""Starts a process for each file, so that no file can stall the host or use up its memory."""

import asyncio
import contextlib
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE
from weakref import WeakKeyDictionary

import msgspec

from ...hooks.language import Phrase, Text
from .document import DAMAGED, TOO_COMPLEX, Cause, Document, Job, _

CPU_SECONDS = 20
WALL_SECONDS = 90
MEMORY_BYTES = 2**30
PROCESSES = 6
TOO_SLOW = _("it takes longer to read than I allow for one file")

# The rest of the environment holds the host's secrets.
_INHERITED = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "SYSTEMROOT")
_slots = WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]()


class Unreadable(Exception):
    """Its text names the cause, and can follow "I could not read the file: "."""

    def __init__(self, cause: Cause) -> None:
        self.cause = Text(Phrase(cause.template, {**cause.values}))
        super().__init__(self.cause)


async def read_document(
    data: bytes,
    name: str = "",
    mime_type: str = "",
    *,
    charset: str | None = None,
    url: str = "",
    max_pictures: int = 0,
    picture: int | None = None,
    with_source: bool = False,
) -> Document:
    """The bytes decide the format: `name` and `mime_type` only tell HTML from other text. Raises `Unreadable`.

    `url` is the base of an HTML page's links. With `picture`, counted from 1, only that one is read.
    `with_source` adds a page's markup after its text.
    """
    job = Job(
        data, name, mime_type, charset, url, max_pictures, picture, CPU_SECONDS, MEMORY_BYTES, with_source
    )
    async with _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(PROCESSES)):
        output = await _run(job)
    answer = msgspec.msgpack.decode(output, type=Document | tuple[Cause])
    if not isinstance(answer, Document):
        raise Unreadable(*answer)
    return answer


async def _run(job: Job) -> bytes:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    environment["MALLOC_ARENA_MAX"] = "1"  # each thread's own would count against the memory limit
    command = (sys.executable, "-P", "-m", f"{__package__}.worker")
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, start_new_session=True
    )
    try:
        async with asyncio.timeout(WALL_SECONDS):
            output, _errors = await process.communicate(msgspec.msgpack.encode(job))
    except TimeoutError:
        raise Unreadable(TOO_SLOW) from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if process.returncode:
        raise _failure(process.returncode)
    return output


def _failure(code: int) -> Exception:
    if code > 0 or code == -signal.SIGTERM:  # no file causes these
        return RuntimeError(f"`python -m {__package__}.worker` ended with status {code}")
    if code == -signal.SIGXCPU:
        return Unreadable(TOO_SLOW)
    # Native parsers abort when they are refused memory.
    return Unreadable(TOO_COMPLEX if -code in (signal.SIGABRT, signal.SIGTRAP, signal.SIGKILL) else DAMAGED)
