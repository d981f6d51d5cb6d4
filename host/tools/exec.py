"""The `exec` tool: one shell command, with limits. It needs a POSIX system."""

import asyncio
import os
import re
import signal
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, STDOUT

from ...hooks.tools import ToolContext, ToolError
from ..config.tools import ExecSettings
from .function import FunctionTool

ExtraEnv = Callable[[ToolContext], Awaitable[Mapping[str, str]]]

_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "USER", "LOGNAME")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_FORBIDDEN = re.compile(
    r"PATH|(DY)?LD_.*|NODE_OPTIONS|(BASH_)?ENV"  # these choose the code that runs
    r"|.*_PROXY"
    r"|(GIT_|OPEN)?SSL.*|.*_CA_(BUNDLE|CERTS)|NODE_TLS_.*|PYTHONHTTPSVERIFY",
    re.IGNORECASE,
)


def exec_tool(
    settings: ExecSettings, workspace: Callable[[], Path], extra_env: ExtraEnv | None = None
) -> FunctionTool:
    async def run(command: str, ctx: ToolContext) -> str:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env["HOME"] = str(workspace().absolute())
        for name, value in (await extra_env(ctx)).items() if extra_env else ():
            if _NAME.fullmatch(name) and not _FORBIDDEN.fullmatch(name):
                env[name] = value
        return await _run(command, env, workspace(), settings)

    description = (
        "Run a shell command in the workspace, with no input, and get its exit code and output. "
        f"It is stopped after {settings.timeout_ms / 1000:g} s. Background processes end with it."
    )
    return FunctionTool(run, name="exec", description=description, audience="owners")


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


async def _start(
    command: str, env: dict[str, str], workspace: Path, output: _Output
) -> asyncio.SubprocessTransport:
    """Cancelled halfway, asyncio would end only the shell, and not what that has started by then."""
    loop = asyncio.get_running_loop()
    starting = loop.create_task(
        loop.subprocess_shell(
            lambda: output,
            command,
            stdin=DEVNULL,
            stderr=STDOUT,
            cwd=workspace,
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


async def _run(command: str, env: dict[str, str], workspace: Path, settings: ExecSettings) -> str:
    if "\0" in command:  # uvloop would run only the part before it, which is not what was approved
        raise ToolError("Cannot start the command: it holds a NUL character.")
    output = _Output(settings.max_output_bytes)
    try:
        await asyncio.to_thread(workspace.mkdir, parents=True, exist_ok=True)
        process = await _start(command, env, workspace, output)
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot start the command: {error}") from None
    stopped = None
    try:
        await asyncio.wait_for(output.over.wait(), settings.timeout_ms / 1000)
    except TimeoutError:
        stopped = f"Stopped after {settings.timeout_ms / 1000:g} s."
    finally:
        _kill_group(process)
        try:
            with suppress(TimeoutError):  # a daemon that left the group may hold the pipe for ever
                await asyncio.wait_for(output.closed.wait(), 2)
        finally:
            process.close()
    if len(output.data) > output.limit:
        stopped = f"Stopped after {output.limit:,} bytes of output."
    text = output.data[: output.limit].decode(errors="replace")
    if stopped:
        raise ToolError(f"{stopped}\n{text}".rstrip())
    return f"Exit code {process.get_returncode()}.\n{text}".rstrip()
