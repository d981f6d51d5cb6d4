"""The `exec` tool: what a turn's command may see and change, and which commands need an owner's yes."""

import asyncio
import logging
import mimetypes
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from ...hooks import catalog, events
from ...hooks.tools import Effect, ToolContext, ToolError
from ..config import Config
from ..config.loading import dotenv_beside
from ..runtime.text import one_line_name
from ..store import database_for
from ..store.sqlite import Sqlite
from ..tools.allowlist import is_covered
from ..tools.exec import environment, run_command
from ..tools.function import FunctionTool
from ..tools.outputs import OUTPUT, new_folder, open_output
from ..tools.sandbox import SYSTEM_PATH, Meter, Mount, confined, program_mounts, sandbox_problem
from .character import is_owners_own_chat
from .state import ProgramFolders, TurnState, current_turn
from .tool_calls import hook_context
from .untrusted import is_trusted

log = logging.getLogger("replylane.agent")

ATTACHMENTS = "/attachments"
MAX_LISTED = 20
CONFINED = (
    f"Run a shell command in the workspace, in a sandbox with no network. Files that were sent are in {ATTACHMENTS}. "
    f"Write results to {OUTPUT}, and send them with `message`. outside=true runs it on the machine instead, if an "
    "owner agrees; there, use $ATTACHMENTS and $OUTPUT."
)
UNCONFINED = (
    "Run a shell command in the workspace, if an owner agrees. Files that were sent are in $ATTACHMENTS. "
    "Write results to $OUTPUT, and send them with `message`."
)


def exec_tool(config: Config, program_folders: ProgramFolders) -> FunctionTool:
    settings = config.settings.tools.exec
    if problem := settings.sandbox and sandbox_problem():
        log.warning("exec has no sandbox, so commands need approval: %s", problem)
    has_sandbox = settings.sandbox and not problem

    async def run(ctx: ToolContext, command: str, outside: bool = False) -> str:
        turn = current_turn.get()
        with ExitStack() as exits:
            try:
                call = _Call(turn, config, ctx, command, exits)
                await call.prepare(program_folders)
                before = await asyncio.to_thread(_files_in, call.output)
                result = await (call.run_confined() if has_sandbox and not outside else call.run_on_host())
                after = await asyncio.to_thread(_files_in, call.output)
            except OSError as error:
                raise ToolError(f"Cannot prepare the command: {error}") from None
        new = [f"{OUTPUT}/{name}" for name in sorted(after) if after[name] != before.get(name)]
        return f"{result}\n[Written, but not yet sent: {', '.join(new[:MAX_LISTED])}]" if new else result

    def is_confined(params: dict[str, Any]) -> bool:
        return has_sandbox and params.get("outside") in (None, False)

    def asks(params: dict[str, Any]) -> bool:
        return not (is_confined(params) or is_covered(str(params.get("command")), settings.allow))

    def effect(params: dict[str, Any], ctx: ToolContext) -> Effect:
        """Words that the model chooses for a `*` could carry data out."""
        exact = [entry for entry in settings.allow if "*" not in entry]
        return "read" if is_confined(params) or is_covered(str(params.get("command")), exact) else "act"

    description = CONFINED if has_sandbox else UNCONFINED
    description += f" It stops after {settings.timeout_ms / 1000:g} s. Background programs end with it."
    if settings.allow:
        description += f" Agreed already: {'; '.join(settings.allow)}"
    return FunctionTool(
        run, name="exec", description=description, audience="owners", effect=effect, trusted=True, asks=asks
    )


class _Call:
    def __init__(
        self, turn: TurnState, config: Config, ctx: ToolContext, command: str, exits: ExitStack
    ) -> None:
        self._turn = turn
        self._config = config
        self._settings = config.settings.tools.exec
        self._ctx = ctx
        self._command = command
        self._exits = exits
        self._programs = list(map(config.path, self._settings.paths))
        # The store decides how long an attachment is kept, so these copies last for one command.
        self._attachments = new_folder(config.state_dir, "attachments")
        exits.callback(shutil.rmtree, self._attachments, ignore_errors=True)
        self.output = open_output(config.state_dir, turn.session.id)
        turn.request.workspace.mkdir(mode=0o700, parents=True, exist_ok=True)

    async def prepare(self, program_folders: ProgramFolders) -> None:
        self._programs += await program_folders(self._turn, self._command)
        room = self._config.settings.limits.turn_media_bytes
        for file in reversed(self._turn.files.known):
            about = file.attachment
            if about.size > room or (data := await self._turn.files.read(file, "original")) is None:
                continue
            room -= about.size
            name = _file_name(about.name) or about.kind + (
                mimetypes.guess_extension(about.mime_type or "") or ""
            )
            while (self._attachments / name).exists():  # the newest keeps the plain name
                name = f"{file.number}-{name}"
            await asyncio.to_thread((self._attachments / name).write_bytes, data)

    async def run_on_host(self) -> str:
        workspace = self._turn.request.workspace
        env = await self._environment(os.environ.get("PATH", os.defpath))
        env |= {name: value.get_secret_value() for name, value in self._settings.env.items()}
        env |= {"HOME": str(workspace), "ATTACHMENTS": str(self._attachments), "OUTPUT": str(self.output)}
        if not is_trusted(self._config, "exec"):  # it can print whatever the network says
            self._ctx.mark_outside_text()
        return await run_command(self._command, env, workspace, self._settings)

    async def run_confined(self) -> str:
        env = await self._environment(SYSTEM_PATH)
        env |= {"HOME": "/tmp", "TMPDIR": "/tmp", "ATTACHMENTS": ATTACHMENTS, "OUTPUT": OUTPUT}
        env.setdefault("OMP_NUM_THREADS", "2")  # one for each core could pass the limits by itself
        own, remark = await self._workspace_mounts()
        mounts = [*own, Mount(self._attachments, Path(ATTACHMENTS)), Mount(self.output, Path(OUTPUT), True)]
        mounts += (mount for folder in self._programs for mount in program_mounts(folder))
        cwd = own[0].target if own else Path(OUTPUT)
        words = confined(self._command, mounts, self._hidden(), cwd, self._settings)
        meter = Meter(self._settings, (mount.source for mount in mounts if mount.is_writable))
        result = await run_command(words, env, self.output, self._settings, meter)
        return (
            f"{result}\n[{remark} Write to {OUTPUT}.]" if remark and "read-only" in result.lower() else result
        )

    async def _environment(self, path: str) -> dict[str, str]:
        turn, ctx = self._turn, self._ctx
        event = events.ResolveExecEnvEvent(tool_name=ctx.tool_name, session_key=ctx.session_key)
        added = await turn.hooks.run(catalog.RESOLVE_EXEC_ENV, event, hook_context(turn, ctx))
        return environment(added or {}) | {"PATH": os.pathsep.join([*self._config.exec_bins, path])}

    async def _workspace_mounts(self) -> tuple[list[Mount], str | None]:
        """Also why it is read-only. Other senders get no more of it than their file tools give them."""
        from ..tools.read_only import Unprotectable, WritableWorkspace

        request, tools = self._turn.request, self._turn.tools
        if not (request.has_owner_rights or "read" in tools):
            return [], "This user has no workspace."
        root = request.workspace.resolve()
        read_only = [Mount(root, root)]
        if not (request.has_owner_rights or "apply_patch" in tools):
            return read_only, "This user cannot change the workspace."
        if self._ctx.has_outside_text:
            return read_only, "The workspace is read-only, as this conversation holds text from outside."
        try:
            workspace = WritableWorkspace(root, await asyncio.to_thread(list, self._protected(root)))
        except Unprotectable as error:
            return read_only, f"The workspace is read-only, as {error} could not be protected in it."
        return self._exits.enter_context(closing(workspace)).mounts(), None

    def _protected(self, root: Path) -> Iterator[Path]:
        """What later turns obey or the host runs."""
        config, settings = self._config, self._config.settings
        for name, agent in config.agents.items():
            workspace = config.workspace_of(name)
            yield from (workspace / file for file in agent.character_files)
            if root in workspace.resolve().parents:
                yield workspace
        for path in map(
            config.path, (*settings.skills.paths, *settings.plugins.paths, *self._settings.paths)
        ):
            yield path
            yield from filter(Path.is_symlink, path.iterdir() if path.is_dir() else ())

    def _hidden(self) -> Iterator[Path]:
        config, request = self._config, self._turn.request
        yield from (config.state_dir, dotenv_beside(config.file), *filter(None, [config.file]))
        yield from (folder / ".env" for folder in self._programs)
        if isinstance(db := database_for(config), Sqlite):
            yield from (Path(f"{db.path}{suffix}") for suffix in ("", "-wal", "-shm"))
        if not is_owners_own_chat(request):
            yield from (request.workspace / name for name in request.agent.owner_character)


def _file_name(name: str | None) -> str:
    """As the model was told it, but for what would make it a path or too long."""
    name = re.sub(r"[/\\\x00]", "_", one_line_name(name)).strip(".")
    return name.encode(errors="replace")[-200:].decode(errors="ignore")


def _files_in(folder: Path) -> dict[str, int]:
    """Each plain file, with the time of its last change."""
    files: dict[str, int] = {}
    for path in (Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with suppress(OSError):
            if stat.S_ISREG((status := path.lstat()).st_mode):
                files[path.relative_to(folder).as_posix()] = status.st_ctime_ns
    return files
