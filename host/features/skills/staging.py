"""Copies a folder, an archive or a git commit to a private folder, within limits, and runs none of it."""

import bz2
import contextlib
import fcntl
import fnmatch
import gzip
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, cast

from ....hooks.proxies import Proxies
from ...config import Config
from . import git
from .format import MAX_FILES, is_left_out, path_parts, walk
from .records import SkillError

MAX_BYTES = 32 * 2**20
MAX_ENTRIES = 20_000
"""Of an archive, its folders and hidden files included."""

_TARS: dict[str, Callable[[Path, str], Any]] = {
    ".tar": open,
    ".tar.gz": gzip.open,
    ".tgz": gzip.open,
    ".tar.bz2": bz2.open,
    ".tar.xz": lzma.open,
}
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    ValueError,
    RuntimeError,
)


class Staged(NamedTuple):
    folder: Path
    scratch: Path
    """A folder for other work, on the same file system as the state. It is deleted with `folder`."""
    kind: Literal["folder", "archive", "git"]
    origin: str
    """With no credentials."""
    name: str
    """What the source is called."""
    commit: str | None = None


@contextlib.contextmanager
def scratch_folder(config: Config) -> Generator[Path]:
    """One install at a time on this machine. The next one clears what a killed one left."""
    config.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    scratch = config.state_dir / "staging"
    with contextlib.ExitStack() as exits:
        exits.callback(os.close, lock := os.open(config.state_dir, os.O_RDONLY))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SkillError("another install is running. Try again when it has ended") from None
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(mode=0o700)
        exits.callback(shutil.rmtree, scratch, ignore_errors=True)
        yield scratch


Choose = Callable[[Sequence[str]], Sequence[str]]
"""Is given the paths of a source's files, and gives the folders to take. An empty one is the whole source."""


@contextlib.contextmanager
def stage(
    config: Config, source: str, ref: str | None = None, inside: str | None = None
) -> Generator[Staged]:
    """`ref` is a git branch or tag, and `inside` a folder of the repository. It blocks."""
    with stage_some(config, source, ref, inside, lambda paths: [""]) as [staged]:
        yield staged


@contextlib.contextmanager
def stage_some(
    config: Config, source: str, ref: str | None, inside: str | None, choose: Choose
) -> Generator[list[Staged]]:
    source, page_ref, page_folder = git.split_page_address(source)
    ref, inside = ref or page_ref, inside or page_folder
    is_git = git.is_url(source)
    origin = git.without_credentials(source) if is_git else _absolute(source)
    if not any(fnmatch.fnmatchcase(origin, pattern) for pattern in config.settings.install.sources):
        raise SkillError(f"{origin} matches nothing in install.sources of {config.source}")
    if not is_git and (ref or inside):
        raise SkillError("--ref and --path go with a git URL. For a local repository, write file:///path")
    with scratch_folder(config) as scratch:
        try:
            if is_git:
                staged = list(
                    _stage_git(source, ref, path_parts(inside or ""), choose, scratch, config.proxies)
                )
            else:
                staged = list(_stage_chosen(Path(origin), choose, scratch))
        except SkillError as error:
            raise SkillError(f"{origin}: {error}") from None
        except OSError as error:
            raise SkillError(f"{origin}: {error.strerror or error}") from None
        except _DAMAGE as error:
            raise SkillError(f"{origin}: cannot be unpacked: {error}") from None
        yield staged


def _absolute(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)


def _stage_git(
    url: str, ref: str | None, inside: list[str], choose: Choose, scratch: Path, proxies: Proxies
) -> Iterator[Staged]:
    commit = git.clone(url, ref, scratch / "git", proxies.variables())
    origin = git.without_credentials(url)
    for number, folder in enumerate(choose(git.paths_in(scratch / "git", "/".join(inside)))):
        parts, tree = [*inside, *path_parts(folder)], _Tree(scratch / f"files-{number}")
        with git.archive(scratch / "git", "/".join(parts)) as stream:
            _unpack_tar(stream, tree)
        name = parts[-1] if parts else re.split("[/:]", origin.rstrip("/"))[-1].removesuffix(".git")
        yield Staged(tree.folder, scratch, "git", origin, name, commit)


def _stage_chosen(path: Path, choose: Choose, scratch: Path) -> Iterator[Staged]:
    if path.is_dir():
        _check_holds_no_state(path, scratch)
        for number, folder in enumerate(choose([name for name, _ in walk(path)])):
            yield _stage_local(path / folder, _Tree(scratch / f"files-{number}"), scratch)
        return
    whole = _stage_local(path, _Tree(scratch / "files"), scratch)
    for folder in choose([name for name, _ in walk(whole.folder)]):
        yield whole._replace(folder=whole.folder / folder, name=Path(folder).name or whole.name)


def _check_holds_no_state(path: Path, scratch: Path) -> None:
    if scratch.resolve().is_relative_to(path):
        raise SkillError("it holds this host's state folder. Name the skill's or plugin's own folder")


def _stage_local(path: Path, tree: "_Tree", scratch: Path) -> Staged:
    if stat.S_ISDIR(path.stat().st_mode):
        for name, entry in walk(path):
            if not entry.is_file(follow_symlinks=False):
                raise _not_plain(name)
            with Path(entry.path).open("rb") as content:
                tree.add(name, content, entry.stat().st_mode)
        return Staged(tree.folder, scratch, "folder", str(path), path.name)
    if not path.is_file():
        raise _not_plain(path.name)
    if path.stat().st_size > MAX_BYTES:
        raise _too_large()
    if path.suffix == ".py" or path.name == "SKILL.md":
        with path.open("rb") as content:
            tree.add("plugin.py" if path.suffix == ".py" else path.name, content, 0)
        return Staged(tree.folder, scratch, "folder", str(path), path.stem)
    suffix = next((end for end in (*_TARS, ".zip", ".skill") if path.name.lower().endswith(end)), None)
    if suffix is None:
        raise SkillError(f"it is no folder, .py file or git URL, and no .zip or {', '.join(_TARS)} archive")
    if suffix in _TARS:
        with _TARS[suffix](path, "rb") as stream:
            _unpack_tar(stream, tree)
    else:
        _unpack_zip(path, tree)
    folder, name = tree.folder, path.name[: -len(suffix)]
    if len(top := list(folder.iterdir())) == 1 and top[0].is_dir():  # most archives wrap their files in one
        folder, name = top[0], top[0].name
    return Staged(folder, scratch, "archive", str(path), re.sub(r"-(main|master|v?\d+\.[\w.]+)$", "", name))


class _Metered:
    """Counts what is really read, since the sizes that an archive declares may be false."""

    def __init__(self, stream: IO[bytes], allowed: int) -> None:
        self.left = allowed
        self.position = 0
        self.last_data = 0
        """The position after the last byte that is not zero."""
        self._stream = stream

    def read(self, size: int = 2**16, /) -> bytes:
        data = self._stream.read(size)
        if filled := len(data.rstrip(b"\0")):
            self.last_data = self.position + filled
        self.position += len(data)
        self.left -= len(data)
        if self.left < 0:
            raise _too_large()
        return data


class _Tree:
    """It only ever makes folders and plain files, so no later path can pass through a link."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self._bytes_left = MAX_BYTES
        self._files = 0
        self._entries = 0

    def wants(self, path: str) -> bool:
        """Call once for each entry of an archive."""
        self._entries += 1
        if self._entries > MAX_ENTRIES:
            raise SkillError(f"it has more than {MAX_ENTRIES:,} entries")
        return not any(map(is_left_out, path_parts(path)))

    def add(self, path: str, content: IO[bytes], mode: int) -> None:
        self._files += 1
        if self._files > MAX_FILES:
            raise SkillError(f"it has more than {MAX_FILES:,} files")
        target, metered = self.folder.joinpath(*path_parts(path)), _Metered(content, self._bytes_left)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                shutil.copyfileobj(metered, file)
        except (FileExistsError, NotADirectoryError):
            raise SkillError(f"{path!r} clashes with another of its paths") from None
        target.chmod(0o755 if mode & stat.S_IXUSR else 0o644)
        self._bytes_left = metered.left


def _unpack_tar(stream: IO[bytes], tree: _Tree) -> None:
    """The whole stream is metered too, as headers and skipped files also take time and memory."""
    metered = _Metered(stream, 2 * MAX_BYTES)
    with tarfile.open(fileobj=cast(IO[bytes], metered), mode="r|") as archive:
        for member in archive:
            if member.size > MAX_BYTES:
                raise _too_large()
            if tree.wants(member.name) and not member.isdir():
                if not (content := member.isreg() and archive.extractfile(member)):
                    raise _not_plain(member.name)
                tree.add(member.name, content, member.mode)
    while metered.read():  # a compressed stream ends with its checksum
        pass
    if not metered.last_data <= archive.offset < metered.position:  # tarfile takes damage for the end
        raise tarfile.ReadError("it is damaged or cut short after its last readable file")


def _unpack_zip(path: Path, tree: _Tree) -> None:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            mode = member.external_attr >> 16
            if not tree.wants(member.filename) or member.filename.endswith(("/", "\\")):
                continue
            if stat.S_IFMT(mode) not in (0, stat.S_IFREG):
                raise _not_plain(member.filename)
            # zipfile unpacks the other methods with no limit on memory.
            if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise SkillError(
                    f"{member.filename!r} is encrypted, or packed by a method other than deflate"
                )
            with archive.open(member) as content:
                tree.add(member.filename, content, mode)


def _not_plain(path: str) -> SkillError:
    return SkillError(f"{path!r} is a link or a device. Only plain files are installed")


def _too_large() -> SkillError:
    return SkillError(f"it unpacks to more than {MAX_BYTES >> 20} MiB")
