"""An agent's character: files in its workspace that follow its system prompt, and that only an owner may change."""

import logging
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...hooks.events import ApprovalRequest
from ...hooks.language import _
from ...hooks.tools import ToolError
from ..config import Config, ConfigError
from ..documents.encodings import encoding_of
from ..store.alerts import AlertTable
from ..tools.patch import parse
from .request import TurnRequest

log = logging.getLogger("replylane.agent")

MAX_CHARACTERS = 20_000
RECHECK_SECONDS = 0.2
"""A busy host looks at the files this often, and an idle one not at all."""
ALERT_SECONDS = 86_400
HEADING = "These files say who you are and how you work. Follow them."
ASK_TO_CHANGE = ApprovalRequest(
    title=_("Change my character?"),
    description=_("I follow these files in every conversation."),
    severity="warning",
    allowed_decisions=("allow-once", "deny"),
)


class _Version(NamedTuple):
    inode: int
    changed: int
    size: int


class _File:
    def __init__(self, name: str, path: Path, alerts: AlertTable) -> None:
        self._alerts = alerts
        self.name = name
        self.path = path
        self.text = ""
        self._version: _Version | None = None

    def refresh(self) -> None:
        """One that cannot be read keeps its last text."""
        version = _version_of(self.path)
        if version == self._version:
            return
        self._version = version
        try:
            text = _read(self.path) if version else ""
        except (OSError, ValueError) as error:
            log.error("the character file %s cannot be read: %s", self.path, error)
            self._alert(_("The character file {name} cannot be read. The log says why.", name=self.name))
            return
        if len(text) <= MAX_CHARACTERS:
            self.text = text
            self._alerts.close(self._cause)
            return
        self.text = f"{text[:MAX_CHARACTERS]}\n[The rest of this file is left out.]"
        log.warning("the model is shown only the first %d characters of %s", MAX_CHARACTERS, self.path)
        self._alert(
            _(
                "The character file {name} is too long. The model sees only its first {limit:,} characters. "
                "Shorten it, or split it and list the parts under the agent's character.",
                name=self.name,
                limit=MAX_CHARACTERS,
            )
        )

    @property
    def _cause(self) -> str:
        return f"character:{self.path}"

    def _alert(self, text: str) -> None:
        """It lapses, since the file may be deleted or dropped from the config while no host is looking."""
        self._alerts.open(self._cause, text, seconds=ALERT_SECONDS)


class Character:
    def __init__(self, config: Config, agent_id: str, alerts: AlertTable) -> None:
        """Raises `ConfigError` if a file that the config names is missing."""
        agent, workspace = config.agents[agent_id], config.workspace_of(agent_id)
        self._system_prompt = agent.system_prompt
        self._for_all = [_File(name, workspace / name, alerts) for name in agent.character]
        self._for_owners = [_File(name, workspace / name, alerts) for name in agent.owner_character]
        self._prompts = ("", "")
        self._checked = float("-inf")
        for key, files in (("character", self._for_all), ("owner_character", self._for_owners)):
            for file in files if key in agent.model_fields_set else ():
                if _version_of(file.path) is None:
                    raise ConfigError(
                        f"{config.source}: {key} of the agent {agent_id}: {file.path} is no file"
                    )

    def system_prompt(self, request: TurnRequest) -> str:
        if (now := time.monotonic()) - self._checked >= RECHECK_SECONDS:
            self._checked = now
            everything = [*self._for_all, *self._for_owners]
            for file in everything:
                file.refresh()
            self._prompts = (self._with(self._for_all), self._with(everything))
        return self._prompts[is_owners_own_chat(request)]

    def _with(self, files: list[_File]) -> str:
        sections = [f"## {Path(file.name).name}\n\n{file.text}" for file in files if file.text]
        return "\n\n".join([self._system_prompt, HEADING, *sections]) if sections else self._system_prompt


def character_texts(config: Config, agent_id: str) -> Iterator[str]:
    """What an owner's prompt would take from the files now. It raises no alert."""
    for name in config.agents[agent_id].character_files:
        path = config.workspace_of(agent_id) / name
        with suppress(OSError, ValueError):
            yield _read(path)[:MAX_CHARACTERS] if _version_of(path) else ""


def changes_character(config: Config, request: TurnRequest, tool: str, params: dict[str, Any]) -> bool:
    if tool != "apply_patch":
        return False
    try:
        changes = parse(str(params.get("input", "")))
    except ToolError:
        return False  # the tool refuses it
    touched = [path for change in changes for path in (change.path, change.move_to) if path]
    files = (
        config.workspace_of(id) / name
        for id, agent in config.agents.items()
        for name in agent.character_files
    )
    return _overlap((request.workspace / path for path in touched), files)


def check_may_read(request: TurnRequest, path: str) -> None:
    """Where others may use the file tools, the owners' files must not reach them that way either."""
    files = (request.workspace / name for name in request.agent.owner_character)
    if not is_owners_own_chat(request) and _overlap(
        [request.workspace / path.removeprefix("file://")], files
    ):
        raise ToolError(f"{path} is only for an owner's direct chat.")


def is_owners_own_chat(request: TurnRequest) -> bool:
    answers_elsewhere = request.background and request.background.reply_to
    return request.is_owner and not (request.message.is_group or answers_elsewhere)


def _overlap(some: Iterable[Path], others: Iterable[Path]) -> bool:
    """Through links, and in any case, as some file systems ignore it."""

    def real(paths: Iterable[Path]) -> set[str]:
        return {os.path.realpath(path).casefold() for path in paths if "\0" not in str(path)}

    return not real(some).isdisjoint(real(others))


def _version_of(path: Path) -> _Version | None:
    try:
        found = path.stat()
    except (OSError, ValueError):
        return None
    return _Version(found.st_ino, found.st_ctime_ns, found.st_size) if stat.S_ISREG(found.st_mode) else None


def _read(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(8 * MAX_CHARACTERS)
    return _decoded(data).removeprefix("\ufeff").replace("\r\n", "\n").strip()


def _decoded(data: bytes) -> str:
    if not (encoding := encoding_of(data)):
        raise ValueError("it is not text")
    return data.decode(encoding, "replace")
