"""The `read` and `apply_patch` tools. Both are plain functions, so they run off the event loop."""

import codecs
import io
import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from ...hooks.tools import ToolError
from ..documents.encodings import encoding_of
from .function import FunctionTool
from .patch import Change, edit, parse
from .workspace import inside, open_inside, regular, without_sandboxes

PAGE_BYTES = 12_000
MAX_PATCHED_BYTES = 8 * 2**20
_one_patch_at_a_time = threading.Lock()


def read_tool(
    workspace: Callable[[], Path], check: Callable[[str], None] = lambda path: None
) -> FunctionTool:
    def read(path: str = ".", offset: Annotated[int, Field(ge=0)] = 0) -> str:
        """Read a text file, or list a folder, in the workspace.

        Long output comes in pages, each ending with the byte offset of the next.
        """
        target = inside(workspace(), path)
        check(path)
        try:
            if target.is_dir():
                with os.scandir(target) as entries:
                    names = sorted(
                        entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries
                    )
                return _page(io.BytesIO("\n".join(names).encode(errors="replace")), path, offset)
            with open_inside(workspace(), path) as file:
                return _page(_as_utf8(file), path, offset)
        except OSError as error:
            raise ToolError(f"Cannot read {path}: {error.strerror}.") from None

    return FunctionTool(read, audience="owners", effect="read", trusted=True)


def _as_utf8(file: BinaryIO) -> BinaryIO:
    """The whole file decides, so that every page counts offsets alike. One too large for that is taken as it is."""
    if file.seek(0, os.SEEK_END) > MAX_PATCHED_BYTES:
        return file
    file.seek(0)
    data = file.read(MAX_PATCHED_BYTES)
    encoding = encoding_of(data) or "utf-8"
    return (
        file if encoding == "utf-8" else io.BytesIO(data.decode(encoding, "replace").encode(errors="replace"))
    )


def _edited(data: bytes, change: Change) -> bytes:
    """In the file's own encoding. Bytes that do not fit it pass through untouched."""
    encoding = encoding_of(data) or "utf-8"
    try:
        text = data.decode(encoding, "surrogateescape")
        return edit(text, change).encode(encoding, "surrogateescape")
    except UnicodeError:
        raise ToolError(
            f"{change.path} is saved as {encoding}, which cannot hold the changed text."
        ) from None


def _page(file: BinaryIO, name: str, offset: int) -> str:
    size = file.seek(0, os.SEEK_END)
    if offset >= size:
        return f"[{name} ends at offset {size}.]" if size else f"[{name} is empty.]"
    file.seek(offset)
    data = file.read(PAGE_BYTES)
    if b"\0" in data:
        raise ToolError(f"{name} is not text that can be read here.")
    more = offset + len(data) < size
    if more:
        data = data[: data.rfind(b"\n") + 1] or data
    decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
    text = decoder.decode(data, final=not more).replace("\r\n", "\n")
    end = offset + len(data) - len(decoder.getstate()[0])  # a split character goes to the next page
    return f"{text}\n[{size - end} more bytes: read on with offset={end}.]" if more else text


def apply_patch_tool(workspace: Callable[[], Path]) -> FunctionTool:
    def apply_patch(input: str) -> str:
        """Add, change, move or delete files in the workspace. The whole patch applies, or none of it:

        *** Begin Patch
        *** Add File: new.txt
        +each line starts with a plus
        *** Update File: old.py
        *** Move to: optional/new_name.py
        @@ an optional earlier line, such as: def main():
         a line of context, after one space
        -a line to remove
        +a line to add
        *** Delete File: unused.txt
        *** End Patch
        """
        changes = parse(input)
        with _one_patch_at_a_time:
            try:
                with without_sandboxes(workspace()):
                    plan = _Plan(workspace())
                    done = [plan.add(change) for change in changes]
                    plan.commit()
            except OSError as error:
                raise ToolError(f"Cannot apply the patch: {error.strerror}. Nothing was changed.") from None
            except ToolError as error:
                raise ToolError(f"{error} Nothing was changed.") from None
        return "\n".join(done)

    return FunctionTool(apply_patch, audience="owners", trusted=True)


class _Plan:
    """Works out every file's new content before any is written."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._contents: dict[Path, bytes | None] = {}
        """`None` deletes."""
        self._moved_from: dict[Path, Path] = {}

    def add(self, change: Change) -> str:
        name = change.path
        if change.action == "Add":
            self._contents[self._vacant(name)] = "".join(f"{line}\n" for line in change.lines).encode()
            return f"Added {name}"
        path = inside(self._workspace, name)
        if (change.action == "Delete" or change.move_to) and (self._workspace / name).is_symlink():
            raise ToolError(f"{name} is a link, which a patch cannot delete or move.")
        if path not in self._contents:
            regular(path, name)
        elif self._contents[path] is None:
            raise ToolError(f"{name} is deleted or moved earlier in the patch.")
        if change.action == "Delete":
            self._contents[path] = None
            return f"Deleted {name}"
        if (data := self._contents.get(path)) is None:
            if path.stat().st_size > MAX_PATCHED_BYTES:
                raise ToolError(f"{name} is larger than {MAX_PATCHED_BYTES:,} bytes.")
            data = path.read_bytes()
        if change.hunks:
            data = _edited(data, change)
        self._contents[path] = None
        target = self._vacant(change.move_to) if change.move_to else path
        self._contents[target] = data
        self._moved_from[target] = self._moved_from.get(path, path)
        return f"Moved {name} to {change.move_to}" if change.move_to else f"Updated {name}"

    def _vacant(self, name: str) -> Path:
        path = inside(self._workspace, name)
        is_taken = self._contents[path] is not None if path in self._contents else path.exists()
        if is_taken:
            raise ToolError(f"{name} already exists. Update it, or delete it first.")
        return path

    def commit(self) -> None:
        """Write the new files beside the old, then swap them in. A failure undoes every step so far."""
        self._workspace.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".patch-", dir=self._workspace) as kept, ExitStack() as undo:
            for number, (path, data) in enumerate(self._contents.items()):
                if data is not None:
                    (new := Path(kept, f"new{number}")).write_bytes(data)
                    if (source := self._moved_from.get(path)) and source.exists():
                        shutil.copymode(source, new)
            for number, (path, data) in enumerate(self._contents.items()):
                if existed := path.is_file():
                    # A changed file is copied, so that a crash leaves it whole, old or new.
                    old = Path(kept, f"old{number}")
                    (shutil.move if data is None else shutil.copy2)(path, old)
                    undo.callback(shutil.move, old, path)
                if data is None:
                    continue
                for folder in reversed(path.parents):
                    if not folder.is_dir():
                        folder.mkdir()
                        undo.callback(folder.rmdir)
                if path.is_dir():
                    raise ToolError(f"The patch uses {path.name} as both a file and a folder.")
                shutil.move(Path(kept, f"new{number}"), path)
                if not existed:
                    undo.callback(path.unlink)
            undo.pop_all()
