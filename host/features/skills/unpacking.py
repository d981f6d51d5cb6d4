"""Writes a stored skill out as files, for `exec`."""

import shutil
import tempfile
import threading
from pathlib import Path

from ....hooks.events import SkillBundle
from .format import files_of

_TREE_FILE = ".tree"
_one_at_a_time = threading.Lock()


def is_unpacked(folder: Path, tree_sha256: str) -> bool:
    try:
        return (folder / _TREE_FILE).read_text() == tree_sha256
    except OSError:
        return False


def unpack(bundle: SkillBundle, folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _one_at_a_time, tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        if is_unpacked(folder, bundle.tree_sha256):
            return
        new = Path(scratch, "new")
        for path, data in files_of(bundle).items():
            (new / path).parent.mkdir(parents=True, exist_ok=True)
            (new / path).write_bytes(data)
            if data.startswith((b"#!", b"\x7fELF")):  # the store keeps no modes
                (new / path).chmod(0o755)
        (new / _TREE_FILE).write_text(bundle.tree_sha256)
        shutil.rmtree(folder, ignore_errors=True)
        new.rename(folder)
