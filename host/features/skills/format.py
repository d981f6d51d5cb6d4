"""The Agent Skills format: a folder with a `SKILL.md`, and the same as a frozen, hashed bundle."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

from ....hooks.events import SkillBundle, SkillFile, SkillVersion
from .needs import needs_in
from .records import Needs, Skill, SkillError

MAIN_FILE = "SKILL.md"
MAX_FRONT_MATTER = 16_384
MAX_DESCRIPTION = 1_024
MAX_BRACKETS = 200
MAX_SKILL_BYTES = 10 * 2**20
MAX_FILES = 2_000
MAX_DEPTH = 20

_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# YAML refuses "Use when: ..." without quotes, but many published skills write it so.
_BARE_COLON = re.compile(r"^(description:[ \t]+)([^\s'\"|>].*?:(?: .*+)?)$(?!\n[ \t]+\S)", re.MULTILINE)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class FrontMatter(NamedTuple):
    name: str
    description: str
    version: str | None
    needs: Needs
    warning: str | None


def main_text(data: bytes) -> str:
    """`SKILL.md` reads and hashes the same with a byte order mark or Windows line ends."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise SkillError(f"{MAIN_FILE} is not UTF-8 text. Save it as UTF-8") from None


def front_matter(text: str) -> FrontMatter:
    import yaml

    if (found := _FRONT_MATTER.match(text[:MAX_FRONT_MATTER])) is None:
        raise SkillError(
            f"{MAIN_FILE} must start with front matter: a line `---`, then `name:` and `description:`, "
            f"then `---` again, within {MAX_FRONT_MATTER:,} characters"
        )
    source = _BARE_COLON.sub(lambda line: line[1] + json.dumps(line[2], ensure_ascii=False), found[1])
    try:
        if source.count("[") + source.count("{") > MAX_BRACKETS:
            raise RecursionError  # the parser would take seconds to find that out
        fields = yaml.load(source, yaml.BaseLoader)  # every value stays text: `1.10`, `no`
    except RecursionError:
        raise SkillError(
            f"{MAIN_FILE}: the front matter is nested too deeply, or has over {MAX_BRACKETS} brackets"
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f", line {text.count(chr(10), 0, found.start(1)) + mark.line + 1}" if mark else ""
        raise SkillError(f"{MAIN_FILE}{place}: the front matter is not valid YAML: {problem}") from None
    name = _text_of(fields, "name") or ""
    if len(name) > 64 or not _NAME.fullmatch(name):
        raise SkillError(
            f"{MAIN_FILE}: `name` must be 1 to 64 of a-z and 0-9, with single hyphens between words"
        )
    description = " ".join(_UNPRINTABLE.sub(" ", _text_of(fields, "description") or "").split())
    if not description:
        raise SkillError(f"{MAIN_FILE}: `description` must be text that says when to use the skill")
    is_long = len(description) > MAX_DESCRIPTION
    warning = (
        f"only the first {MAX_DESCRIPTION:,} characters of its description are used" if is_long else None
    )
    version = _text_of(fields.get("metadata"), "version") or _text_of(fields, "version")
    return FrontMatter(
        name,
        description[:MAX_DESCRIPTION],
        version and _UNPRINTABLE.sub("", version),
        needs_in(fields),
        warning,
    )


def _text_of(fields: object, key: str) -> str | None:
    value = cast(dict[str, Any], fields).get(key) if isinstance(fields, dict) else None
    return value.strip() if isinstance(value, str) else None


def path_parts(path: str) -> list[str]:
    """The parts of a path that stays inside its folder on every system."""
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]
    if ".." in parts or re.match(r"[/\\]|[A-Za-z]:", path):
        raise SkillError(f"{path[:200]!r} leads outside its folder")
    if _UNPRINTABLE.search(path) or len(parts) > MAX_DEPTH or len(path) > 1024:
        raise SkillError(
            f"{path[:200]!r} is no usable path: it must be printable, and within 1,024 characters "
            f"and {MAX_DEPTH} levels"
        )
    return parts


def is_left_out(name: str) -> bool:
    """Hidden files hold history and credentials, and bytecode could differ from the source beside it."""
    return name.startswith(".") or name in ("__pycache__", "__MACOSX")


def walk(folder: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything but folders, by relative path. It follows no link."""
    with os.scandir(folder) as found:
        entries = sorted((entry for entry in found if not is_left_out(entry.name)), key=lambda e: e.name)
    for entry in entries:
        path_parts(path := prefix + entry.name)
        if entry.is_dir(follow_symlinks=False):
            yield from walk(Path(entry.path), f"{path}/")
        else:
            yield path, entry


def plain_files(folder: Path) -> dict[str, Path]:
    return {path: Path(entry.path) for path, entry in walk(folder) if entry.is_file(follow_symlinks=False)}


def read_folder(folder: Path) -> SkillBundle:
    files = plain_files(folder)
    _check_size(len(files), sum(file.stat().st_size for file in files.values()))
    return bundle_of({path: file.read_bytes() for path, file in files.items()})


def _check_size(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_SKILL_BYTES:
        raise SkillError(f"a skill holds at most {MAX_FILES:,} files and {MAX_SKILL_BYTES >> 20} MiB")


def bundle_of(files: Mapping[str, bytes]) -> SkillBundle:
    """The tree hash is that of the lines `<SHA-256 of the file>  <path>`, in the order of the paths."""
    if MAIN_FILE not in files:
        raise SkillError(f"there is no {MAIN_FILE} at the top of the skill")
    _check_size(len(files), sum(map(len, files.values())))
    text = main_text(files[MAIN_FILE])
    frozen = [_freeze(path, data) for path, data in sorted({**files, MAIN_FILE: text.encode()}.items())]
    tree = _sha256("".join(f"{file.sha256}  {file.path}\n" for file in frozen).encode())
    return SkillBundle(text, tree, tuple(file for file in frozen if file.path != MAIN_FILE))


def files_of(bundle: SkillBundle) -> dict[str, bytes]:
    return {MAIN_FILE: bundle.skill_md.encode()} | {
        file.path: file.content.encode() if file.encoding == "utf8" else base64.b64decode(file.content)
        for file in bundle.files
    }


def describe(bundle: SkillBundle, source: str, source_version: str | None = None) -> Skill:
    name, description, declared, needs, _ = front_matter(bundle.skill_md)
    content = _sha256(bundle.skill_md.encode())
    return Skill(
        name,
        description,
        source,
        SkillVersion(name, content, bundle.tree_sha256, declared, source_version),
        needs,
    )


def _freeze(path: str, data: bytes) -> SkillFile:
    parts = path_parts(path)
    if not parts or "/".join(parts) != path or any(map(is_left_out, parts)):
        raise SkillError(f"{path!r} is no path for a skill's file. Write it as in references/notes.md")
    try:
        return SkillFile(path, data.decode(), "utf8", _sha256(data), len(data))
    except UnicodeDecodeError:
        return SkillFile(path, base64.b64encode(data).decode(), "base64", _sha256(data), len(data))


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
