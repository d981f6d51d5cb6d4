"""The `replylane` command as an operator meets it: in a folder, with no variables set, on a terminal or not."""

import asyncio
import contextlib
import os
import pty
import re
import sys

from replylane.host.testing import until
from replylane.host.testing.process import Finished

COMMAND = (sys.executable, "-m", "replylane.host")


class Shell:
    def __init__(self, folder, **variables):
        self.folder = folder
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        self.variables = kept | {"HOME": str(folder / "home")} | variables

    async def __call__(self, *words, typed=""):
        pipe = asyncio.subprocess.PIPE
        process = await self._spawn(words, stdin=pipe, stdout=pipe, stderr=pipe)
        out, err = await process.communicate(typed.encode())
        return Finished(process.returncode, out.decode(), err.decode())

    @contextlib.asynccontextmanager
    async def on_terminal(self, *words):
        ours, theirs = pty.openpty()
        terminal = Terminal(ours, await self._spawn(words, stdin=theirs, stdout=theirs, stderr=theirs))
        asyncio.get_running_loop().add_reader(ours, terminal.read)
        try:
            yield terminal
        finally:
            if terminal.process.returncode is None:
                terminal.process.kill()
            await terminal.process.wait()
            asyncio.get_running_loop().remove_reader(ours)
            os.close(ours), os.close(theirs)

    def _spawn(self, words, **streams):
        return asyncio.create_subprocess_exec(
            *COMMAND, *words, cwd=self.folder, env=self.variables, start_new_session=True, **streams
        )


class Terminal:
    def __init__(self, descriptor, process):
        self.process = process
        self.screen = ""
        self._descriptor = descriptor

    def read(self):
        self.screen += os.read(self._descriptor, 65536).decode(errors="replace")

    async def shows(self, pattern):
        try:
            return await until(lambda: re.search(pattern, self.screen), 40)
        except AssertionError:
            raise AssertionError(f"{pattern!r} never showed in:\n{self.screen}") from None

    async def answer(self, question, text):
        await self.shows(question + ".*: ")
        os.write(self._descriptor, f"{text}\n".encode())
