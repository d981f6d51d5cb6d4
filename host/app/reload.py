"""Reloads a running host when its files change, and keeps the old version when the new one is broken."""

import asyncio
import contextlib
import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from ..config import Config, ConfigError, load_config
from ..config.loading import FILE_NAMES, dotenv_beside, find_file
from ..inbound.accounts.plans import plan_accounts
from ..plugins.discovery import installed_folder
from ..runtime.logs import configure_logging
from .host import Host

log = logging.getLogger("replylane.host")

LOOK_SECONDS = 1
QUIET_SECONDS = 0.2
CHECK_SECONDS = 20
MAX_FOLDERS = 200  # under one plugin path. SIGHUP covers the rest.
NOT_SOURCE = ("__pycache__", "node_modules", "site-packages", "venv")

Stamps = list[tuple[str, int, int, int]]


class Sources:
    """The files that a config and its plugins come from, and how they looked when they were last read."""

    def __init__(self, file: Path | None, *, is_chat: bool = False) -> None:
        self._file = find_file(file)
        self._is_chat = is_chat
        self._own = [dotenv_beside(self._file), *([self._file] if self._file else map(Path, FILE_NAMES))]
        self._read: dict[Path, Stamps] = {}
        self._written_by_the_host: tuple[Path, ...] = ()

    def load(self) -> Config:
        """Each file is stamped before it is read, so that no save can fall in between."""
        self._read = self.look()
        config = load_config(self._file)
        self._written_by_the_host = (config.state_dir, *config.workspaces.values())
        plugins = [*map(config.path, config.settings.plugins.paths), installed_folder(config)]
        named = [*plugins, *map(config.path, filter(None, [config.settings.tools.mcp_file]))]
        self._read = {path: self._read[path] for path in self._own} | {p: self._stamps(p) for p in named}
        return config.for_terminal() if self._is_chat else config

    def look(self) -> dict[Path, Stamps]:
        return {path: self._stamps(path) for path in self._read or self._own}

    def has_changed(self) -> bool:
        return self.look() != self._read

    def _stamps(self, path: Path) -> Stamps:
        stamps: Stamps = []
        for file in self._source_under(path) if os.path.isdir(path) else [str(path)]:  # noqa: PTH112
            with contextlib.suppress(OSError):
                found = os.stat(file)  # noqa: PTH116
                stamps.append((file, found.st_ino, found.st_mtime_ns, found.st_size))
        return sorted(stamps)

    def _source_under(self, path: Path) -> Iterator[str]:
        for folder, inner, files in itertools.islice(os.walk(path, followlinks=True), MAX_FOLDERS):
            inner[:] = [
                name
                for name in sorted(inner)
                if name[0] != "."
                and name not in NOT_SOURCE
                and Path(folder, name) not in self._written_by_the_host
            ]
            yield from (f"{folder}/{name}" for name in files if name.endswith(".py") and name[0] != ".")


def start_logging(host: Host) -> None:
    configure_logging(host.config.log_level, host.secrets, as_json=host.config.settings.log.format == "json")


class Reloader:
    def __init__(self, host: Host, sources: Sources) -> None:
        self._host = host
        self._sources = sources
        self._requested = asyncio.Event()

    def request(self) -> None:
        self._requested.set()

    async def run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    await self._requested.wait()
            if self._requested.is_set() or (self._sources.has_changed() and await self._is_quiet()):
                self._requested.clear()
                await self._reload()

    async def _is_quiet(self) -> bool:
        """An editor or a deployment may be halfway through."""
        before = self._sources.look()
        await asyncio.sleep(QUIET_SECONDS)
        return self._sources.look() == before

    async def _reload(self) -> None:
        host = self._host
        try:
            config = self._sources.load()
            if config.has_terminal != host.config.has_terminal:  # an emptied file must not end the bot
                raise ConfigError(
                    f"{config.source}: channels: going to or from the terminal chat needs a restart"
                )
            await self._try_new_tokens(config)
            await host.reload(config)
        except Exception as error:
            host.monitor.reload_error = host.secrets.mask(str(error) or type(error).__name__)
            is_ours = isinstance(error, ConfigError)
            log.error(
                "not reloaded, so the old version runs on: %s",
                host.monitor.reload_error,
                exc_info=not is_ours,
            )
        else:
            host.monitor.reload_error = None
            start_logging(host)

    async def _try_new_tokens(self, config: Config) -> None:
        """Only the platform can tell that a token is wrong, and by then the working one would be gone."""
        host = self._host
        try:
            plans = plan_accounts(config, host.plugins.channels)
        except ConfigError:
            return  # the new plugins may bring the channel, and the reload reports anything else
        for plan in plans:
            account = host.accounts.get(plan.config.channel, plan.config.id)
            if account is None or account.health == "failed" or account.built_from is None:
                continue
            if getattr(plan.settings, "token", None) != getattr(account.built_from[1], "token", None):
                host.secrets.add(plan.secrets())
                async with asyncio.timeout(CHECK_SECONDS):
                    findings = await plan.build().check(hears_all_in_groups=False)
                if wrong := next((finding for finding in findings if finding.level == "error"), None):
                    raise ConfigError(f"{config.source}: {plan.config.at}.token: {wrong.detail}. {wrong.fix}")
