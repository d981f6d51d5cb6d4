"""Runs one command, with limits. It needs a POSIX system."""

import asyncio
import os
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, STDOUT

import psutil

from ...hooks.tools import ToolError
from ..config.tools import ExecSettings
from .sandbox import Meter, kill_inside, shell

METER_SECONDS = 0.1
DETACH_SECONDS = 1
"""What a command starts in the background gets this long to finish or to leave its group."""
LEFT_RUNNING = (
    "[What it left running in the background was ended. "
    "To keep a program running, start it with setsid, and send its output to a file.]"
)

_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "USER", "LOGNAME")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FORBIDDEN = re.compile(
    r"PATH|(DY)?LD_.*|NODE_OPTIONS|(BASH_)?ENV|SHELLOPTS|BASHOPTS"  # these choose the code that runs
    r"|.*_PROXY"
    r"|(GIT_|OPEN)?SSL.*|.*_CA_(BUNDLE|CERTS)|NODE_TLS_.*|PYTHONHTTPSVERIFY",
    re.IGNORECASE,
)


def environment(added: Mapping[str, str]) -> dict[str, str]:
    """The host's own holds secrets, so only the basics are passed on."""
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return inherited | {
        name: value
        for name, value in added.items()
        if _NAME.fullmatch(name) and not _FORBIDDEN.fullmatch(name)
    }


class _Output(asyncio.SubprocessProtocol):
    """Unlike `Process.wait`, this sees the shell exit while a background child still holds the pipe."""

    def __init__(self, limit: int) -> None:
        self.data = bytearray()
        self.limit = limit
        self.over = asyncio.Event()
        self.closed = asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.data += data[: self.limit + 1 - len(self.data)]
        if len(self.data) > self.limit:
            self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


def _kill_group(process: asyncio.SubprocessTransport) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.get_pid(), signal.SIGKILL)


def _has_members(group: int) -> bool:
    """A subshell that only waits for a program which has left the group does not count."""
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                children = process.children()
                if not children or any(os.getpgid(child.pid) == group for child in children):
                    return True
    return False


async def _lingers(group: int) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(DETACH_SECONDS):
            while await asyncio.to_thread(_has_members, group):
                await asyncio.sleep(METER_SECONDS)
            return False
    return await asyncio.to_thread(_has_members, group)


async def _start(
    words: list[str], env: dict[str, str], cwd: Path, output: _Output
) -> asyncio.SubprocessTransport:
    """Cancelled halfway, asyncio would end only the shell, and not what that has started by then."""
    loop = asyncio.get_running_loop()
    starting = loop.create_task(
        loop.subprocess_exec(
            lambda: output,
            *words,
            stdin=DEVNULL,
            stderr=STDOUT,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    )
    try:
        return (await asyncio.shield(starting))[0]
    except asyncio.CancelledError:
        with suppress(OSError, ValueError):
            process, _ = await starting
            _kill_group(process)
            process.close()
        raise


async def _watch(pid: int, output: _Output, meter: Meter | None) -> str | None:
    """Until the command is over, or passes the limit that is returned."""
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(METER_SECONDS if meter else None):
                await output.over.wait()
            return None
        if meter and (excess := await asyncio.to_thread(meter.excess, pid)):
            return excess


async def _end(process: asyncio.SubprocessTransport, output: _Output, *, is_confined: bool) -> None:
    try:
        if not is_confined:
            _kill_group(process)
        elif process.get_returncode() is None:
            kill_inside(process.get_pid())
        with suppress(TimeoutError):  # a daemon that left the group may hold the pipe for ever
            async with asyncio.timeout(2):
                await output.closed.wait()
    finally:
        if process.get_returncode() is None:
            _kill_group(process)
        process.close()


async def run_command(
    command: str | list[str],
    env: dict[str, str],
    cwd: Path,
    settings: ExecSettings,
    meter: Meter | None = None,
) -> str:
    """`command` is a line for the shell, or a sandbox's words, which come with its `meter`."""
    words = [shell(), "-c", command] if isinstance(command, str) else command
    if "\0" in words[-1]:  # uvloop would run only the part before it, which is not what was approved
        raise ToolError("Cannot start the command: it holds a NUL character.")
    output = _Output(settings.max_output_bytes)
    try:
        process = await _start(words, env, cwd, output)
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot start the command: {error}") from None
    lingers = False
    try:
        async with asyncio.timeout(settings.timeout_ms / 1000):
            stopped = await _watch(process.get_pid(), output, meter)
        if not meter and process.get_returncode() is not None:
            lingers = await _lingers(process.get_pid())
    except TimeoutError:
        stopped = f"Stopped after {settings.timeout_ms / 1000:g} s."
    finally:
        await _end(process, output, is_confined=meter is not None)
    if len(output.data) > output.limit:
        stopped = f"Stopped after {output.limit:,} bytes of output."
    text = output.data[: output.limit].decode(errors="replace")
    if stopped:
        raise ToolError(f"{stopped}\n{text}".rstrip())
    result = f"Exit code {process.get_returncode()}.\n{text}".rstrip()
    return f"{result}\n{LEFT_RUNNING}" if lingers else result
