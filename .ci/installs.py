"""Installs the wheel and a git URL of HEAD, with each extra and with none, and runs a bot from each.

    .venv/bin/python .ci/installs.py PYTHON...

It needs `uv` on the PATH. Like a user's install, it takes the newest dependencies, and not the pinned ones.
The simulated services run in this process, so the installed side holds nothing but what its extra brings.
"""

import asyncio
import itertools
import os
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from postgres_server import PostgresServer  # noqa: E402
from sample_documents import pdf  # noqa: E402

from replylane.host.testing import OWNER, Bot, HostProcess, Upload, until  # noqa: E402

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = ["", *(name for name in PROJECT["project"]["optional-dependencies"] if name != "dev")]
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
AGENT = {"command": sys.executable, "args": [str(ROOT / "tests/outside_agents/example_agent.py")], "cwd": "."}

# For an extra that a plain turn does not load.
CHECKS = {
    "matrix": "import replylane.channels.matrix.adapter, nio.crypto; nio.crypto.OlmAccount()",
    "mcp": "import replylane.host.tools.mcp_server",
    "otel": "import replylane.host.admin.telemetry.export",
    "pydantic-ai": "import replylane.host.models.pydantic_ai, pydantic_ai.models.google, pydantic_ai.models.bedrock",
    "search": "import ddgs; ddgs.DDGS()",
    "voice": "import asyncio, io, wave; from replylane.host.models.media import as_voice_note; sound = io.BytesIO(); "
    "file = wave.open(sound, 'w'); file.setparams((1, 2, 16000, 0, 'NONE', '')); file.writeframes(bytes(32000)); "
    "assert asyncio.run(as_voice_note(sound.getvalue())).startswith(b'OggS')",
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


class Installed(HostProcess):
    def __init__(self, folder, tree, venv):
        super().__init__(folder, tree)
        self.program = venv / "bin/replylane"

    async def _spawn(self, words, out, err):
        return await asyncio.create_subprocess_exec(
            *(self.program, *words, "--config", self.config_file),
            cwd=self.config_file.parent,
            env=ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
        )


async def try_out(venv, extra, folder, postgres):
    platforms = ("telegram",) if extra else ("telegram", "discord")
    async with Bot(
        folder, *platforms, store_url=postgres.new_store() if extra == "postgres" else None
    ) as bot:
        tables = {
            "acp": {"plugins": {"entries": {"acp": {"config": {"agents": {"coder": AGENT}}}}}},
            "search": {"tools": {"web_search": {"provider": "ddgs"}}},
        }
        async with Installed(folder, bot.tree(**tables.get(extra, {})), venv) as host:
            try:
                await converse(bot, extra)
                assert await host.kill(15) == 0 and "Traceback" not in host.log
            except AssertionError as error:
                raise AssertionError(f"{error}\n{host.log}") from None
    if extra in CHECKS:
        run(venv / "bin/python", "-c", CHECKS[extra], cwd=folder)
    if extra == "test":
        run(venv / "bin/replylane", "plugins", "new", "mine", cwd=folder)
        run(venv / "bin/python", "-m", "pytest", cwd=folder / "mine")


async def converse(bot, extra):
    async def expect(chat, text, answer, **more):
        chat.say(OWNER, text, **more)
        await chat.wait_for(OWNER, answer)

    for chat in bot.platforms.values():
        await until(lambda chat=chat: chat.connected, 60)
        await expect(chat, "hello", "You said: hello")
    if extra == "acp":
        await expect(bot.chat, "/acp coder", "now go to")
        await expect(bot.chat, "work", "first half")
    if not extra:  # a file is read in a process of its own
        await expect(
            bot.chat, "read it", "Zanzibar", uploads=[Upload("a.pdf", "application/pdf", pdf([["Zanzibar"]]))]
        )


def missing_from(wheel):
    folders = PROJECT["tool"]["setuptools"]["package-dir"].values()
    tracked = run("git", "ls-tree", "-r", "--name-only", "HEAD", *folders, cwd=ROOT).splitlines()
    return {f"replylane/{name}" for name in tracked} - set(zipfile.ZipFile(wheel).namelist())


def main(pythons):
    failures = 0
    with tempfile.TemporaryDirectory() as name, PostgresServer() as postgres:
        scratch = Path(name)
        run("git", "clone", ROOT, "source", cwd=scratch)
        run("uv", "build", "--out-dir", "dist", "source", cwd=scratch)  # the wheel, by way of the sdist
        [wheel] = scratch.glob("dist/*.whl")
        assert not (missing := missing_from(wheel)), f"not in the wheel: {sorted(missing)}"
        sources = {"wheel": wheel.as_uri(), "git": f"git+{(scratch / 'source').as_uri()}"}
        for number, python in enumerate(pythons):
            run("uv", "venv", "--python", python, venv := scratch / f"venv{number}", cwd=scratch)
            version = run(venv / "bin/python", "--version", cwd=scratch).strip()
            for (source, url), extra in itertools.product(sources.items(), EXTRAS):
                try:
                    # `--exact` removes what the last extra brought.
                    wanted = f"replylane[{extra}] @ {url}"
                    run("uv", "pip", "install", "--exact", "--python", venv, wanted, cwd=scratch)
                    asyncio.run(try_out(venv, extra, Path(tempfile.mkdtemp(dir=scratch)), postgres))
                    result = "ok"
                except AssertionError as error:
                    failures, result = failures + 1, f"FAILED\n{error}"
                print(f"{version}, {source}, {extra or 'no extra'}: {result}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1:] or [sys.executable])))
