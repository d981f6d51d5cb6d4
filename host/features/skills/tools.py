"""The model's two tools: one reads a skill, and one proposes a skill."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ....hooks import events
from ....hooks.tools import ToolContext, ToolError
from ...agent.state import current_turn
from ...config import Config, did_you_mean
from ...tools.function import FunctionTool
from .format import MAIN_FILE, MAX_SKILL_BYTES, files_of, main_text, plain_files
from .library import SkillLibrary
from .records import SkillError
from .shelf import READ_TOOL, listed

if TYPE_CHECKING:
    from .workshop import Workshop

BASE_DIR = "{baseDir}"
_SHELL_BLOCK = re.compile(r"```(ba)?sh|\{baseDir\}|scripts/")
MAX_LISTED_FILES = 200


def skill_tools(
    skills: SkillLibrary, workshop: Callable[[], "Workshop"], config: Config
) -> list[FunctionTool]:
    page_chars = max(config.settings.tools.max_result_chars - 100, 100)  # leaves room to say that it goes on

    async def read_skill(ctx: ToolContext, name: str, path: str = MAIN_FILE, offset: int = 0) -> str:
        """Read a skill's instructions, or another of its files by its path within the skill."""
        shelf = skills.shelf_of(ctx.agent_id)
        if (skill := shelf.skills.get(name)) is None:
            if not shelf.is_listed and (found := shelf.search(name, 10)):
                return f"Read one of these by its name:\n{listed(found, 300)}"
            raise ToolError(f"there is no skill named {name!r}. {did_you_mean(name, shelf.skills)}".strip())
        try:
            text = await _text_of(skills, name, path := path.removeprefix("./").removeprefix(f"{BASE_DIR}/"))
            if "exec" in current_turn.get().tools:
                folder = str(await skills.folder_of(skill))
                text = text.replace(BASE_DIR, folder) if path.endswith(".md") else text
                if path == MAIN_FILE:
                    text = f"[For exec, this skill's files are in {folder}]\n{text}"
            elif path == MAIN_FILE and _SHELL_BLOCK.search(text):
                text = f"[You cannot run commands for this user. Say so if the task needs one.]\n{text}"
        except SkillError as error:
            raise ToolError(str(error)) from None
        except (OSError, UnicodeDecodeError):
            raise ToolError(f"{path} cannot be read as text.") from None
        start = max(offset, 0)
        end = start + page_chars
        more = f"\n\n[It goes on: read again with offset={end}.]" if end < len(text) else ""
        return text[start:end] + more

    async def propose_skill(
        ctx: ToolContext,
        skill_md: str,
        files: dict[str, str | None] | None = None,
        revises: str | None = None,
    ) -> str:
        """Propose a new skill, or a change to the skill of the same name. Only an owner can make it live.

        skill_md is the whole SKILL.md: a line ---, name (a-z, 0-9, hyphens) and description (what it does and when
        to use it) in YAML, a line ---, then instructions. files maps other paths to their text, or to null to delete
        one. revises is the id of a pending proposal of yours to replace.
        """
        from .report import for_the_agent

        changes = {path: text if text is None else text.encode() for path, text in (files or {}).items()}
        changes[MAIN_FILE] = skill_md.encode()
        try:
            if revises:
                review = await workshop().revise(revises, changes, ctx.identity, correlation_id=ctx.run_id)
            else:
                review = await workshop().propose(changes, ctx.identity, correlation_id=ctx.run_id)
        except SkillError as error:
            raise ToolError(str(error)) from None
        return for_the_agent(review)

    tools = [FunctionTool(read_skill, name=READ_TOOL, trusted=True)]
    if config.settings.skills.workshop:
        tools.append(FunctionTool(propose_skill, name="propose_skill", audience="owners", trusted=True))
    return tools


async def _text_of(skills: SkillLibrary, name: str, path: str) -> str:
    """`SKILL.md` ends with a list of the other files."""
    if skill := skills.folders.skills.get(name):
        paths, data = await asyncio.to_thread(_read_in_folder, Path(skill.source), path)
    else:
        paths, data = _read_in_bundle(await skills.bundle(name), path)
    others = ", ".join([each for each in paths if each != MAIN_FILE][:MAX_LISTED_FILES])
    if data is None:
        raise SkillError(f"{name} has no such file. Beside {MAIN_FILE} it has: {others or 'nothing'}")
    if path != MAIN_FILE:
        return data.decode("utf-8-sig")
    return main_text(data) + (f"\n\n[Other files: {others}]" if others else "")


def _read_in_bundle(bundle: events.SkillBundle, path: str) -> tuple[list[str], bytes | None]:
    wanted = replace(bundle, files=tuple(file for file in bundle.files if file.path == path))
    return [file.path for file in bundle.files], files_of(wanted).get(path)


def _read_in_folder(folder: Path, path: str) -> tuple[list[str], bytes | None]:
    """Only what the listing names can be read, so no path and no link leads out."""
    files = plain_files(folder)
    if (file := files.get(path)) and file.stat().st_size > MAX_SKILL_BYTES:
        raise SkillError(f"{path} is larger than {MAX_SKILL_BYTES >> 20} MiB")
    return [*files], file and file.read_bytes()
