"""Confines a command with bubblewrap: no network, and no files but the system's programs and those it is given."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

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
