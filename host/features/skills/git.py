"""Reads one commit of a git repository. Nothing is checked out, so no hook, filter or submodule runs."""

import contextlib
import io
import os
import re
import signal
import subprocess
import time
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import IO, cast
from urllib.parse import unquote

from .records import SkillError

MAX_SECONDS = 120
MAX_CLONE_BYTES = 128 * 2**20

_URL = re.compile(r"[A-Za-z][\w+.-]*(://|::)|[\w.-]+@[\w.-]+:")
_ALLOWED = re.compile(r"((https|ssh)://[\w\[]|file:///|\w[\w.-]*@\w[\w.-]*:(?![-:]))[^\x00-\x1f\x7f]*")
_CREDENTIALS = re.compile(r"(?<=://)[^/\\?#\s]*@")
_KEPT_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
_NO_CONVERSIONS = "* -filter -text -ident -export-subst -export-ignore -working-tree-encoding\n"


def is_url(source: str) -> bool:
    return _URL.match(source) is not None


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub("", text)


def clone(url: str, ref: str | None, folder: Path, variables: Mapping[str, str] | None = None) -> str:
    """Gives the commit's id. `variables` are added to git's environment."""
    if not _ALLOWED.fullmatch(url) or ".." in unquote(url).split("/"):
        raise SkillError("a git URL starts with https://, ssh://, file:/// or user@host:, and holds no /../")
    options = ["--bare", "--depth=1", "--template=", "--no-tags", "--quiet"]
    if ref:
        options.append(f"--branch={ref}")
    with _git(folder, "clone", *options, "--", url, str(folder), **(variables or {})) as process:
        deadline = time.monotonic() + MAX_SECONDS
        while process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
            if _size_of(folder) > MAX_CLONE_BYTES:
                raise SkillError(f"the repository is larger than {MAX_CLONE_BYTES >> 20} MiB")
            if time.monotonic() > deadline:
                raise SkillError(f"git did not finish within {MAX_SECONDS} s")
    (folder / "info").mkdir(exist_ok=True)
    (folder / "info" / "attributes").write_text(_NO_CONVERSIONS)  # it outranks the repository's own
    with _git(folder, f"--git-dir={folder}", "rev-parse", "--verify", "HEAD") as process:
        return process.communicate(timeout=MAX_SECONDS)[0].decode().strip()


def paths_in(folder: Path, inside: str) -> list[str]:
    """Of the files under a folder of the cloned commit."""
    with _git(folder, f"--git-dir={folder}", "ls-tree", "-rz", "--name-only", f"HEAD:{inside}") as process:
        return process.communicate(timeout=MAX_SECONDS)[0].decode(errors="replace").split("\0")


def split_page_address(url: str) -> tuple[str, str | None, str | None]:
    """The repository, branch and folder that a GitHub or GitLab page shows."""
    found = re.fullmatch(
        r"(https://[^/]+/[^/]+/.+?)(?:/-)?/(?:tree|blob)/([^/]+)/?(.*?)(?:/?SKILL\.md)?", url
    )
    return (found[1], found[2], unquote(found[3])) if found else (url, None, None)


@contextlib.contextmanager
def archive(folder: Path, inside: str) -> Generator[IO[bytes]]:
    """A folder of the cloned commit, as a tar stream to read to its end."""
    with _git(folder, f"--git-dir={folder}", "archive", "--format=tar", f"HEAD:{inside}") as process:
        stream = cast(io.BufferedReader, process.stdout)
        if has_output := stream.peek(1):
            yield stream
    if not has_output:
        raise SkillError("git gave no files")


@contextlib.contextmanager
def _git(folder: Path, *words: str, **variables: str) -> Generator[subprocess.Popen[bytes]]:
    """The operator's own git config still applies, for its credentials and proxies."""
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_KEPT_VARIABLES)}
    env |= variables | {"GIT_ALLOW_PROTOCOL": "https:ssh:file", "GIT_TERMINAL_PROMPT": "0"}
    with folder.with_name("git.log").open("w+b") as errors:
        try:
            process = subprocess.Popen(
                ["git", "-c", f"core.hooksPath={os.devnull}", *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=folder.parent,
                env=env,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise SkillError("git is not installed") from None
        with process:
            try:
                yield process
            except BaseException:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            errors.seek(0)
            said = " ".join(without_credentials(errors.read(2**16).decode(errors="replace")).split())
            raise SkillError(f"git failed: {said[:500]}")


def _size_of(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # git renames files as it works
                size += Path(parent, name).stat().st_size
    return size
