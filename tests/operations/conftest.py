import asyncio
import json
import logging
import os
import re

import pytest
from typer.testing import CliRunner

from replylane.host.cli import app
from replylane.host.cli.common import refusals
from replylane.host.testing.process import Finished


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command on a thread of this process, which spares each call the imports."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in list(os.environ):
        if re.match("TELEGRAM_|DISCORD_|OPENAI_|ANTHROPIC_|REPLYLANE_MODEL|XDG_", name):
            monkeypatch.delenv(name)

    async def run(*words):
        result = await asyncio.to_thread(CliRunner().invoke, app, words)
        logging.disable(logging.NOTSET)
        if not isinstance(result.exception, (type(None), SystemExit, *refusals())):
            raise result.exception
        refusal = str(result.exception) if isinstance(result.exception, refusals()) else ""
        return Finished(result.exit_code, result.stdout, result.stderr + refusal)

    return run


@pytest.fixture
def save(bot):
    """Writes the bot's config where commands find it."""

    def write(*channel, **changes):
        (file := bot.folder / "replylane.json").write_text(json.dumps(bot.tree(*channel, **changes)))
        file.chmod(0o600)

    return write
