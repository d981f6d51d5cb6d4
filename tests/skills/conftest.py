import asyncio
import json

import pytest

from replylane.host.cli import app
from replylane.host.features.skills import library


@pytest.fixture
def command(bot, capsys, monkeypatch):
    """Runs a `replylane` command on the bot's config, with a host of its own, and gives what it printed."""
    monkeypatch.setattr(library, "HAND_OVER_SECONDS", 0)

    async def run(*words, **config):
        file = bot.folder / "replylane.json"
        file.write_text(json.dumps(bot.tree(**config)))
        capsys.readouterr()
        await asyncio.to_thread(app, [*map(str, words), "--config", str(file)], standalone_mode=False)
        return capsys.readouterr().out

    return run
