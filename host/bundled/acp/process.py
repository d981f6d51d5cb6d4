"""One agent's process and its one session. It needs a POSIX system."""

import asyncio
import contextlib
import contextvars
import os
import signal
from collections.abc import Coroutine
from pathlib import Path
from subprocess import PIPE
from typing import Any, Protocol, cast

import acp
from acp import schema

from ....hooks import Proxies
from ....hooks.language import _
from .settings import AgentSettings

START_SECONDS = 60
CANCEL_SECONDS = 5
EXIT_SECONDS = 1
MAX_LINE_BYTES = 16 * 2**20


class AgentFailed(Exception):
    """The process is of no more use. The message follows the agent's name in a notice."""


class Listener(Protocol):
    def update(self, update: object) -> None: ...

    async def permit(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        """The id of the chosen option."""


class _Client:
    """What the agent may call. It is offered no files and no terminal, and is heard only during a prompt."""

    listener: Listener | None = None

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if self.listener:
            self.listener.update(update)

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        chosen = await self.listener.permit(tool_call, options) if self.listener else None
        return schema.RequestPermissionResponse(
            outcome=schema.DeniedOutcome(outcome="cancelled")
            if chosen is None
            else schema.AllowedOutcome(outcome="selected", option_id=chosen)
        )


class AgentProcess:
    def __init__(self, settings: AgentSettings, cwd: Path, proxies: Proxies) -> None:
        self.session_id = ""
        self.error_output = b""
        """The end of what it wrote to standard error."""
        self._settings = settings
        self._cwd = cwd
        self._proxies = proxies
        self._overran = False
        self._client = _Client()
        self._should_end = asyncio.Event()
        self._process: asyncio.subprocess.Process | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._prompt: asyncio.Task[str] | None = None
        self._cancelling: asyncio.Task[None] | None = None

    async def start(self, session_id: str | None) -> bool:
        """Whether the earlier session was taken up again. If not, there is a new one."""
        settings = self._settings
        own = {name: value.get_secret_value() for name, value in settings.env.items()}
        env = acp.default_environment() | self._proxies.variables() | own
        try:
            # The SDK's own spawner makes no process group, so the agent's children would outlive it.
            process = self._process = await asyncio.create_subprocess_exec(
                *(settings.command, *settings.args),
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=self._cwd,
                env=env,
                start_new_session=True,
                limit=MAX_LINE_BYTES,
            )
        except OSError as error:
            raise AgentFailed(
                _("could not be started ({error}: check its command and cwd)", error=str(error.strerror))
            ) from None
        lines = asyncio.StreamReader(MAX_LINE_BYTES)
        self._connection = acp.connect_to_agent(cast(acp.Client, self._client), process.stdin, lines)
        self._keeper = _spawn(self._keep(process, lines))
        try:
            async with asyncio.timeout(START_SECONDS):
                return await self._open_session(session_id)
        except TimeoutError:
            raise AgentFailed(_("did not start within {seconds} s", seconds=START_SECONDS)) from None
        except acp.RequestError as error:
            raise AgentFailed(_("refused to start ({error})", error=str(error))) from None
        except ConnectionError:
            raise await self._died() from None

    async def is_usable(self) -> bool:
        if self._cancelling:
            await asyncio.wait([self._cancelling])
        return not self._should_end.is_set()

    def prompt(self, text: str, listener: Listener) -> asyncio.Task[str]:
        """The task gives the stop reason, or raises `AgentFailed` or `RequestError`. Call `release` in the end."""

        async def run() -> str:
            try:
                block = schema.TextContentBlock(type="text", text=text)
                return (await self._connection.prompt(session_id=self.session_id, prompt=[block])).stop_reason
            except ConnectionError:
                raise await self._died() from None

        self._client.listener, self._prompt = listener, _spawn(run())
        return self._prompt

    def release(self) -> None:
        """Stop listening. A prompt that still runs is cancelled, and an agent that ignores this is ended."""

        async def cancel(prompt: asyncio.Task[str]) -> None:
            with contextlib.suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(CANCEL_SECONDS):
                    await self._connection.cancel(session_id=self.session_id)
                    await asyncio.wait([prompt])
            if not prompt.done():
                await self.end()

        self._client.listener = None
        if self._prompt and not self._prompt.done():
            self._cancelling = _spawn(cancel(self._prompt))

    async def end(self) -> None:
        self._should_end.set()
        if self._keeper:
            try:
                await asyncio.wait([self._keeper])
            except asyncio.CancelledError:  # the host is stopping, and cannot wait for a gentle end
                self._signal(signal.SIGKILL)
                await asyncio.wait([self._keeper], timeout=EXIT_SECONDS / 2)
                raise

    async def _open_session(self, session_id: str | None) -> bool:
        connection, cwd = self._connection, str(self._cwd)
        hello = await connection.initialize(protocol_version=acp.PROTOCOL_VERSION)
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            raise AgentFailed(
                _(
                    "speaks version {theirs} of the protocol, not {ours}",
                    theirs=hello.protocol_version,
                    ours=acp.PROTOCOL_VERSION,
                )
            )
        can = hello.agent_capabilities or schema.AgentCapabilities()
        can_resume = getattr(can.session_capabilities, "resume", None) is not None
        if session_id and (can_resume or can.load_session):
            with contextlib.suppress(acp.RequestError):  # it has lost the session
                take_up = connection.resume_session if can_resume else connection.load_session
                await take_up(session_id=session_id, cwd=cwd, mcp_servers=[])
                self.session_id = session_id
                return True
        self.session_id = (await connection.new_session(cwd=cwd, mcp_servers=[])).session_id
        return False

    async def _died(self) -> AgentFailed:
        await self.end()
        if self._overran:
            return AgentFailed(
                _("sent a line longer than {size} MiB, so I ended it", size=MAX_LINE_BYTES >> 20)
            )
        code = self._process and self._process.returncode
        if code and code < 0:
            return AgentFailed(_("stopped unexpectedly (signal {signal})", signal=-code))
        return AgentFailed(_("stopped unexpectedly (exit code {code})", code=str(code)))

    async def _keep(self, process: asyncio.subprocess.Process, lines: asyncio.StreamReader) -> None:
        """Reads the process's output until it should end or has ended, and then ends its whole group."""
        assert process.stdin and process.stdout and process.stderr
        errors = _spawn(self._read_errors(process.stderr))
        reasons = [_spawn(self._pass_lines(process.stdout, lines)), _spawn(self._should_end.wait())]
        try:
            # A child of the agent can hold the pipes open after the agent has gone.
            while process.returncode is None and not any(reason.done() for reason in reasons):
                await asyncio.wait(reasons, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            self._should_end.set()
            process.stdin.close()
            for number in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(EXIT_SECONDS):
                        await process.wait()
                self._signal(number)
            await asyncio.wait([errors], timeout=EXIT_SECONDS)
        except asyncio.CancelledError:
            self._signal(signal.SIGKILL)
            raise
        finally:
            for task in (errors, *reasons):
                task.cancel()
            with contextlib.suppress(ConnectionError):
                await self._connection.close()

    async def _pass_lines(self, source: asyncio.StreamReader, target: asyncio.StreamReader) -> None:
        """The SDK would collect a line of any length. Here one past the limit ends the agent."""
        try:
            while line := await source.readline():
                target.feed_data(line)
        except ValueError:
            self._overran = True
        target.feed_eof()

    async def _read_errors(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(2**16):
            self.error_output = (self.error_output + data)[-2000:]

    def _signal(self, number: int) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)


def _spawn(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    """It outlives the message that started it, and may fail when nobody waits for it any more."""
    task = asyncio.create_task(work, context=contextvars.Context())
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    return task
