"""Which files of an agent's folders are docs, what they are called, and where they are on the web."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from ...config import Config
from ...config.features import KnowledgeFolder

MAX_FILE_BYTES = 50 * 2**20

_NO_DOCS = re.compile(
    r"\..*|~\$.*|.*~|node_modules|__pycache__|_static|_sources|search_?index\.js(on)?"
    r"|.*\.(png|jpe?g|gif|webp|avif|heic|bmp|tiff?|ico|svg|mp[34]|webm|woff2?|ttf|eot|css|map|min\.js|inv)",
    re.IGNORECASE | re.DOTALL,
)


class File(NamedTuple):
    path: str
    stamp: str
    """Changes when the file does."""

    def read(self) -> bytes:
        with open(self.path, "rb") as file:  # noqa: PTH123
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise OSError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        return data


class Folders:
    """A page's name is its path in its folder. Where there are several folders, that folder's name comes first."""

    def __init__(self, config: Config, folders: Sequence[KnowledgeFolder]) -> None:
        paths = [Path(os.path.normpath(config.path(each.path))) for each in folders]
        names = [path.name for path in paths]
        self._folders: dict[str, tuple[Path, str | None]] = {}
        for at, (name, path, folder) in enumerate(zip(names, paths, folders, strict=True)):
            prefix = f"{name}-{at + 1}/" if name in names[:at] else f"{name}/"
            self._folders[prefix if folders[1:] else ""] = path, folder.url

    def scan(self) -> dict[str, File]:
        """By name. Raises `OSError` if a whole folder is away, which is not the same as empty."""
        return {
            prefix + name: file
            for prefix, (path, _) in self._folders.items()
            for name, file in _files_in(f"{path.resolve()}{os.sep}", "")
        }

    def link(self, name: str, heading: str) -> str | None:
        prefix = next((each for each in self._folders if name.startswith(each)), None)
        if prefix is None or not (url := self._folders[prefix][1]):
            return None
        path = PurePosixPath(name.removeprefix(prefix))
        if "{page}" not in url:
            url = f"{url.rstrip('/')}/{quote(str(path))}"
        elif path.stem in ("index", "README") and url.endswith(("{page}", "{page}/")):
            url = url.partition("{page}")[0] + "".join(f"{quote(part)}/" for part in path.parent.parts)
        else:
            url = url.replace("{page}", quote(str(path.with_suffix(""))))
        _, is_section, last = heading.rpartition(" > ")
        anchor = "-".join(re.sub(r"[^\w\s-]", "", last.lower()).split())
        return f"{url}#{quote(anchor)}" if is_section and anchor else url


def _files_in(root: str, inner: str) -> Iterator[tuple[str, File]]:
    """A link counts only if it leads to a file within the root."""
    with os.scandir(root + inner) as listing:
        entries = [entry for entry in listing if not _NO_DOCS.fullmatch(entry.name)]
    for entry in entries:
        try:
            if entry.is_dir(follow_symlinks=False):
                yield from _files_in(root, f"{inner}{entry.name}/")
                continue
            path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            found = entry.stat()
        except OSError:  # it went meanwhile, or is not for this user to read
            continue
        if path.startswith(root) and stat.S_ISREG(found.st_mode) and found.st_size:
            name = (inner + entry.name).encode(errors="replace").decode()
            yield name, File(path, f"{found.st_mtime_ns} {found.st_ctime_ns} {found.st_size}")
