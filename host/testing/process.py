"""A host in a process of its own, which a test can kill."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from .server import PATIENCE


class Finished(NamedTuple):
    code: int
    out: str
    err: str


class HostProcess:
    """Runs `replylane run` on a config tree, such as `bot.tree()`. Leaving `async with` kills it."""

    def __init__(self, folder: Path, tree: Mapping[str, Any], name: str = "replylane") -> None:
        self.config_file = folder / f"{name}.json"
        self.log_file = folder / f"{name}.log"
        self.process: asyncio.subprocess.Process | None = None
        self.config_file.write_text(json.dumps(tree))

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.kill()

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.returncode is None

    @property
    def log(self) -> str:
        return self.log_file.read_text()

    async def start(self) -> None:
        """It does not wait for the host to be ready."""
        with self.log_file.open("ab") as log:
            self.process = await self._spawn(("run",), log, log)

    def send_signal(self, number: int) -> None:
        if self.process and self.is_running:
            os.kill(self.process.pid, number)

    async def kill(self, number: int = signal.SIGKILL) -> int | None:
        """Signal the host, wait until it has ended, and give its exit code."""
        self.send_signal(number)
        async with asyncio.timeout(PATIENCE):
            return await self.process.wait() if self.process else None

    async def command(self, *words: str) -> Finished:
        """Run another `replylane` command on the same config."""
        process = await self._spawn(words, asyncio.subprocess.PIPE, asyncio.subprocess.PIPE)
        out, err = await process.communicate()
        return Finished(await process.wait(), out.decode(), err.decode())

    async def _spawn(self, words: tuple[str, ...], out: Any, err: Any) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "replylane.host", *words, "--config", self.config_file),
            cwd=self.config_file.parent,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=out,
            stderr=err,
        )
