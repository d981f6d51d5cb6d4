"""Confines a command with bubblewrap: no network, and no files but the system's programs and those it is given."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..config.tools import ExecSettings

MAX_DISK_BYTES = 2**30
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_PROGRAMS = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# The rest of /etc holds the machine's keys and other services' passwords.
_SETTINGS = (
    "ld.so.* alternatives localtime passwd group mime.types fonts matplotlibrc libreoffice ImageMagick-* "
    "java-* python3* perl R texmf"
)
_ISOLATION = (
    "--unshare-all --unshare-user --disable-userns --cap-drop ALL --die-with-parent --hostname sandbox"
)


def sandbox_problem() -> str | None:
    """Why no sandbox can start on this machine, or `None` if one can. It starts one, and so blocks briefly."""
    if sys.platform != "linux":
        return "bubblewrap needs Linux"
    if not (bwrap := shutil.which("bwrap")):
        return "bubblewrap is not installed"
    trial = [bwrap, *_system(), "prlimit", "--core=0", "true"]
    try:
        ran = subprocess.run(trial, env={"PATH": SYSTEM_PATH}, capture_output=True, timeout=20, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {error}"
    said = " ".join(ran.stderr.decode(errors="replace").split())[:300]
    return f"bubblewrap fails here: {said or ran.returncode}" if ran.returncode else None


@functools.cache
def _system() -> tuple[str, ...]:
    words = [*_ISOLATION.split(), "--proc", "/proc", "--dev", "/dev"]
    for path in (Path("/", name) for name in _PROGRAMS):
        is_link = path.is_symlink()
        words += ["--symlink", path.readlink(), path] if is_link else ["--ro-bind-try", path, path]
    for pattern in _SETTINGS.split():
        for path in Path("/etc").glob(pattern):
            words += ["--ro-bind-try", path, path]
    return tuple(map(str, words))


class Mount(NamedTuple):
    source: Path
    target: Path
    is_writable: bool = False


def program_mounts(folder: Path) -> Iterator[Mount]:
    """For a virtual environment also its Python, under each name that the links to it use."""
    if not (real := folder.resolve()).is_dir():
        return
    yield Mount(real, real)
    python = real / "bin" / "python"
    if not ((real / "pyvenv.cfg").is_file() and python.exists()):
        return
    base = python.resolve().parent.parent
    while python.is_symlink() and base not in (Path("/"), real) and not base.is_relative_to("/usr"):
        python = python.parent / python.readlink()
        if (name := python.parent.parent).resolve() == base:
            yield from (Mount(base / part, name / part) for part in ("bin", "lib") if (base / part).is_dir())


def confined(
    command: str, mounts: Sequence[Mount], hidden: Iterable[Path], cwd: Path, settings: ExecSettings
) -> list[str]:
    """The command line. What is `hidden` stays so inside any mount."""
    memory = settings.max_memory_bytes
    words: list[object] = [shutil.which("bwrap") or "bwrap", *_system()]
    for scratch in ("/tmp", "/dev/shm"):
        words += ["--size", memory // 4, "--tmpfs", scratch]
    shown = [Path("/", name) for name in _PROGRAMS] + [mount.source for mount in mounts]
    covers = [
        Mount(Path(), path)
        for path in {path.resolve() for path in hidden}
        if path.exists() and any(map(path.is_relative_to, shown))
    ]
    for mount in sorted([*mounts, *covers], key=lambda mount: len(mount.target.parts)):
        if mount not in covers:
            words += ["--bind" if mount.is_writable else "--ro-bind", mount.source, mount.target]
        elif mount.target.is_dir():
            words += ["--size", 4096, "--tmpfs", mount.target]
        else:
            words += ["--ro-bind", os.devnull, mount.target]
    words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", cwd]
    # `Meter` names the limit that was passed. These stop what grows too fast for it.
    limits = [f"--data={2 * memory}", f"--nproc={2 * settings.max_processes}", f"--fsize={MAX_DISK_BYTES}"]
    # With a first process of our own, bubblewrap ends only when all of them have.
    first = ["--as-pid-1", "/bin/sh", "-c", '"$@"; exit $?', "sh"]
    return [*map(str, words), *first, "prlimit", "--core=0", *limits, shell(), "-c", command]


def shell() -> str:
    """Models write for bash, with `source`, `[[` and `disown`."""
    return shutil.which("bash", path=SYSTEM_PATH) or "/bin/sh"


class Meter:
    """Adds up a sandbox's processes. The kernel's own limits count each alone, and root is exempt from some."""

    def __init__(self, settings: ExecSettings, writable: Iterable[Path]) -> None:
        self._settings = settings
        self._free = {folder: shutil.disk_usage(folder).free for folder in writable}

    def excess(self, pid: int) -> str | None:
        """The limit that the sandbox with this process id has passed."""
        import psutil

        settings = self._settings
        threads = memory = 0
        with suppress(psutil.Error):
            for process in psutil.Process(pid).children(recursive=True):
                with suppress(psutil.Error):
                    threads += process.num_threads()
                    memory += process.memory_info().rss
        if threads > settings.max_processes:
            return f"Stopped at over {settings.max_processes} processes and threads."
        if memory > settings.max_memory_bytes:
            return f"Stopped at over {settings.max_memory_bytes >> 20} MiB of memory."
        if any(free - shutil.disk_usage(folder).free > MAX_DISK_BYTES for folder, free in self._free.items()):
            return f"Stopped after writing over {MAX_DISK_BYTES >> 20} MiB."
        return None


def kill_inside(pid: int) -> None:
    """Bubblewrap then ends by itself, after the last of its processes."""
    import psutil

    with suppress(psutil.Error):
        for first in psutil.Process(pid).children():
            first.kill()
