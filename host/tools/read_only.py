"""Keeps chosen paths of a writable workspace from being changed, replaced or made by a sandbox."""

import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .sandbox import Mount


class Unprotectable(Exception):
    """No mount can guard this path, so the whole workspace has to be read-only."""


class WritableWorkspace:
    """Holds a shared lock on the folder until it is closed. It touches the disk: use it on a thread.

    Only what exists can be mounted, so an empty file dated 1970 stands in for each missing path. To delete one
    would lift its mount in every sandbox, so the last to leave does that.
    """

    def __init__(self, root: Path, protected: Iterable[Path]) -> None:
        self._root = root
        self._paths: list[Path] = []
        for path in protected:
            if root.is_relative_to(real := path.resolve()) or self._passes_a_link(path):
                raise Unprotectable(path.name)
            if real.is_relative_to(root):
                self._paths.append(real)
        self._lock = os.open(root, os.O_RDONLY)

    def mounts(self) -> list[Mount]:
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        mounts = {self._root: Mount(self._root, self._root, is_writable=True)}
        for path in sorted(self._paths):
            if any(parent in mounts and not mounts[parent].is_writable for parent in path.parents):
                continue
            for parent in path.parents:
                if parent.is_relative_to(
                    self._root
                ):  # a mount cannot be renamed to make way for another folder
                    mounts[parent] = Mount(parent, parent, is_writable=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                os.utime(path, (0, 0))
            mounts[path] = Mount(path, path)
        return list(mounts.values())

    def close(self) -> None:
        with suppress(OSError):  # another sandbox still runs
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for path in self._paths:
                if path.is_file() and (status := path.stat()).st_size == 0 and status.st_mtime == 0:
                    path.unlink()
        os.close(self._lock)

    def _passes_a_link(self, path: Path) -> bool:
        """One that lies in the workspace, where it could be pointed elsewhere."""
        return any(
            link.parent.resolve().is_relative_to(self._root)
            or self._passes_a_link(link.parent / link.readlink())
            for link in (path, *path.parents)
            if link.is_symlink()
        )
